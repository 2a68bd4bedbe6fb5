"""Which run `--resume` means, which of its settings may change, and changing them."""

from __future__ import annotations

import contextlib
import logging
import os
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeGuard

from msgspec.structs import replace

from drlcouple.agent import find_agent
from drlcouple.case.needs import check_listed
from drlcouple.case.reading import case_file, overridden, read_tables, with_tables
from drlcouple.case.settings import Case
from drlcouple.case.usercode import UserCode
from drlcouple.errors import Error
from drlcouple.launch.preparation import prepare, prepares_alike, solver_count
from drlcouple.store.designs.table import FILE
from drlcouple.store.folder import DEFAULT_HOME
from drlcouple.store.origin import SCRIPTS, TASK, TEMPLATE, Origin, Sources, sources
from drlcouple.store.run import SCORING_KEYS, Run
from drlcouple.system.folders import RUN_FILE
from drlcouple.system.lines import whole_lines
from drlcouple.training.edits import Edits, edited_files, edited_keys

log = logging.getLogger(__name__)


def _file(case: Case | Path | None) -> Path | None:
    if isinstance(case, Case):
        return case.folder / case.name if case.name else None
    return case and case_file(case).absolute()


def _is_run(case: Case | Path | None) -> TypeGuard[Path]:
    return isinstance(case, Path) and (case / RUN_FILE).is_file() and Run.begun(case)


def run_to_resume(case: Case | Path | None, out: Path | None) -> Path:
    """`out`, or a run named in place of the case, or the case's latest run without `--out`."""
    if _is_run(case):
        if out and out.resolve() != case.resolve():
            raise Error(f"{case} is a run, which goes on in its own folder: leave out --out")
        return case
    if out:
        return out
    files = sorted(DEFAULT_HOME.glob(f"*/{RUN_FILE}"), key=lambda file: -file.stat().st_mtime)
    for file in files:
        with contextlib.suppress(Error):
            if Run(file.parent).is_of(_file(case)):
                return file.parent
    raise Error(f"{DEFAULT_HOME}/ holds no run of this case to resume: name one with --out")


@dataclass(frozen=True)
class Resumption:
    """How a run is to go on."""

    case: Case
    overrides: Mapping[str, Any]
    origin: Origin | None
    files: Sources  # for those parts of the run that are taken from the case anew


def check_options(resume: bool, take_edits: bool) -> None:
    if take_edits and not resume:
        raise Error("--take-edits goes with --resume")


def resumption(
    run: Run,
    given: Case | Path | None,
    overrides: Mapping[str, Any],
    init_from: Path | None,
    take_edits: bool,
) -> Resumption:
    """Raises whatever keeps the run from going on as it was asked to, and changes nothing."""
    if init_from and (not run.init_from or run.init_from.resolve() != init_from.resolve()):
        raise Error(f"{run.folder} has begun, so it cannot start from {init_from}: check --out")
    own = run.case()
    # Nobody is there to answer a job that Slurm has queued again.
    requeued = os.environ.get("SLURM_RESTART_COUNT", "0") not in ("", "0")
    file = _file(given)
    gone = file and run.is_of(file) and not file.exists()
    if requeued or gone or _is_run(given) or not (given or run.is_of(None)):
        if take_edits and not requeued:
            raise Error("--take-edits takes them from a case file: name that, and --out the run")
        return _with_edits(run, own, Edits(), overrides, run.origin())
    own = _located(run, own, file)
    start, tables = run.origin(), written_tables(given)
    keys = edited_keys(run, tables, overrides)
    if keys and not (start or take_edits):
        # A run from before version 0.4 cannot tell an edit from what its command line overrode.
        log.warning("The run keeps its own %s. --take-edits takes the case's.", ", ".join(keys))
        keys = {}
    edits = Edits(keys, edited_files(run, own))
    if edits and not take_edits:
        raise Error(
            f"the case has been edited since {run.folder} took it:\n{edits}\n"
            "To go on with these edits, add --take-edits. To go on without them, name the run in "
            f"place of the case: drlcouple train {shlex.quote(str(run.folder))} --resume"
        )
    if edits:
        log.info("Taking these edits:\n%s", edits)
    if start:
        start.tables = tables
    return _with_edits(run, own, edits, overrides, start)


def written_tables(case: Case | Path | None) -> dict[str, Any]:
    if isinstance(case, Case):
        return case.tables()
    return read_tables(case_file(case)) if case else {}


def _located(run: Run, own: Case, file: Path | None) -> Case:
    if not file:
        return own
    if run.is_of(file):
        return replace(own, name=file.name)
    if (old := run.case_file or own.folder).exists() and not old.samefile(file.parent):
        raise Error(f"{run.folder} is a run of the case in {old}: check --out")
    return replace(own, folder=file.parent, name=file.name)  # it has been moved, or renamed


def _with_edits(
    run: Run, own: Case, edits: Edits, overrides: Mapping[str, Any], start: Origin | None
) -> Resumption:
    case = _changed(run, own, edits.keys, overrides)
    parts, changes = set(edits.files), case.changes(own).keys()
    if not prepares_alike(case, own):
        parts.add(TEMPLATE)
    if case.python_files() != own.python_files() or "task.files" in changes:
        parts.add(TASK)
    if own.copy and not case.copy:
        parts.add(SCRIPTS)
    if not parts:
        return Resumption(case, overrides, start, {})
    if parts != {TEMPLATE}:
        check_listed(case)
    seen = UserCode(case).seen() if TASK in parts else []
    found = sources(case, seen, run.folder)
    return Resumption(case, overrides, start, {part: found[part] for part in parts})


def _changed(run: Run, own: Case, edited: Mapping[str, Any], overrides: Mapping[str, Any]) -> Case:
    free = {f"agent.{key}" for key in own.agent.free_on_resume}
    free |= {f"solver.{key}" for key in own.solver.__struct_fields__}
    if own.task.design and not whole_lines(run.folder / FILE):
        free.add("task.design")  # a misspelt design shows only after the first solve
    scoring = {f"task.{key}" for key in (*SCORING_KEYS, "files")}
    if own.task.design:
        scoring.remove("task.episode_steps")  # which decides what kind of task it is
    _refuse(run, own, [key for key in edited if key not in free | scoring])
    tables = own.tables()
    for key, value in edited.items():
        table, name = key.split(".")
        tables[table][name] = value
    taken = with_tables(own, tables)
    case = overridden(taken, overrides)
    _refuse(run, own, [key for key in taken.changes(case) if key not in free])
    _refuse(run, own, ["task.design"] if own.task.design and not case.task.design else [])
    case = case.resolved(solver_count(case))
    find_agent(case.agent.algo).check(case.agent)
    return case


def _refuse(run: Run, own: Case, keys: list[str]) -> None:
    for key in keys:
        table, name = key.split(".")
        raise Error(
            f"{run.folder} was started with {key} = {own.tables()[table].get(name)!r}, which "
            "cannot change when it is resumed. To build on it with other settings, use --init-from."
        )


def adopt(run: Run, wanted: Resumption, launch: bool) -> None:
    """A preparation that fails leaves the run as it was."""
    case, fresh = wanted.case, run.template.with_name(f".{run.template.name}.new")
    shutil.rmtree(fresh, ignore_errors=True)
    if launch and TEMPLATE in wanted.files:
        prepare(case.original, solver_count(case), run.logs, fresh)
    run.amend(case, wanted.overrides, wanted.origin, wanted.files)
    if fresh.exists():
        fresh.rename(run.template)
