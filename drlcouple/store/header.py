"""run.json: the case that a run was started from, with every default filled in."""

from __future__ import annotations

import functools
import importlib.metadata
import logging
import platform
from pathlib import Path
from typing import Any

import msgspec

from drlcouple.errors import Error
from drlcouple.store import jsonfile, migration
from drlcouple.system.folders import RUN_FILE

log = logging.getLogger(__name__)


class Header(msgspec.Struct):
    format: int
    case_folder: str
    case_name: str  # of the case's file; empty if it has none
    case: dict[str, Any]
    code: dict[str, str]  # where in task/ each of the case's Python files is stored
    incidental: list[str]  # the algorithm's keys in which repeats of one experiment may differ
    init_from: str | None
    versions: dict[str, str]
    depth: int  # how far below the case's folder the run lies; 0 if it lies elsewhere
    # Where in the run `{case}` leads. Runs from before version 0.4 use the case's own folder.
    home: str | None = None
    copies: dict[str, list[str]] = {}  # the files that were put into task/ and case/

    @classmethod
    def read(cls, folder: Path) -> Header:
        file = folder.absolute() / RUN_FILE
        if not file.is_file():
            raise Error(f"{folder} is not a run folder: it has no {RUN_FILE}")
        header = jsonfile.checked(migration.header(jsonfile.read(file), file), cls, file)
        header._follow(folder)
        return header

    def write(self, folder: Path, allowed: int) -> None:
        run, home = folder.resolve(), Path(self.case_folder).resolve()
        self.depth = len(run.relative_to(home).parts) if run.is_relative_to(home) else 0
        jsonfile.write(folder / RUN_FILE, jsonfile.tagged(msgspec.to_builtins(self)), allowed)

    def _follow(self, folder: Path) -> None:
        """A run that was moved or copied together with its case belongs to the case about it."""
        above = folder.resolve().parents
        if not (self.case_name and 0 < self.depth <= len(above)):
            return
        old, new = Path(self.case_folder, self.case_name), above[self.depth - 1] / self.case_name
        if new.is_file() and (not old.is_file() or _is_copy(new, old)):
            if self.home is None:
                _warn_once(new, old)
            self.case_folder = str(new.parent)


def installed_versions() -> dict[str, str]:
    versions = {name: importlib.metadata.version(name) for name in ("drlcouple", "torch", "numpy")}
    return versions | {"python": platform.python_version()}


def _is_copy(new: Path, old: Path) -> bool:
    return not new.parent.samefile(old.parent) and new.read_bytes() == old.read_bytes()


@functools.cache
def _warn_once(new: Path, old: Path) -> None:
    log.warning("The run now lies in the case %s, and uses that in place of %s.", new, old)
