"""The files that a user's code needs: noting those it reads, and copying them into a run."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from drlcouple.case.imports import is_installed
from drlcouple.case.settings import Case
from drlcouple.system.folders import belongs, files_in

_recordings: dict[object, set[Path]] = {}


@contextlib.contextmanager
def recording(opened: set[Path]) -> Iterator[None]:
    """Add to `opened` the files that Python opens meanwhile, in any thread."""
    _watch_opens()
    _recordings[key := object()] = opened
    try:
        yield
    finally:
        del _recordings[key]


@functools.cache
def _watch_opens() -> None:
    """Only an audit hook sees what a library opens for the user, as `np.loadtxt` does.

    Python cannot remove one, so there is a single hook, which is idle between recordings.
    """

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _recordings and event == "open" and isinstance(arguments[0], str | Path):
            for opened in list(_recordings.values()):
                opened.add(_plain(Path(arguments[0])))

    sys.addaudithook(hook)


def copy_code(
    case: Case, mains: Mapping[str, Path], used: Iterable[Path], target: Path
) -> dict[str, str]:
    """Copy `mains`, the modules beside them, the user's own among `used`, and `task.files`.

    They keep their places relative to each other. Returns those of `mains` within `target`.
    """
    mains = {name: _plain(main) for name, main in mains.items()}
    roots = {_plain(case.folder), *(main.parent for main in mains.values())}
    files = {path for main in mains.values() for path in main.parent.glob("*.py")}
    files |= {path for path in map(_plain, used) if _is_users(path, roots)}
    for pattern in case.task.files:
        for path in case.matches("task.files", pattern):
            whole = path.is_dir() and belongs(path)
            files |= set(map(_plain, files_in(path) if whole else [path]))
    top = Path(os.path.commonpath([*roots, *files]))
    for file in filter(Path.is_file, files):
        (target / file.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target / file.relative_to(top))
    return {name: str(main.relative_to(top)) for name, main in mains.items()}


def _is_users(path: Path, roots: set[Path]) -> bool:
    inside = not roots.isdisjoint(path.parents)
    return inside and "__pycache__" not in path.parts and not is_installed(path)


def _plain(path: Path) -> Path:
    """Absolute and without `..`, but with links left as they are."""
    return Path(os.path.normpath(path.absolute()))
