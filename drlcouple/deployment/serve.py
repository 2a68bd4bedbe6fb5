"""`serve --policy`: a frozen policy for solvers that someone else starts."""

from __future__ import annotations

import contextlib
import itertools
import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import filelock

from drlcouple.learning.frozen import Frozen
from drlcouple.server.collector import Collector
from drlcouple.server.startup import collecting
from drlcouple.task.ends import Ending
from drlcouple.task.episode import Episode, Plan
from drlcouple.task.kinds import make_task
from drlcouple.task.listeners import Listener

# What suited training would cut a production run short, or open a port that nobody asked for.
_UNLESS_SET = {
    "task.episode_steps": None,
    "solver.step_timeout": 1e300,
    "solver.listen": "",
    "solver.max_failures": sys.maxsize,
}

log = logging.getLogger(__name__)


class _Operator(Listener):
    """Gives an episode to any solver that asks, but never restarts one against its will."""

    def __init__(self, collector: Collector, frozen: Frozen) -> None:
        self._collector, self._solvers, self._actor = collector, collector.solvers, frozen.actor
        task = frozen.case.task
        self._horizon = task.episode_steps
        output = task.fixed_params.get("output")
        self._output = Path(str(output)).expanduser() if output else None
        if self._output:
            self._output.mkdir(parents=True, exist_ok=True)
        self._episodes, self._folders = itertools.count(), itertools.count()
        self._connected = 0

    def turn(self) -> None:
        self._collector.turn(self._plan, [self])
        if self._connected != self._solvers.connected:
            self._connected = self._solvers.connected
            log.info("Solvers connected: %d", self._connected)

    def _new_folder(self, parent: Path) -> Path:
        while True:
            with contextlib.suppress(FileExistsError):
                (folder := parent / f"episode-{next(self._folders)}").mkdir()
                log.info("A solver writes into %s", folder)
                return folder

    def _plan(self, slot: int) -> Plan:
        output = self._new_folder(self._output) if self._output else None
        key = (next(self._episodes),)
        return Plan("test", key, self._horizon, self._actor, output, rewarded=False)

    def ended(self, episode: Episode, ending: Ending) -> None:
        slot = self._solvers.slots[episode.slot]
        if slot.state != "idle":  # it has left by itself
            return
        if ending.end == "diverged":
            self._solvers.refuse(slot, f"it diverged at step {ending.steps}: {ending.cause.text}")
        elif not ending.steps:
            self._solvers.refuse(slot, "its episode ended before the first step")
        elif ending.steps == self._horizon:
            self._solvers.dismiss(slot)


def serve_policy(
    run: Path, overrides: Mapping[str, Any], *, last: bool = False, force: bool = False
) -> None:
    """Answer every solver that connects with the run's deterministic policy, until interrupted."""
    frozen = Frozen(run, last, {**_UNLESS_SET, **overrides})
    task = make_task(frozen.case, frozen.code, frozen.interface, force)
    log.info("Serving the policy of %s after %d steps, until Ctrl-C.", run, frozen.steps)
    with contextlib.ExitStack() as stack:
        file = _claim_file(frozen.run.folder, stack)
        collector = stack.enter_context(collecting(frozen.case, task, 1, None, file=file))
        operator = _Operator(collector, frozen)
        while True:
            operator.turn()


def _claim_file(folder: Path, stack: contextlib.ExitStack) -> Path | None:
    """A connection file that scripts can count on, and that no other server is using."""
    for number in itertools.count(1):
        name = f"policy-connection-{number}" if number > 1 else "policy-connection"
        try:
            stack.enter_context(filelock.FileLock(folder / f".{name}.lock", timeout=0))
        except filelock.Timeout:
            continue
        except (OSError, NotImplementedError):  # a read-only run, or a file system without locks
            break
        return folder / name
    return None
