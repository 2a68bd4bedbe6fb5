"""The user's Python that a case names as `file.py:name`."""

from __future__ import annotations

import filecmp
import os
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from drlcouple.case import imports
from drlcouple.case.opened import recording
from drlcouple.case.settings import REFERENCE, Case
from drlcouple.errors import Error
from drlcouple.system.schema import suggest


def is_reference(text: object) -> bool:
    return isinstance(text, str) and bool(REFERENCE.fullmatch(text))


class UserCode:
    """Every file that the case refers to, imported once. `stored` redirects them to copies."""

    def __init__(self, case: Case, stored: Mapping[str, Path] | None = None) -> None:
        self._case = case
        self._stored = stored or {}
        self._modules: dict[str, ModuleType] = {}
        self._spaces: dict[Path, imports.ImportSpace] = {}
        self._opened: dict[Path, Path] = {}
        for reference in case.references():
            self.find(reference)

    def find(self, reference: str) -> Any:
        match = REFERENCE.fullmatch(reference)
        if not match:
            raise Error(f"{reference!r} must name Python code, as in 'task.py:name'")
        file, name = match.groups()
        if file not in self._modules:
            self._modules[file] = self._import(file)
        names = vars(self._modules[file])
        if not callable(names.get(name)):
            found = [key for key, value in names.items() if callable(value)]
            raise Error(f"{file} has no function or class {name!r}; {suggest(name, found)}")
        return names[name]

    def function(self, reference: str) -> Callable[..., Any]:
        """The function, made to report what it raises as an error with its own traceback."""
        function = self.find(reference)

        def call(*arguments: Any) -> Any:
            opened: dict[Path, Path] = {}
            try:
                with recording(opened):
                    result = function(*arguments)
            except Exception as error:
                raise _failure(reference, error, arguments) from None
            self._refuse_edited(opened)
            return result

        return call

    def _import(self, file: str) -> ModuleType:
        original = self._case.original.path(file)
        path = (self._stored.get(file) or original).absolute()
        if not path.is_file():
            raise Error(f"the case names {path}, which does not exist")
        if path.parent not in self._spaces:
            originals = [self._case.folder, original.parent]
            self._spaces[path.parent] = imports.ImportSpace(path.parent, originals)
        with recording(self._opened):
            try:
                module = self._spaces[path.parent].load(path)
            except Exception as error:
                raise _failure(str(path), error) from None
        self._refuse_edited(self._opened)
        return module

    def _refuse_edited(self, opened: Mapping[Path, Path]) -> None:
        """A path from the working folder leads past the run's copy, to the case's own file."""
        for path, name in list(opened.items()):
            for file, stored in () if name.is_absolute() else self._stored.items():
                copy = stored.parent / os.path.relpath(path, self._case.original.path(file).parent)
                if copy.is_file() and path.is_file() and not filecmp.cmp(path, copy, shallow=False):
                    raise Error(
                        f"the task reads {path}, which differs from the run's copy. To read that "
                        f"copy, let {stored} open Path(__file__).parent / {str(name)!r}."
                    )

    def seen(self) -> list[Path]:
        """The user's own files that were imported or read so far, by whatever name."""
        roots = {self._case.folder, *self._spaces}
        roots |= {Path(os.path.normpath(root)) for root in roots}
        imported = [file for space in self._spaces.values() for file in space.files()]
        return [
            path
            for path in sorted({*self._opened, *imported})
            if not (roots.isdisjoint(path.parents) or imports.is_installed(path))
            and "__pycache__" not in path.parts
        ]


def _failure(what: str, error: Exception, arguments: tuple[Any, ...] = ()) -> Error:
    report = traceback.TracebackException.from_exception(error)
    ours = (__file__, imports.__file__, "<frozen importlib")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    text = "".join(report.format()).rstrip()
    names = [name for table in arguments if isinstance(table, dict) for name in table]
    if isinstance(error, KeyError) and error.args and names:
        text += f"\nIf that was to be a signal or a control, {suggest(str(error.args[0]), names)}"
    return Error(f"{what} failed:\n{text}")
