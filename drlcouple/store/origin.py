"""origin.json: the user's case as it was when the run took it, by which later edits are told."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from drlcouple.case.lookup import is_log_in
from drlcouple.case.needs import Files, place_of, solver_files, task_files
from drlcouple.case.settings import Case
from drlcouple.launch.partners import partner_cases
from drlcouple.launch.preparation import read_in_preparing
from drlcouple.store import jsonfile
from drlcouple.system.cache import fingerprint
from drlcouple.system.folders import files_in

FILE = "origin.json"
TASK, SCRIPTS, TEMPLATE = "task", "case", "template"  # the run's folders that come from the case

Sources = dict[str, Files]  # for each of those folders


class Origin(msgspec.Struct):
    tables: dict[str, Any]  # as the case file had them
    overrides: dict[str, Any]  # with which the run was started
    digests: dict[str, dict[str, str]] = {}  # of `Sources`

    @classmethod
    def read(cls, folder: Path) -> Origin | None:
        """Runs from before version 0.4 have none."""
        table = jsonfile.read(folder / FILE)
        return jsonfile.checked(table, cls, folder / FILE) if table else None

    def write(self, folder: Path, allowed: int) -> None:
        jsonfile.write(folder / FILE, jsonfile.tagged(msgspec.to_builtins(self)), allowed)


def sources(case: Case, seen: Iterable[Path], run: Path | None) -> Sources:
    """The user's files behind each part of a run. `seen` is as for `task_files`."""
    case = case.original
    prepared = {place_of(case, file): file for file in _prepared_from(case)}
    # A run may lie in solver.dir, and the case file's own edits are told by its keys.
    ignored = [case.folder / case.name] if case.name else []
    ignored = [place_of(case, path.absolute()) for path in ([*ignored, run] if run else ignored)]
    prepared = {p: f for p, f in prepared.items() if not any(map(p.is_relative_to, ignored))}
    found = {TASK: task_files(case, seen), SCRIPTS: solver_files(case), TEMPLATE: prepared}
    return {
        part: {place: file for place, file in files.items() if not _is_our_output(file)}
        for part, files in found.items()
    }


def digests(files: Files) -> dict[str, str]:
    return {str(place): fingerprint([file]) for place, file in files.items() if file.is_file()}


def _prepared_from(case: Case) -> list[Path]:
    source = case.path(case.solver.dir)
    copied = files_in(source) if case.solver.dir and source.is_dir() else []
    paths = [file for file in copied if not is_log_in(case.folder, file)]
    paths += [path for glob in case.solver.inputs for path in case.found(glob)]
    for solver in (case, *partner_cases(case).values()):
        paths += [Path(w) for w in solver.words("prepare") if w.startswith(f"{case.folder}/")]
    # What lies elsewhere depends on the shell that asks, which may differ on resuming.
    paths += [file for file in read_in_preparing(case) if file.is_relative_to(case.folder)]
    files = (file for path in paths for file in (files_in(path) if path.is_dir() else [path]))
    return [file for file in files if file.is_file()]


def _is_our_output(file: Path) -> bool:
    """Such as the log in `drlcouple train . > log`, which is no part of the case."""
    for stream in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(stream), file.stat()):
                return True
    return False
