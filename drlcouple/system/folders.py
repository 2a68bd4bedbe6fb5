"""Reading and copying a user's folder, without what is no part of their case."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

RUN_FILE, LOCK_FILE = "run.json", ".lock"
_NEVER = {"__pycache__", ".git"}
# Of a run, of a copy of one without its hidden files, and of a virtual environment
_MARKERS = [(RUN_FILE, LOCK_FILE), (RUN_FILE, "last.safetensors"), ("pyvenv.cfg",)]


def _walk(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Links are followed, so that a copy never writes through to the original."""
    for name, folders, files in os.walk(root, followlinks=True):
        here = Path(name)
        folders[:] = sorted(f for f in folders if belongs(here / f))
        yield here, [here / file for file in sorted(files) if (here / file).is_file()]


def belongs(folder: Path) -> bool:
    loops = folder.parent.resolve().is_relative_to(folder.resolve())
    marked = any(all((folder / name).exists() for name in names) for names in _MARKERS)
    return not (loops or marked or folder.name in _NEVER)


def files_in(root: Path) -> list[Path]:
    return [file for _, files in _walk(root) for file in files]


def fresh_copy(source: Path | None, target: Path) -> None:
    """Make `target` a writable copy of `source`, or an empty folder."""
    shutil.rmtree(target, ignore_errors=True)
    if source is not None:
        for folder, files in list(_walk(source)):
            (target / folder.relative_to(source)).mkdir(parents=True, exist_ok=True)
            for file in files:
                copy = Path(shutil.copy2(file, target / file.relative_to(source)))
                copy.chmod(copy.stat().st_mode | stat.S_IWUSR)
    target.mkdir(parents=True, exist_ok=True)
