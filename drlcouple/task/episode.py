"""An episode: its plan, who controls it, and the record of each of its steps."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, get_args

import numpy as np

from drlcouple.case.settings import Param
from drlcouple.system.arrays import Array, Arrays
from drlcouple.task.functions import EpisodeView
from drlcouple.task.task import Declaration, Task

Purpose = Literal["train", "validate", "test"]
_PURPOSES = get_args(Purpose)
_SEEDS = 2**31 // 3  # for each purpose


class Sample(NamedTuple):
    """How a policy came to its controls."""

    action: Array
    log_likelihood: Array
    memory: Array
    next_memory: Array
    version: int


class Decision(NamedTuple):
    controls: Arrays
    sample: Sample | None = None


class Step(NamedTuple):
    """A healthy exchange with a solver. Step 0 is the start, with neutral controls."""

    number: int
    decision: Decision
    signals: Arrays  # as the solver sent them in answer
    observation: Array  # a row for each agent
    reward: Array  # a value for each agent
    trusted: int = 0  # the steps so far that cannot be the run-up to a blow-up


class Controller(Protocol):
    """Whatever chooses controls: a policy, a constant, a script or an outside learner."""

    def decide(self, episodes: Sequence[Episode]) -> Mapping[Episode, Decision | None]:
        """None stops an episode. One that is left out waits, and is offered again."""


@dataclass(frozen=True)
class Constant:
    """The neutral controls, but for those that `values` names."""

    values: tuple[tuple[str, float], ...] = ()

    def decide(self, episodes: Sequence[Episode]) -> dict[Episode, Decision]:
        return {episode: self._decision(episode) for episode in episodes}

    def _decision(self, episode: Episode) -> Decision:
        if episode.steps:
            return episode.latest.decision
        return Decision(episode.declaration.actions.constant(dict(self.values)))


BASELINE = Constant()


@dataclass(frozen=True)
class Plan:
    """Which episode to play. Its seed and its noise follow from `purpose` and `key` alone."""

    purpose: Purpose
    key: tuple[int, ...]
    horizon: int | None = None
    controller: Controller = BASELINE
    output: Path | None = None  # where the solver may write fields
    rewarded: bool = True
    learning: bool = False  # whether a policy explores in it, and learns from it

    def draw(self) -> tuple[int, np.random.Generator]:
        """No seed serves two purposes. By ranges, `seed % n` still takes every value for each."""
        purpose = _PURPOSES.index(self.purpose)
        rng = np.random.default_rng([purpose, *self.key])
        return purpose * _SEEDS + int(rng.integers(_SEEDS)), rng


class Episode:
    """One that is running. `slots` is how many the run has, or 0 if it need not repeat exactly."""

    first: Step  # these two are there once the solver has started it
    latest: Step

    def __init__(self, plan: Plan, declaration: Declaration, slot: int = 0, slots: int = 1) -> None:
        self.plan, self.declaration, self.slot, self.slots = plan, declaration, slot, slots
        self.seed, self.rng = plan.draw()
        self.params: dict[str, Param] = {}
        self.read_params: set[str] = set()  # by the task
        self.steps = 0
        self.pending: Decision | None = None  # sent, and not yet answered
        self.controller_state: Any = None
        self.view: EpisodeView | None = None  # what the user's functions see of it

    def observe(self, task: Task, signals: Arrays) -> Step:
        """The step that these signals complete, as yet without a reward."""
        if not (decision := self.pending):
            neutral = self.declaration.actions.neutral
            observation = task.observe(self.declaration, signals, neutral, None)
            return Step(0, Decision(neutral), signals, observation, np.zeros(len(observation)))
        before = self.latest.observation
        observation = task.observe(self.declaration, signals, decision.controls, before)
        return Step(self.steps + 1, decision, signals, observation, self.first.reward)

    @property
    def start(self) -> int:
        """Equal for episodes that begin with the same observation and parameters."""
        return zlib.crc32(self.first.observation.tobytes() + repr(self.params).encode())

    def add(self, step: Step) -> None:
        self.latest, self.steps, self.pending = step, step.number, None
        if not step.number:
            self.first = step
