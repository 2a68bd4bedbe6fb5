"""`train` and `serve`: from a case to a finished run folder."""

from __future__ import annotations

import contextlib
import logging
from pathlib import Path

import msgspec
from msgspec.structs import replace

from drlcouple.agent import find_agent
from drlcouple.case import Case
from drlcouple.checkpoint import write_atomically
from drlcouple.display import Display
from drlcouple.errors import Error
from drlcouple.interface import Interface
from drlcouple.journal import Journal
from drlcouple.launcher import make_launcher
from drlcouple.learner import Learner
from drlcouple.preparation import check_paths, solver_count
from drlcouple.run import Run
from drlcouple.serving import collecting
from drlcouple.task import Task
from drlcouple.trainer import Trainer
from drlcouple.usercode import UserCode

log = logging.getLogger(__name__)


def train(
    case: Case, out: Path | None = None, *, launch: bool = True, init_from: Path | None = None
) -> Run:
    """Train on solvers that are launched here, or that someone else starts."""
    count = solver_count(case) if launch else case.solver.count or 1
    case = _resolved(case, count)
    code = UserCode(case)
    task = Task(case, code)
    if launch:
        check_paths(case)
    start = Run(init_from).checkpoint() if init_from else None

    def make_learner(interface: Interface) -> Learner:
        if start:
            misfits = start.facts.interface.misfits(interface, case.task.per_agent, force=True)
            if found := "; ".join(misfits):
                raise Error(f"the policy of {init_from} does not fit this solver: {found}")
        return Learner(interface.spec, case.agent, code, start)

    run = Run.create(out, case, code, init_from)
    log.info("Run folder: %s", run.folder)
    launcher = None
    if launch:
        launcher = make_launcher(case, count, run.folder / "solvers", run.logs)
    file = None if launch else run.folder / "connection"
    with (
        contextlib.closing(Journal(run.folder)) as journal,
        contextlib.closing(Display()) as display,
        collecting(
            case, task, count, launcher, file=file, tiled=case.agent.mode == "sync"
        ) as collector,
    ):
        status = Trainer(case, run, collector, journal, make_learner).train(display)
        display.show(status)
    summary = msgspec.json.encode(vars(status))
    write_atomically(run.folder / "summary.json", msgspec.json.format(summary) + b"\n")
    return run


def _resolved(case: Case, count: int) -> Case:
    """The case with the defaults that depend on the machine or the algorithm filled in."""
    agent, task = find_agent(case.agent.algo), case.task
    agent.check(case.agent)
    if agent.choices_only and not task.levels:
        task = replace(task, levels=7)
    return replace(case, solver=replace(case.solver, count=count), task=task)
