"""Directs the collector one control step at a time, with actions that come from outside."""

from __future__ import annotations

import contextlib
import math
import secrets
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, get_args

from drlcouple.agent.rewards import RewardRange
from drlcouple.case.settings import Case
from drlcouple.case.usercode import UserCode
from drlcouple.errors import Error
from drlcouple.launch.launcher import make_launcher
from drlcouple.launch.preparation import solver_count
from drlcouple.server.startup import collecting
from drlcouple.system.arrays import Array
from drlcouple.system.processes import scratch_folder
from drlcouple.task.episode import Episode, Plan, Purpose
from drlcouple.task.task import Task


class Outcome(NamedTuple):
    """What Gymnasium's `step` returns."""

    observation: Array
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


@dataclass
class _Lane:
    """The episodes of one slot, which follow from `seed` and their number."""

    seed: int = field(default_factory=lambda: secrets.randbits(63))
    number: int = 0
    starting: bool = False  # it waits for a first observation
    episode: Episode | None = None  # kept when it is over, until another has started
    paid: float = 0.0


class Lockstep:
    """Launches a case's solvers. Between calls, none of them is computing."""

    def __init__(self, case: Case, purpose: Purpose, gamma: float, logs: Path | None) -> None:
        if case.task.per_agent:
            raise Error(
                "Gymnasium has one agent in an environment, and this case has task.per_agent. For "
                "one agent that sets all controls, pass overrides={'task.per_agent': False} and "
                "a reward that is one number."
            )
        if purpose not in get_args(Purpose):
            raise Error(f"purpose must be one of {get_args(Purpose)}; got {purpose!r}")
        if not 0 <= gamma <= 1:
            raise Error(f"gamma must be between 0 and 1; got {gamma}")
        self._purpose, self._horizon = purpose, case.task.episode_steps
        self._gamma = 0.0 if case.task.one_step else gamma  # nothing follows a design
        self._known, self._longest = RewardRange(), 0
        self.count, task = solver_count(case), Task(case, UserCode(case))
        self._lanes = [_Lane() for _ in range(self.count)]
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(scratch_folder())
            logs = logs or folder
            launcher = make_launcher(case, self.count, folder, logs)
            self._collector = stack.enter_context(collecting(case, task, self.count, launcher))
            # Only a first observation tells what the spaces are.
            self._start(range(self.count))
            self._settle()
            self._finalizer = weakref.finalize(self, stack.pop_all().close)
        first = self._lanes[0].episode
        assert task.interface and first and first.observation is not None
        self.spec, self.dtype = task.interface.spec, first.observation.dtype

    def close(self) -> None:
        self._finalizer()

    def reset(self, seeds: Mapping[int, int | None]) -> dict[int, Outcome]:
        """Start new episodes in these slots. Without a seed, a slot's sequence goes on."""
        self._catch_up()
        collector = self._collector
        # A solver that cannot reset will exit, and before any control that means a failed start.
        for slot in collector.ready & seeds.keys():
            if not collector.episodes[slot].steps:
                collector.act(collector.episodes[slot], None)
        self._settle()
        for slot, seed in seeds.items():
            if slot in collector.ready:
                collector.abandon(episode := collector.episodes[slot])
                episode.finish("truncated")
                self._known |= episode.rewards_seen  # so even a first blow-up has a floor
            if seed is not None:
                self._lanes[slot] = _Lane(seed)
        return self.step({}, seeds)

    def step(self, actions: Mapping[int, Array], restart: Iterable[int] = ()) -> dict[int, Outcome]:
        """Act in some slots. Meanwhile others, whose episodes are over, start new ones."""
        self._catch_up()
        collector, restart = self._collector, list(restart)
        for slot in collector.ready & actions.keys():
            collector.act(collector.episodes[slot], actions[slot][None])
        self._start(restart)
        self._settle()
        outcomes = {slot: self._outcome(self._lanes[slot]) for slot in sorted(actions)}
        return outcomes | {slot: self._opening(self._lanes[slot]) for slot in restart}

    def _start(self, slots: Iterable[int]) -> None:
        for slot in slots:
            self._lanes[slot].starting = True

    def _catch_up(self) -> None:
        """Hear of solvers that left while they waited, so that the next control is not blamed."""
        if not self._finalizer.alive:
            raise Error("the environment is closed")
        self._collector.turn(self, 0)
        self._settle()

    def _settle(self) -> None:
        collector = self._collector
        while True:
            if refused := next((slot for slot in collector.roster.slots if slot.retired), None):
                raise collector.roster.failure(refused, "it was refused, and cannot be replaced")
            starting = {slot for slot, lane in enumerate(self._lanes) if lane.starting}
            if collector.ready >= starting | collector.episodes.keys():
                break
            collector.turn(self)
        for slot in starting:
            lane = self._lanes[slot]
            lane.episode, lane.starting, lane.paid = collector.episodes[slot], False, 0.0
            lane.number += 1

    def _observation(self, episode: Episode) -> Array:
        assert episode.observation is not None
        return episode.observation[0].astype(self.dtype)  # type: ignore[no-any-return]

    def _opening(self, lane: _Lane) -> Outcome:
        assert lane.episode
        info = {"seed": lane.episode.seed}
        return Outcome(self._observation(lane.episode), 0.0, False, False, info)

    def _outcome(self, lane: _Lane) -> Outcome:
        episode = lane.episode
        assert episode
        reward, info = 0.0, dict[str, Any]()
        if episode.trajectory:
            step = episode.trajectory.pop()
            reward = float(step.pop("rewards"))
            for key, array in step.items():
                kind, _, name = key.partition("/")
                info.setdefault(kind, {})[name] = array
        lane.paid += reward
        if episode.slot in self._collector.ready:
            return Outcome(self._observation(episode), reward, False, False, info)
        info["end"] = end = episode.end or "lost"
        if end in ("terminated", "truncated"):
            self._longest = max(self._longest, episode.steps)
        info["return"] = episode.score(self._known, self._longest)
        if end == "diverged":
            # A learner that bootstraps through the time limit expects rewards for ever. To it, the
            # floor until the limit can look better than carrying on.
            forever = self._known.floor / (1 - self._gamma) if self._gamma < 1 else math.inf
            reward += min(info["return"] - lane.paid, forever)
        final = end in ("terminated", "diverged")
        return Outcome(self._observation(episode), reward, final, not final, info)

    # What the collector asks

    def plan(self, slot: int) -> Plan | None:
        lane = self._lanes[slot]
        key = (lane.seed, lane.number)
        return Plan(self._purpose, key, self._horizon, record=True) if lane.starting else None

    def actor(self, episode: Episode) -> None:
        pass

    def stepped(self, episode: Episode) -> None:
        pass

    def ended(self, episode: Episode) -> None:
        """An episode that is over at once is skipped. One whose solver left is offered again."""
        self._known |= episode.rewards_seen
        lane = self._lanes[episode.slot]
        lane.number += lane.starting and episode.end is not None
