"""Plays episodes one control step at a time, for a learner outside drlcouple."""

from __future__ import annotations

import contextlib
import math
import secrets
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from drlcouple.agent.rewards import RewardRange
from drlcouple.case.settings import Case
from drlcouple.case.usercode import UserCode
from drlcouple.errors import Error
from drlcouple.launch.launcher import make_launcher
from drlcouple.launch.preparation import solver_count
from drlcouple.server.startup import collecting
from drlcouple.system.arrays import Array
from drlcouple.system.processes import scratch_folder
from drlcouple.task.ends import Ending
from drlcouple.task.episode import Decision, Episode, Plan, Purpose, Step
from drlcouple.task.kinds import make_task
from drlcouple.task.listeners import Listener
from drlcouple.task.returns import Scorer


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
    step: Step | None = None  # not yet reported
    ending: Ending | None = None
    paid: float = 0.0


class Lockstep(Listener):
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
        self._scorer = Scorer(self._horizon)
        self.count, task = solver_count(case), make_task(case, UserCode(case))
        self._lanes = [_Lane() for _ in range(self.count)]
        self._orders: dict[Episode, Decision | None] = {}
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
        assert task.interface and first
        self.spec, self.dtype = task.interface.spec, first.latest.observation.dtype

    def close(self) -> None:
        self._finalizer()

    def reset(self, seeds: Mapping[int, int | None]) -> dict[int, Outcome]:
        """Start new episodes in these slots. Without a seed, a slot's sequence goes on."""
        self._catch_up()
        # A solver that cannot reset will exit, and before any control that means a failed start.
        self._orders = {e: e.first.decision for e in self._running(seeds) if not e.steps}
        self._settle()
        self._orders = dict.fromkeys(self._running(seeds))
        self._settle()
        for slot, seed in seeds.items():
            if seed is not None:
                self._lanes[slot] = _Lane(seed)
        return self.step({}, seeds)

    def step(self, actions: Mapping[int, Array], restart: Iterable[int] = ()) -> dict[int, Outcome]:
        """Act in some slots. Meanwhile others, whose episodes are over, start new ones."""
        self._catch_up()
        for episode in self._running(actions):
            controls = episode.declaration.actions.controls(actions[episode.slot][None])
            self._orders[episode] = Decision(controls)
        self._start(restart := list(restart))
        self._settle()
        outcomes = {slot: self._outcome(self._lanes[slot]) for slot in sorted(actions)}
        return outcomes | {slot: self._opening(self._lanes[slot]) for slot in restart}

    def _running(self, slots: Iterable[int]) -> list[Episode]:
        episodes = self._collector.episodes
        return [episodes[slot] for slot in slots if slot in episodes]

    def _start(self, slots: Iterable[int]) -> None:
        for slot in slots:
            self._lanes[slot].starting = True

    def _catch_up(self) -> None:
        """Hear of solvers that left while they waited, so that the next control is not blamed."""
        if not self._finalizer.alive:
            raise Error("the environment is closed")
        self._collector.turn(self._plan, [self], 0)
        self._settle()

    def _settle(self) -> None:
        collector, slots = self._collector, self._collector.slots
        starting = {slot for slot, lane in enumerate(self._lanes) if lane.starting}
        while True:
            for index in slots.by_state["retired"]:
                what = "it was refused, and cannot be replaced"
                raise Error(collector.solvers.supervisor.describe(slots[index], what))
            busy = starting | collector.episodes.keys()
            if not (self._orders or collector.in_doubt) and slots.by_state["ready"] >= busy:
                break
            collector.turn(self._plan, [self])
        for slot in starting:
            lane = self._lanes[slot]
            self._lanes[slot] = _Lane(lane.seed, lane.number + 1, episode=collector.episodes[slot])

    def _observation(self, lane: _Lane) -> Array:
        assert lane.episode
        return np.array(lane.episode.latest.observation[0], self.dtype)

    def _opening(self, lane: _Lane) -> Outcome:
        assert lane.episode
        return Outcome(self._observation(lane), 0.0, False, False, {"seed": lane.episode.seed})

    def _outcome(self, lane: _Lane) -> Outcome:
        reward, info = 0.0, dict[str, Any]()
        if step := lane.step:
            reward, lane.step = step.reward.item(), None
            for kind, arrays in (("signals", step.signals), ("controls", step.decision.controls)):
                info[kind] = {name: np.array(array) for name, array in arrays.items()}
        lane.paid += reward
        if not (ending := lane.ending):
            return Outcome(self._observation(lane), reward, False, False, info)
        info["end"] = end = ending.end or "lost"
        score = self._scorer.score(ending.result, RewardRange())
        info["return"] = score.value
        if score.short:
            info["short"] = True
        owed = score.value - ending.result.total
        if end == "diverged":
            # A learner that bootstraps through the time limit expects rewards for ever. To it, the
            # floor until the limit can look better than carrying on.
            floor = (self._scorer.rewards | ending.result.rewards).floor
            forever = floor / (1 - self._gamma) if self._gamma < 1 else math.inf
            owed = min(score.value - lane.paid, forever)
        reward += owed
        final = end in ("terminated", "diverged")
        return Outcome(self._observation(lane), reward, final, not final, info)

    def _plan(self, slot: int) -> Plan | None:
        lane = self._lanes[slot]
        key = (lane.seed, lane.number)
        return (
            Plan(self._purpose, key, self._horizon, self, learning=True) if lane.starting else None
        )

    def decide(self, episodes: Sequence[Episode]) -> dict[Episode, Decision | None]:
        orders, self._orders = self._orders, {}
        return orders

    def stepped(self, episode: Episode, step: Step) -> None:
        self._lanes[episode.slot].step = step

    def ended(self, episode: Episode, ending: Ending) -> None:
        """An episode that is over at once is skipped. One whose solver left is offered again."""
        self._scorer.note(ending.result)
        lane = self._lanes[episode.slot]
        lane.ending = ending
        if lane.starting and not ending.again:
            lane.number += 1
