"""`train` and `serve`: from a case to a finished run folder."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from drlcouple.agent import find_agent
from drlcouple.case.needs import check_listed
from drlcouple.case.reading import load_case, overridden, plain
from drlcouple.case.settings import Case
from drlcouple.case.usercode import UserCode
from drlcouple.errors import Error
from drlcouple.launch.launcher import make_launcher
from drlcouple.launch.preparation import check_paths, solver_count
from drlcouple.learning.learner import Learner
from drlcouple.server.startup import collecting
from drlcouple.store import checkpoint, summary
from drlcouple.store.folder import claimed, new_folder
from drlcouple.store.journal import Journal
from drlcouple.store.origin import SCRIPTS, TASK, TEMPLATE, Origin, Sources, sources
from drlcouple.store.run import Run
from drlcouple.system.interrupts import postponed
from drlcouple.task.interface import Interface
from drlcouple.task.kinds import make_task
from drlcouple.training.display import Display
from drlcouple.training.history import History
from drlcouple.training.rescoring import rescore
from drlcouple.training.resuming import (
    adopt,
    check_options,
    resumption,
    run_to_resume,
    written_tables,
)
from drlcouple.training.trainer import Trainer
from drlcouple.training.transfer import transferred

_SUMMARY_SECONDS = 5.0

log = logging.getLogger(__name__)


def train(
    case: Case | Path | None,
    out: Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    launch: bool = True,
    init_from: Path | None = None,
    resume: bool = False,
    take_edits: bool = False,
) -> Run:
    """Train on solvers that are launched here, or that someone else starts.

    `overrides` applies to a case file, or to the stored case of a run that is resumed. With
    `resume`, a run that has not yet taken a step starts afresh.
    """
    check_options(resume, take_edits)
    overrides = plain(overrides or {})
    if resume:
        out = run_to_resume(case, out)
    if resume and out and Run.begun(out):
        with claimed(out, reuse=True):
            run = Run(out)
            lost_best = checkpoint.recover(run.folder)
            adopt(run, resumption(run, case, overrides, init_from, take_edits), launch)
            _train(run, launch, lost_best)
        return run
    start = Origin(written_tables(case), overrides)
    case = overridden(case, overrides) if isinstance(case, Case) else load_case(case, overrides)
    files = vet(case, init_from, launch, out)
    case = case.resolved(solver_count(case) if launch else case.solver.count or 1)
    with claimed(out or new_folder(case), reuse=resume) as folder:
        run = Run.create(folder, case, start, files, init_from)
        log.info("Run folder: %s", run.folder)
        _train(run, launch)
    return run


def vet(
    case: Case, init_from: Path | None, launch: bool = True, out: Path | None = None
) -> Sources:
    """Raise whatever can be found wrong before there is a run folder or a solver."""
    find_agent(case.agent.algo).check(case.agent)
    make_task(case, code := UserCode(case))
    check_listed(case)
    if launch:
        check_paths(case)
    if init_from:
        Run(init_from).checkpoint()
    return sources(case, code.seen(), out)


def _train(run: Run, launch: bool, lost_best: bool = False) -> None:
    code = run.code(case := run.case())
    facts = run.checkpoint(last=True).facts if Run.begun(run.folder) else None
    learned = facts.steps if facts else 0
    best = run.best()
    stale = lost_best or (best and best.edition and best.edition != run.edition())
    if facts and run.finished and learned >= case.agent.steps and not stale:
        log.info("%s is complete at %d steps. A larger --steps goes on.", run.folder, learned)
        return
    if facts:
        log.info("Resuming %s at step %d, with its own copy of the case.", run.folder, learned)

    def make_learner(interface: Interface) -> Learner:
        if run.init_from and not facts:
            return transferred(Run(run.init_from), interface, case, code)
        start = run.checkpoint(last=True, state=True) if facts else None
        return Learner(interface.spec, case.agent, code, start, resume=bool(facts))

    count = case.solver.count or 1
    task = make_task(case, code, facts.interface if facts else None)
    launcher = None
    if launch:
        launcher = make_launcher(case, count, run.folder / "solvers", run.logs, kept=run.template)
    file = None if launch else run.folder / "connection"
    repeatable = case.agent.mode == "sync"
    with (
        postponed() as signals,
        contextlib.closing(Journal(run.folder)) as journal,
        contextlib.closing(Display()) as display,
        collecting(case, task, count, launcher, file=file, repeatable=repeatable) as collector,
        _showing_the_way_on(run),
    ):
        history = History(run, journal, facts, run.edition())
        rescore(run, case, code, collector, history, signals)
        results = run.results(task, history.clock)
        trainer, saved = Trainer(case, run, collector, history, results, make_learner), 0.0
        try:
            while not (trainer.finished or signals):
                trainer.turn()
                if display.due:
                    display.show(status := trainer.status(), results.rows())
                    journal.scalars("solvers", {"computing": status.computing}, history.total_steps)
                    if status.seconds - saved > _SUMMARY_SECONDS:
                        saved = status.seconds
                        summary.write(run.folder, status, results.summary())
        finally:
            with contextlib.closing(results):
                trainer.close()
            summary.write(run.folder, status := trainer.status(), results.summary())
        display.show(status, results.rows())


@contextlib.contextmanager
def _showing_the_way_on(run: Run) -> Iterator[None]:
    try:
        yield
    except Error as error:
        if not Run.begun(run.folder):
            raise
        parts = (run.folder / part for part in (TASK, SCRIPTS, TEMPLATE))
        copies = [str(folder) for folder in parts if folder.exists()]
        advice = "The run can go on with --resume."
        if copies:
            advice += f" Mend the case and add --take-edits, or mend {' or '.join(copies)}."
        raise Error(f"{error}\n{advice}") from None
