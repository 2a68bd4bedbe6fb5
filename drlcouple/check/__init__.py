"""`check`: try a case on one solver, before hours are spent on it."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from drlcouple.case.settings import Case
from drlcouple.case.usercode import UserCode
from drlcouple.check.experiment import Experiment
from drlcouple.check.findings import Finding, diagnose
from drlcouple.check.player import Player
from drlcouple.check.summary import measurements, verdict
from drlcouple.check.timing import Timing, restarts
from drlcouple.errors import Error
from drlcouple.launch.launcher import make_launcher
from drlcouple.launch.preparation import solver_count
from drlcouple.server.startup import collecting
from drlcouple.server.trial import trial_horizon
from drlcouple.system.processes import scratch_folder
from drlcouple.task.kinds import make_task
from drlcouple.task.task import Task


class Result(NamedTuple):
    findings: list[Finding]
    text: str


def check_case(case: Case, seconds: float = 60.0) -> Result:
    """Episodes are cut so that their steps take about `seconds` in all.

    The solver's log is kept if anything is wrong.
    """
    task = make_task(case, UserCode(case))
    logs = Path(tempfile.mkdtemp(prefix="drlcouple-check-"))
    try:
        experiment = _run(case, task, seconds, logs)
    except BaseException as error:
        if isinstance(error, Error) and any(log.stat().st_size for log in logs.iterdir()):
            raise Error(f"{error}\nThe solver's log is in {logs}") from None
        shutil.rmtree(logs, ignore_errors=True)
        raise
    findings, paragraphs = diagnose(experiment), list[str]()
    if experiment.traces[0].steps:
        timing = Timing.of(experiment)
        findings += restarts(experiment, timing)
        paragraphs += measurements(case, experiment, timing)
    if all(finding.level == "note" for finding in findings) or not any(logs.iterdir()):
        shutil.rmtree(logs, ignore_errors=True)
    else:
        paragraphs.append(f"The solver's log is in {logs}")
    return Result(findings, "\n\n".join([*paragraphs, *verdict(findings)]))


def _run(case: Case, task: Task, seconds: float, logs: Path) -> Experiment:
    with scratch_folder() as folder:
        launcher = None
        if case.solver.command:
            # The one solver gets the threads that it would have in training, to be timed fairly.
            launcher = make_launcher(case, solver_count(case), folder, logs, "check")
        with collecting(case, task, 1, launcher) as collector:
            collector.failures.warnings.left = 0  # the findings describe failed episodes
            horizon = trial_horizon(case.task.episode_steps, 0)
            experiment = Experiment(Player(collector, case.agent.seed, horizon), seconds)
            experiment.run()
    return experiment
