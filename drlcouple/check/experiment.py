"""Which episodes a check plays, and for how long."""

from __future__ import annotations

import logging
import math
import statistics
from collections.abc import Callable

import numpy as np

from drlcouple.check import scripts
from drlcouple.check.player import Player
from drlcouple.check.stillness import constant_reward, dead_probes
from drlcouple.check.traces import REWARD, Key, Trace, Yardstick
from drlcouple.system.arrays import Arrays
from drlcouple.system.wording import counted
from drlcouple.task.actions import Actions

_LONG_EPISODES = 5  # neutral, random, the replay and two bounds, which share the time
_LEAST_STEPS = 3
_SLOW_SECONDS = 12  # if two steps take this long, they will do
_KEPT_BYTES = 512 << 20
_SINGLE_VALUES = 8  # with more values than this, each control is nudged as a whole
_FURTHER_STARTS = 8
_COMBINATIONS = 12  # of random controls, among which one that seems to do nothing is tried

log = logging.getLogger(__name__)


class _OverError(Exception):
    """Further episodes would tell nothing."""


class Experiment:
    """All episodes but those from other seeds start alike, so that they compare step by step."""

    def __init__(self, player: Player, seconds: float) -> None:
        self._player, self._seconds = player, seconds
        self.task, self.horizon = player.task, player.horizon
        self.traces: list[Trace] = []
        self.replay: Trace | None = None
        self.yardstick: Yardstick | None = None
        self.bounds: dict[tuple[scripts.Side, tuple[str, ...]], Trace] = {}
        # What each knob has moved, until it has shown that it matters
        self.doubted: dict[scripts.Knob, set[Key]] = {}
        self.length = self.horizon  # the steps that there was time for

    @property
    def actions(self) -> Actions:
        return self._player.declaration.actions

    @property
    def interval(self) -> float | None:
        return self._player.declaration.interval

    def run(self) -> None:
        log.info("Playing a few episodes on one solver.")
        try:
            self._play_neutral()
            self._explore(1)
            self.replay = self._hold("neutral controls again", self.actions.neutral)
            for side in scripts.SIDES:
                self._try_bound(side)
            if not self.replay.failed:
                self.yardstick = Yardstick(self.traces, self.replay)
                if not self.yardstick.drift():
                    self._nudge(self.yardstick)
                    self._try_together(self.yardstick)
            if not self.task.settings.one_step:
                self._try_other_starts()
        except _OverError:
            pass

    def _try_other_starts(self) -> None:
        """What has not varied yet may do so from one episode to the next."""
        for number in range(2, 2 + _FURTHER_STARTS):
            still = constant_reward(self.traces) or dead_probes(self.traces, self.task)
            if not still or self._spare_seconds <= 0:
                return
            self._explore(number)

    def _play(
        self,
        trace: Trace,
        number: int,
        controls: Callable[[int], Arrays],
        enough: Callable[[Trace], bool] = lambda trace: False,
    ) -> Trace:
        trace.start = number
        self._player.play(
            trace, number, controls, lambda trace: trace.steps >= self.length or enough(trace)
        )
        self.traces.append(trace)
        ending = "" if trace.end in ("cut", "truncated") else f", {trace.end}"
        log.info("Played %s: %s%s", trace.name, counted(trace.steps, "step"), ending)
        if trace.end == "lost":  # finding a solver hung takes too long to repeat
            raise _OverError
        return trace

    def _play_neutral(self) -> None:
        def enough(trace: Trace) -> bool:
            spent = sum(trace.step_seconds)
            full = spent >= self._seconds / _LONG_EPISODES or trace.kept_bytes > _KEPT_BYTES
            return full and trace.steps >= (2 if spent > _SLOW_SECONDS else _LEAST_STEPS)

        first = self._play(
            Trace("neutral controls", rows=[]), 0, lambda _: self.actions.neutral, enough
        )
        if first.failed or not first.steps:
            raise _OverError
        if first.end == "cut":
            self.length = first.steps
        else:  # it may have ended early, where others will not
            affordable = self._seconds / _LONG_EPISODES / self.step_seconds
            self.length = int(min(self.horizon, max(affordable, first.steps, _LEAST_STEPS)))

    def _explore(self, number: int) -> None:
        rng = np.random.default_rng(number)
        trace = Trace("random controls, from another seed")
        self._play(trace, number, lambda _: scripts.explored(self.actions, rng))

    def _hold(self, name: str, controls: Arrays) -> Trace:
        return self._play(Trace(name, self.traces[0]), 0, lambda _: controls)

    def _try_bound(self, side: scripts.Side) -> None:
        """All controls at once, and each alone only to learn which is to blame."""

        def hold(*names: str) -> Trace:
            whose = "its" if len(names) == 1 else "their"
            name = f"{', '.join(names)} at {whose} {side} bound"
            self.bounds[side, names] = self._hold(name, scripts.held(self.actions, names, side))
            return self.bounds[side, names]

        names = list(self.actions.declared)
        if hold(*names).failed and len(names) > 1:
            for name in names:
                if self._spare_seconds > 0:
                    hold(name)

    def _nudge(self, yardstick: Yardstick) -> None:
        """Each episode is left as soon as it shows an effect, which is usually at once."""
        values = sum(value.size for value in self.actions.neutral.values())
        affordable = values * (self.reset_seconds + self.step_seconds) < self._spare_seconds
        each_value = values <= _SINGLE_VALUES and affordable and not self.task.settings.per_agent
        steps = self.traces[0].steps

        def in_turn(settings: list[Arrays]) -> Callable[[int], Arrays]:
            return lambda step: settings[step // math.ceil(steps / len(settings))]

        for knob, settings in scripts.nudges(self.actions, each_value):
            self.doubted[knob] = set()
            # A single step has room for a single setting.
            for turn in [[one] for one in settings] if self.task.settings.one_step else [settings]:
                if knob in self.doubted:
                    trace = Trace(f"{knob} alone", self.traces[0])
                    self._compare(knob, trace, in_turn(turn), yardstick)

    def _try_together(self, yardstick: Yardstick) -> None:
        """A phase does nothing at zero amplitude, nor at 2π. So compare with random controls."""
        rng, tried = np.random.default_rng(0), 0
        while self.doubted and tried < _COMBINATIONS and (not tried or self._spare_seconds > 0):
            script = [scripts.explored(self.actions, rng) for _ in range(self.traces[0].steps)]
            self._leave_out_each(script, yardstick)
            tried += len(script)

    def _leave_out_each(self, script: list[Arrays], yardstick: Yardstick) -> None:
        reference = Trace("random controls", rows=[])
        self._play(reference, 0, script.__getitem__, lambda trace: trace.steps >= len(script))
        for knob in list(self.doubted) if reference.steps else ():
            without = [knob.set(controls, self.actions.neutral[knob.name]) for controls in script]
            trace = Trace(f"random controls but for {knob}", reference)
            self._compare(knob, trace, without.__getitem__, yardstick)
        reference.rows = None

    def _compare(
        self,
        knob: scripts.Knob,
        trace: Trace,
        controls: Callable[[int], Arrays],
        yardstick: Yardstick,
    ) -> None:
        """Play an episode that differs from its reference by `knob` alone."""
        reference = trace.reference
        assert reference

        def matters() -> bool:
            moved = self.doubted[knob] | yardstick.moved(trace)
            return REWARD in moved and (self.task.settings.one_step or bool(self.sensed(moved)))

        self._play(trace, 0, controls, lambda _: trace.steps >= reference.steps or matters())
        if matters() or trace.ends_differently:
            del self.doubted[knob]
        else:
            self.doubted[knob] |= yardstick.moved(trace)

    def sensed(self, moved: set[Key]) -> set[Key]:
        """The signals among these, but for the reward, which may hold the control's own cost."""
        return {k for k in moved if k.kind == "signal" and k.name != self.task.settings.reward}

    @property
    def cut_short(self) -> bool:
        """Whether something slow may have been missed."""
        return any(trace.end == "cut" and trace.steps >= self.length for trace in self.traces)

    @property
    def step_seconds(self) -> float:
        """The mean but for a first step, in which many solvers compile or factorise."""
        seconds = [step for trace in self.traces for step in trace.step_seconds]
        return statistics.fmean(seconds[1:] or seconds)

    @property
    def reset_seconds(self) -> float:
        pairs = zip(self.traces, self.traces[1:], strict=False)
        seconds = [trace.reset_seconds for before, trace in pairs if not before.failed]
        return statistics.median(seconds or [0.0])

    @property
    def _spare_seconds(self) -> float:
        """The long episodes may use up the time, so what follows them gets half as much again."""
        resets = sum(trace.reset_seconds for trace in self.traces[1:])
        return 1.5 * self._seconds - resets - sum(sum(t.step_seconds) for t in self.traces)
