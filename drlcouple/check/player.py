"""Plays one scripted episode at a time, as its controller and its listener."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence

from drlcouple.check.traces import REWARD, Key, Row, Trace
from drlcouple.errors import Error
from drlcouple.server.collector import Collector
from drlcouple.system.arrays import Array, Arrays
from drlcouple.task.ends import Ending
from drlcouple.task.episode import Decision, Episode, Plan, Step
from drlcouple.task.listeners import Listener
from drlcouple.task.task import Declaration


class Player(Listener):
    declaration: Declaration  # of the solver, once it has been offered an episode

    def __init__(self, collector: Collector, seed: int, horizon: int) -> None:
        self._collector, self.task = collector, collector.task
        self._seed, self.horizon = seed, horizon
        self._trace = Trace("")
        self._peer: bytes | None = None  # the link of the last episode, if that went well
        self._asked = time.monotonic()

    def play(
        self,
        trace: Trace,
        number: int,
        controls: Callable[[int], Arrays],
        enough: Callable[[Trace], bool],
    ) -> None:
        """Play training's episode `number`, with `controls(step)`, until it ends or is `enough`."""
        self._trace, self._controls, self._enough = trace, controls, enough
        plan = Plan("train", (self._seed, 0, number), self.horizon, self)
        while not trace.end:
            self._collector.turn(lambda slot: None if trace.end else plan, [self])

    def decide(self, episodes: Sequence[Episode]) -> dict[Episode, Decision | None]:
        [episode] = episodes
        stop = episode.steps and self._enough(self._trace)
        decision = None if stop else Decision(self._controls(episode.steps))
        self._asked = time.monotonic()
        return {episode: decision}

    def _observed(self, observation: Array) -> Row:
        """The newest frame, in its parts. Each has a first axis for the agents."""
        interface = self.task.interface
        assert interface
        start, row = observation.shape[1] - sum(part.size for part in interface.spec.parts), {}
        # The rest are the controls. Where nothing is observed, one part stands in.
        for part in interface.spec.parts[: len(interface.observe) or 1]:
            values = observation[:, start : (start := start + part.size)]
            row[Key("observed", part.name)] = values.reshape(len(observation), *part.shape)
        return row

    def started(self, episode: Episode, step: Step) -> None:
        trace, peer = self._trace, self._collector.slots[episode.slot].peer
        self.declaration = episode.declaration
        trace.restarted, self._peer = self._peer not in (None, peer), peer
        trace.reset_seconds = time.monotonic() - self._asked
        trace.add(self._observed(step.observation))

    def stepped(self, episode: Episode, step: Step) -> None:
        trace = self._trace
        trace.steps = step.number
        trace.step_seconds.append(time.monotonic() - self._asked)
        signals = {Key("signal", name): array for name, array in step.signals.items()}
        trace.add(signals | self._observed(step.observation) | {REWARD: step.reward.squeeze()})

    def ended(self, episode: Episode, ending: Ending) -> None:
        trace, cause = self._trace, ending.cause
        solvers = self._collector.solvers
        if cause.kind == "refused":
            raise Error(solvers.supervisor.describe(solvers.slots[episode.slot], cause.text))
        usual = cause.kind == "excused" and solvers.slots[episode.slot].peer
        if ending.again and (usual or not ending.end):  # it tells nothing, so it is played again
            trace.steps, trace.step_seconds = 0, []
            trace.gaps, trace.extents, trace.rows = [], {}, None if trace.rows is None else []
            self._peer = None if usual else self._peer
            trace.restart_reason = cause.text if cause.kind == "left" else ""
            return
        trace.end, self._asked = ending.end or "cut", time.monotonic()
        if trace.failed:
            trace.cause, self._peer = cause.text, None
            trace.log = solvers.supervisor.log_tail(solvers.slots[episode.slot])
            trace.bad_reward = cause.sizes == {self.task.settings.reward: math.inf}
