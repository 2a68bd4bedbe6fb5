"""Putting a hub, a launcher and a collector together, and taking them down again."""

from __future__ import annotations

import contextlib
import logging
import shlex
from collections.abc import Iterator
from pathlib import Path

from drlcouple.address import SERVER_VARIABLE
from drlcouple.case import Case
from drlcouple.collector import Collector
from drlcouple.hub import Hub
from drlcouple.launcher import LocalLauncher
from drlcouple.roster import Roster
from drlcouple.task import Task

log = logging.getLogger(__name__)


@contextlib.contextmanager
def collecting(
    case: Case,
    task: Task,
    count: int,
    launcher: LocalLauncher | None,
    *,
    file: Path | None = None,
    tiled: bool = True,
) -> Iterator[Collector]:
    """A collector on `count` solvers. However the block ends, they are told and stopped."""
    hub = Hub(case.solver.listen, file)
    roster = Roster(hub, launcher, count, case.solver)
    failure = None
    try:
        roster.start()
        if not launcher:
            log.info(
                "Waiting for %s. Start %s with\n\n    export %s=%s\n\n"
                "and connect from Python with `drlcouple.connect(controls={...})`.",
                *(("a solver", "it") if count == 1 else (f"{count} solvers", "each")),
                SERVER_VARIABLE,
                shlex.quote(str(hub.file)),
            )
        yield Collector(roster, task, case.solver.max_failures, tiled)
    except Exception as error:
        failure = f"the server stopped: {error}"
        raise
    finally:
        roster.close(failure)
