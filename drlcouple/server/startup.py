"""Putting a hub, a launcher and a collector together, and taking them down again."""

from __future__ import annotations

import contextlib
import logging
import shlex
from collections.abc import Iterator
from pathlib import Path

from drlcouple.case.settings import Case
from drlcouple.launch.launcher import Launcher
from drlcouple.server.collector import Collector
from drlcouple.server.hub import Hub
from drlcouple.server.slots import Slots
from drlcouple.server.solvers import Solvers
from drlcouple.server.supervisor import Launching, Supervisor
from drlcouple.server.timeouts import Timeouts
from drlcouple.task.task import Task
from drlcouple.wire.address import SERVER_VARIABLE

_SECONDS_AFTER_FAILURE = 2.0

log = logging.getLogger(__name__)


@contextlib.contextmanager
def collecting(
    case: Case,
    task: Task,
    count: int,
    launcher: Launcher | None,
    *,
    file: Path | None = None,
    repeatable: bool = True,
    seconds_to_exit: float = 10,
) -> Iterator[Collector]:
    """A collector on `count` solvers. However the block ends, they are told and stopped.

    If it ends well, they have `seconds_to_exit` to finish what they are writing.
    """
    listen = case.solver.listen
    if launcher and launcher.connection_file:
        listen, file = listen or "0.0.0.0", launcher.connection_file
    try:
        hub = Hub(listen, file, count)
    except BaseException:
        if launcher:
            launcher.close([], 0)
        raise
    slots = Slots(count)
    supervisor = Launching(slots, launcher) if launcher else Supervisor(slots)
    solvers = Solvers(hub, slots, supervisor, Timeouts(case.solver.step_timeout))
    failure, seconds = None, _SECONDS_AFTER_FAILURE
    try:
        supervisor.start(hub.file)
        if not launcher:
            log.info(
                "Waiting for %s. Start %s with\n\n    export %s=%s\n\n"
                "and connect from Python with `drlcouple.connect(controls={...})`.",
                *(("a solver", "it") if count == 1 else (f"{count} solvers", "each")),
                SERVER_VARIABLE,
                shlex.quote(str(hub.file)),
            )
        yield Collector(solvers, task, case.solver.max_failures, repeatable)
        seconds = seconds_to_exit
    except Exception as error:
        failure = f"the server stopped: {error}"
        raise
    finally:
        solvers.close(failure, seconds)
