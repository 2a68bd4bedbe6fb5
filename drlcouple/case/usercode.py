"""The user's Python that a case names as `file.py:name`: loading it, and storing it in a run."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import shutil
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from drlcouple.case.settings import Case
from drlcouple.errors import Error
from drlcouple.system.folders import belongs, files_in
from drlcouple.system.schema import suggest

_REFERENCE = re.compile(r"(.+\.py):(\w+)")
_watchers: list[set[Path]] = []


def is_reference(text: object) -> bool:
    return isinstance(text, str) and bool(_REFERENCE.fullmatch(text))


class UserCode:
    """Every file that the case refers to, imported once. `stored` redirects them to copies."""

    def __init__(self, case: Case, stored: Mapping[str, Path] | None = None) -> None:
        self._case = case
        self._stored = stored or {}
        self._modules: dict[str, ModuleType] = {}
        self._opened: set[Path] = set()
        for table in (case.task, case.agent):
            for value in filter(is_reference, msgspec.structs.astuple(table)):
                self.find(value)

    def find(self, reference: str) -> Any:
        match = _REFERENCE.fullmatch(reference)
        if not match:
            raise Error(f"{reference!r} must name Python code, as in 'task.py:name'")
        file, name = match.groups()
        if file not in self._modules:
            self._modules[file] = self._import(self._stored.get(file) or self._case.path(file))
        names = vars(self._modules[file])
        if not callable(names.get(name)):
            found = [key for key, value in names.items() if callable(value)]
            raise Error(f"{file} has no function or class {name!r}; {suggest(name, found)}")
        return names[name]

    def function(self, reference: str) -> Callable[..., Any]:
        """The function, made to report what it raises as an error with its own traceback."""
        function = self.find(reference)

        def call(*arguments: Any) -> Any:
            try:
                return function(*arguments)
            except Exception as error:
                raise _failure(reference, error, arguments) from None

        return call

    def _import(self, path: Path) -> ModuleType:
        if not path.is_file():
            raise Error(f"the case names {path}, which does not exist")
        module = ModuleType(f"drlcouple_task_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        _adopt_folder(path.parent)
        with _recording(self._opened):
            try:
                exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
            except Exception as error:
                raise _failure(str(path), error) from None
        return module

    def store(self, target: Path) -> dict[str, str]:
        """Copy the files with their neighbouring modules, what they read, and `task.files`.

        Returns where each went, relative to `target`.
        """
        mains = {file: _plain(Path(str(module.__file__))) for file, module in self._modules.items()}
        roots = {_plain(self._case.folder), *(main.parent for main in mains.values())}
        files = {path for main in mains.values() for path in main.parent.glob("*.py")}
        inside = tuple(os.path.join(root, "") for root in roots)  # noqa: PTH118
        files |= {
            path
            for path in (
                self._opened | set(map(_plain, _imported_files().values())) if mains else ()
            )
            if str(path).startswith(inside) and not _installed(path)
        }
        for pattern in self._case.task.files:
            for path in self._case.matches("task.files", pattern):
                whole = path.is_dir() and belongs(path)
                files |= set(map(_plain, files_in(path) if whole else [path]))
        top = Path(os.path.commonpath([*roots, *files]))
        for file in filter(Path.is_file, files):
            (target / file.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target / file.relative_to(top))
        return {file: str(main.relative_to(top)) for file, main in mains.items()}


def _plain(path: Path) -> Path:
    """Absolute and without `..`, but with links left as they are."""
    return Path(os.path.normpath(path.absolute()))


def _installed(path: Path) -> bool:
    homes = (sys.prefix, sys.base_prefix, Path(__file__).parents[1])
    return "__pycache__" in path.parts or any(path.is_relative_to(home) for home in homes)


def _imported_files() -> dict[str, Path]:
    files = {name: getattr(m, "__dict__", {}).get("__file__") for name, m in sys.modules.items()}
    return {name: Path(file) for name, file in files.items() if isinstance(file, str)}


_folders: set[Path] = set()


def _adopt_folder(folder: Path) -> None:
    """Let the file import its neighbours, and not those of a task that was loaded before."""
    for name, file in _imported_files().items():
        top = name.partition(".")[0]
        if top != "__main__" and any(
            file == old / f"{top}.py" or file.is_relative_to(old / top) for old in _folders
        ):
            del sys.modules[name]
    sys.path[:] = [entry for entry in sys.path if Path(entry) not in _folders]
    _folders.clear()
    if str(folder) not in sys.path:
        _folders.add(folder)
        sys.path.append(str(folder))
    sys.dont_write_bytecode = True  # the user's folder is never written to


@functools.cache
def _watch_opens() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _watchers and event == "open" and isinstance(arguments[0], str | Path):
            _watchers[-1].add(_plain(Path(arguments[0])))

    sys.addaudithook(hook)


@contextlib.contextmanager
def _recording(opened: set[Path]) -> Iterator[None]:
    _watch_opens()
    _watchers.append(opened)
    try:
        yield
    finally:
        _watchers.pop()


def _failure(what: str, error: Exception, arguments: tuple[Any, ...] = ()) -> Error:
    frames = error.__traceback__ and error.__traceback__.tb_next
    text = "".join(traceback.format_exception(None, error, frames)).rstrip()
    names = [name for table in arguments if isinstance(table, dict) for name in table]
    if isinstance(error, KeyError) and error.args and names:
        text += f"\nIf that was to be a signal or a control, {suggest(str(error.args[0]), names)}"
    return Error(f"{what} failed:\n{text}")
