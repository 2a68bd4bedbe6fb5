"""Which run `--resume` means, which of its settings may change, and changing them."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeGuard

from msgspec.structs import replace

from drlcouple.agent import find_agent
from drlcouple.case.reading import case_file
from drlcouple.case.settings import Case
from drlcouple.errors import Error
from drlcouple.launch.preparation import prepare, prepares_alike, solver_count
from drlcouple.store.designs.table import FILE
from drlcouple.store.folder import DEFAULT_HOME
from drlcouple.store.run import Run
from drlcouple.system.folders import RUN_FILE
from drlcouple.system.lines import whole_lines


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


def resumed_case(run: Run, given: Case | Path | None, overrides: Mapping[str, Any]) -> Case:
    """The run's own case, whatever has happened to the case file since."""
    before, after = run.case(), run.case(dict(overrides))
    # A misspelt design shows only after the first solve.
    renamed = before.task.design and after.task.design and not whole_lines(run.folder / FILE)
    free = {f"agent.{key}" for key in before.agent.free_on_resume}
    if renamed:
        free.add("task.design")
    for key, value in before.changes(after).items():
        if key not in free and not key.startswith("solver."):
            raise Error(
                f"{run.folder} was started with {key} = {value!r}, which cannot change "
                "when it is resumed. To build on it with other settings, use --init-from."
            )
    after = after.resolved(after.solver.count or 1)
    find_agent(after.agent.algo).check(after.agent)
    if _is_run(given) or not (file := _file(given)):
        return after
    if run.is_of(file):
        return replace(after, name=file.name)
    if (own := run.case_file or before.folder).exists() and not own.samefile(file.parent):
        raise Error(f"{run.folder} is a run of the case in {own}: check --out")
    return replace(after, folder=file.parent, name=file.name)  # it has been moved, or renamed


def adopt(run: Run, case: Case, launch: bool) -> None:
    """Make `case` the run's own. A preparation that fails leaves the run as it was."""
    if prepares_alike(case, run.case()):
        run.amend(case)
        return
    fresh = run.template.with_name(f".{run.template.name}.new")
    shutil.rmtree(fresh, ignore_errors=True)
    if launch:
        prepare(case, solver_count(case), run.logs, fresh)
    # In this order, a kill never leaves a template beside settings that it was not made from.
    run.set_aside(run.template)
    run.amend(case)
    if fresh.exists():
        fresh.rename(run.template)
