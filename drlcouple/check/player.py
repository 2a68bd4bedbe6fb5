"""Directs the collector through one scripted episode at a time."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from drlcouple.check.traces import REWARD, Key, Row, Trace
from drlcouple.server.collector import Collector
from drlcouple.system.arrays import Arrays
from drlcouple.task.design import read_design
from drlcouple.task.episode import Episode, Plan
from drlcouple.task.task import Declaration, Task


class WatchedTask(Task):
    """Remembers the latest signals, which an episode does not keep if they are not finite."""

    signals: Arrays
    declaration: Declaration

    def check(self, declaration: Declaration, signals: Arrays) -> None:
        self.declaration, self.signals = declaration, signals
        super().check(declaration, signals)


class Player:
    def __init__(self, collector: Collector, task: WatchedTask, seed: int, horizon: int) -> None:
        self._collector, self.task, self._seed, self.horizon = collector, task, seed, horizon
        self._plan: Plan | None = None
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
        collector, self._trace = self._collector, trace
        self._plan = Plan("train", (self._seed, 0, number), self.horizon, record=True)
        while not trace.end:
            collector.turn(self)
            for slot in list(collector.ready):
                self._answer(collector.episodes[slot], controls, enough)

    def _answer(
        self, episode: Episode, controls: Callable[[int], Arrays], enough: Callable[[Trace], bool]
    ) -> None:
        trace = self._trace
        if not episode.steps:
            peer = self._collector.roster.slots[episode.slot].peer
            trace.restarted, self._peer = self._peer not in (None, peer), peer
            trace.reset_seconds = time.monotonic() - self._asked
            trace.add(self._observed(episode))
        if episode.steps and enough(trace):
            trace.end = "cut"
            self._collector.abandon(episode)
        else:
            episode.controls = controls(episode.steps)
            self._collector.act(episode, None)  # without an action, it sends those
        self._asked = time.monotonic()

    def _observed(self, episode: Episode) -> Row:
        """The newest frame, in its parts. Each has a first axis for the agents."""
        interface, observation = self.task.interface, episode.observation
        assert interface and observation is not None
        start, row = observation.shape[1] - sum(part.size for part in interface.spec.parts), {}
        # The rest are the controls. Where nothing is observed, one part stands in.
        for part in interface.spec.parts[: len(interface.observe) or 1]:
            values = observation[:, start : (start := start + part.size)]
            row[Key("observed", part.name)] = values.reshape(len(observation), *part.shape)
        return row

    # What the collector asks

    def plan(self, slot: int) -> Plan | None:
        return None if self._collector.episodes else self._plan

    def actor(self, episode: Episode) -> None:
        pass

    def stepped(self, episode: Episode) -> None:
        if not episode.trajectory:  # the step that diverged
            return
        step, trace = episode.trajectory.pop(), self._trace
        if self.task.settings.design:
            read_design(self.task.settings, self.task.signals, episode.controls)  # or it raises
        trace.steps = episode.steps
        trace.step_seconds.append(time.monotonic() - self._asked)
        signals = {Key("signal", name): array for name, array in self.task.signals.items()}
        trace.add(signals | self._observed(episode) | {REWARD: step["rewards"]})

    def ended(self, episode: Episode) -> None:
        trace = self._trace
        if episode.end is None:  # the solver left, and the next one is offered the same episode
            trace.gaps, trace.extents, trace.rows = [], {}, None if trace.rows is None else []
            return
        trace.end, self._asked = episode.end, time.monotonic()
        if not trace.failed:
            return
        roster, trace.cause, self._peer = self._collector.roster, episode.cause, None
        trace.log = roster.describe(roster.slots[episode.slot], "").partition("\n")[2]
        reward = self.task.settings.reward
        if episode.cause.startswith(f"signal {reward!r} is not finite"):
            others = (array for name, array in self.task.signals.items() if name != reward)
            trace.bad_reward = all(np.isfinite(array).all() for array in others)
