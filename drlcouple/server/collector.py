"""The one loop that plays episodes on solvers, for training, evaluation and Gymnasium alike."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from typing import Any, Protocol

import numpy as np

from drlcouple.agent.experience import End
from drlcouple.errors import SolverError
from drlcouple.learning.actor import Actor
from drlcouple.server.failures import Failures
from drlcouple.server.slots import Left, Roster, Slot
from drlcouple.system.arrays import Array
from drlcouple.task.divergence import DivergedError, UsualSizes
from drlcouple.task.episode import Decision, Episode, Plan
from drlcouple.task.task import Declaration, Task
from drlcouple.wire.protocol import Message

_ENDS = (None, "terminated", "truncated", "diverged")

log = logging.getLogger(__name__)


class Director(Protocol):
    """Decides what the solvers do. Returning None leaves a solver waiting."""

    def plan(self, slot: int) -> Plan | None:
        """The next episode for a slot that has none."""

    def actor(self, episode: Episode) -> Actor | None:
        """Who chooses this episode's next action. Not asked for a baseline."""

    def stepped(self, episode: Episode) -> None:
        """The episode has one more step."""

    def ended(self, episode: Episode) -> None:
        """The episode is over. `end` is None if its solver left before the first control."""


class Collector:
    def __init__(self, roster: Roster, task: Task, max_failures: int, tiled: bool = True) -> None:
        self.roster, self.task = roster, task
        self.episodes: dict[int, Episode] = {}  # running, by slot
        self.idle: set[int] = set()  # slots whose solver waits for an episode
        self.ready: set[int] = set()  # slots whose solver waits for controls
        self._failures = Failures(roster, max_failures)
        self._slots = len(roster.slots) if tiled else 0  # those that join later change no tile
        self._declarations: dict[int, Declaration] = {}
        # Kept for each slot, so that what counts as diverged does not depend on timing.
        self._sizes: dict[int, UsualSizes] = defaultdict(
            lambda: UsualSizes(task.settings.divergence)
        )
        self._solver_seconds, self._clock = 0.0, 0.0

    @property
    def busy_share(self) -> float:
        """The share of time that solvers have computed since the first episode; a lower bound."""
        return (
            min(self.roster.busy_seconds / self._solver_seconds, 1.0)
            if self._solver_seconds
            else 0.0
        )

    def turn(self, director: Director, seconds: float = 0.1) -> None:
        """Answer every solver that the director allows, then wait for news and take it in."""
        for index in sorted(self.idle):
            if plan := director.plan(index):
                self._begin(self.roster.slots[index], plan)
        self._answer(director)
        for slot, event in self.roster.poll(seconds):
            try:
                if isinstance(event, Message):
                    self._receive(slot, event, director)
            except SolverError as error:
                event = self.roster.refuse(slot, str(error))
            if isinstance(event, Left):
                self._part(slot, event, director)
        if self._clock:
            now = time.monotonic()
            self._solver_seconds += (now - self._clock) * len(self.roster.active)
            self._clock = now

    def _begin(self, slot: Slot, plan: Plan) -> None:
        self._clock = self._clock or time.monotonic()
        self.idle.remove(slot.index)
        seed_ranges = not self.task.interface or self.task.interface.seed_ranges
        self.episodes[slot.index] = episode = Episode(plan, slot.index, seed_ranges)
        params = self.task.params(episode.seed, plan.purpose)
        if plan.output:
            params["output"] = str(plan.output.absolute())
        reset = {"type": "reset", "seed": episode.seed, "purpose": plan.purpose, "params": params}
        self.roster.send(slot, reset)
        slot.writing |= bool(plan.output)

    def _answer(self, director: Director) -> None:
        batches: dict[Actor, list[Episode]] = defaultdict(list)
        for index in sorted(self.ready):
            episode = self.episodes[index]
            if episode.plan.baseline:
                self.act(episode, None)
            elif actor := director.actor(episode):
                batches[actor].append(episode)
        for actor, episodes in batches.items():
            decisions = actor.decide(episodes, self._slots)
            for episode, decision in zip(episodes, decisions, strict=True):
                self.act(episode, decision.action, decision)

    def act(self, episode: Episode, action: Array | None, decision: Decision | None = None) -> None:
        """Send a ready episode its controls: for `action`, or else those that it holds."""
        actions = self._declarations[episode.slot].actions
        if action is not None:
            controls = actions.controls(action)
        else:
            controls = episode.controls or actions.constant(dict(episode.plan.constant))
        self.ready.remove(episode.slot)
        episode.decide(controls, decision)
        self.roster.send(self.roster.slots[episode.slot], {"type": "act"}, controls)

    def abandon(self, episode: Episode) -> None:
        """Drop a ready episode, so that its solver can be given another."""
        self.ready.remove(episode.slot)
        del self.episodes[episode.slot]
        self.idle.add(episode.slot)

    def _receive(self, slot: Slot, message: Message, director: Director) -> None:
        kind = message.header["type"]
        if kind == "hello":
            self._declarations[slot.index] = self.task.admit(message.header)
            self.idle.add(slot.index)
            return
        episode = self.episodes[slot.index]
        try:
            end = "truncated" if kind == "next" else self._observe(episode, message, director)
            cause = ""
        except DivergedError as error:
            end, cause = "diverged", str(error)
        if end:
            self._finish(slot, end, cause, director)
            # A reset that leaves a blow-up in place can only be cured by a new process.
            if not (end == "diverged" and not episode.steps and self.roster.renew(slot, cause)):
                self.idle.add(slot.index)
        else:
            self.ready.add(slot.index)

    def _observe(self, episode: Episode, message: Message, director: Director) -> End | None:
        task, declaration, signals = self.task, self._declarations[episode.slot], message.arrays
        end: Any = message.header.get("end")
        if end not in _ENDS:
            raise SolverError(f"it sent the unknown end {end!r:.80}")
        if end == "diverged":
            raise DivergedError("it said so")
        task.check(declaration, signals)
        sizes = self._sizes[episode.slot]
        if not episode.in_flight:
            # The first exchange earns nothing, so only what is observed has to make sense.
            observation = task.observe(declaration, signals, declaration.actions.neutral, None)
            sizes.calm(task.observed(signals))
            episode.observation = observation
            return end  # type: ignore[no-any-return]
        calm = sizes.calm(signals)
        controls = episode.controls
        observation = task.observe(declaration, signals, controls, episode.observation)
        if episode.plan.rewarded:
            reward = task.reward(declaration, signals, controls)
            calm &= not task.computes_reward or sizes.calm({task.settings.reward: reward})
        else:
            reward = np.zeros(len(observation))
        episode.advance(observation, reward, calm)
        if episode.plan.record:
            episode.note(signals, reward)
        director.stepped(episode)
        if end == "terminated" or task.terminated(signals, controls):
            return "terminated"
        return "truncated" if end or episode.steps == episode.plan.horizon else None

    def _part(self, slot: Slot, left: Left, director: Director) -> None:
        self.idle.discard(slot.index)
        self.ready.discard(slot.index)
        if left.end is None:
            return
        episode = self.episodes.get(slot.index)
        if episode and (episode.steps or episode.in_flight):
            # A solver that was waiting for us cannot have been harmed by its last control.
            blameless = left.end == "diverged" and not episode.in_flight
            self._finish(slot, "lost" if blameless else left.end, left.cause, director)
            return
        if left.cause and not slot.token and not left.refused:
            log.warning("%s left: %s", slot, left.cause)
        if episode:
            director.ended(self.episodes.pop(slot.index))

    def _finish(self, slot: Slot, end: End, cause: str, director: Director) -> None:
        episode = self.episodes.pop(slot.index)
        steps, design = episode.steps, self.task.settings.one_step and episode.in_flight
        episode.finish(*self._failures.judge(slot, episode, end, cause, design))
        if episode.steps > steps:
            director.stepped(episode)
        director.ended(episode)
        self._failures.count(slot, episode, steps, design)
