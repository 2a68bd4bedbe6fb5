"""The one loop that plays episodes on solvers, for training, evaluation and Gymnasium alike."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from drlcouple.errors import SolverError
from drlcouple.server.failures import Failures
from drlcouple.server.slots import Slot
from drlcouple.server.solvers import Solvers
from drlcouple.server.unused import UnusedParams
from drlcouple.task.ends import Cause, Ending, Judge
from drlcouple.task.episode import Controller, Episode, Plan, Step
from drlcouple.task.listeners import Listener
from drlcouple.task.task import Declaration, Task
from drlcouple.wire.protocol import Message

Planner = Callable[[int], Plan | None]  # a slot's next episode, or None to leave it waiting


class _Doubt(NamedTuple):
    episode: Episode
    step: Step | None  # its last, which is held back too
    cause: Cause
    probe: Plan


class Collector:
    def __init__(self, solvers: Solvers, task: Task, max_failures: int, repeatable: bool) -> None:
        self.solvers, self.slots, self.task = solvers, solvers.slots, task
        self.episodes: dict[int, Episode] = {}  # running, by slot
        # Those whose end is judged once their slot has played them without control.
        self.in_doubt: dict[int, _Doubt] = {}
        self.failures = Failures(solvers, max_failures, task.failure_advice)
        self._judge = Judge(task)
        self._unused = UnusedParams(task.sees_params)
        solvers.on_goodbye = self._unused.heard
        self._listeners: Sequence[Listener] = ()
        self._count = len(self.slots) if repeatable else 0  # those that join later change no batch
        self._declarations: dict[int, Declaration] = {}
        self._solver_seconds, self._clock = 0.0, 0.0

    @property
    def busy_share(self) -> float:
        """The share of time that solvers have computed since the first episode; a lower bound."""
        if not self._solver_seconds:
            return 0.0
        return min(self.solvers.busy_seconds / self._solver_seconds, 1.0)

    def turn(self, planner: Planner, listeners: Sequence[Listener], seconds: float = 0.1) -> None:
        """Answer every solver that can be answered, then wait for news and take it in."""
        self._listeners = listeners
        running = len(self.episodes)
        self._answer()
        if len(self.episodes) < running:  # the caller may have been waiting for that
            seconds = 0
        for index in sorted(self.slots.by_state["idle"]):
            doubt = self.in_doubt.get(index)
            if plan := doubt.probe if doubt else planner(index):
                self._begin(self.slots[index], plan)
        for slot, news in self.solvers.poll(seconds):
            try:
                if isinstance(news, Message):
                    self._receive(slot, news)
            except SolverError as error:
                news = self.solvers.refuse(slot, str(error))
            if isinstance(news, Cause) and slot.index in self.episodes:
                self._end(slot, news)
        for index in [index for index in self.in_doubt if index not in self.slots.active]:
            self._decide_doubt(self.slots[index])
        if self._clock:
            now = time.monotonic()
            self._solver_seconds += (now - self._clock) * len(self.slots.active)
            self._clock = now

    def _begin(self, slot: Slot, plan: Plan) -> None:
        self._clock = self._clock or time.monotonic()
        episode = Episode(plan, self._declarations[slot.index], slot.index, self._count)
        episode.params = params = self.task.params(episode.seed, plan.purpose)
        if plan.output:
            params = params | {"output": str(plan.output.absolute())}
        self.episodes[slot.index] = episode
        header = {"seed": episode.seed, "purpose": plan.purpose, "params": params}
        if plan.purpose == "test":
            header["turn"] = sum(plan.key) % 2**31  # rises by one from each plan to the next
        self._unused.offered(episode)
        self.solvers.reset(slot, header, writing=bool(plan.output))

    def _answer(self) -> None:
        batches: dict[Controller, list[Episode]] = defaultdict(list)
        for index in sorted(self.slots.by_state["ready"]):
            episode = self.episodes[index]
            batches[episode.plan.controller].append(episode)
        for controller, episodes in batches.items():
            for episode, decision in controller.decide(episodes).items():
                episode.pending = decision
                if decision:
                    self.solvers.act(self.slots[episode.slot], decision.controls)
                else:
                    self._end(self.slots[episode.slot], Cause("stopped"))

    def _receive(self, slot: Slot, message: Message) -> None:
        kind = message.header["type"]
        if kind == "hello":
            self._declarations[slot.index] = self.task.admit(message.header)
            self._unused.greeted(slot.index, message.header)
            return
        if kind == "next":
            self._end(slot, Cause("left"))
            return
        episode = self.episodes[slot.index]
        if not episode.pending:
            self._unused.heard(slot.index, message.header)
        step, cause = self._judge.read(episode, message.arrays, message.header.get("end"))
        if cause:
            self._end(slot, cause, step)
        elif step:
            self._add(episode, step)

    def _add(self, episode: Episode, step: Step) -> None:
        episode.add(step)
        for listener in () if episode.slot in self.in_doubt else self._listeners:
            (listener.stepped if step.number else listener.started)(episode, step)

    def _end(self, slot: Slot, cause: Cause, step: Step | None = None) -> None:
        episode = self.episodes.pop(slot.index)
        steps = step.number if step else episode.steps
        if slot.peer:
            self.slots.move(slot, "idle")
        if probe := self._judge.probe(episode, steps, cause):
            self.in_doubt[slot.index] = _Doubt(episode, step, cause, probe)
            if cause.kind == "failed":  # a reset may leave some of a blow-up behind
                self.solvers.renew(slot, cause)
            return
        ending = self._close(episode, step, self._judge.without_probe(episode, steps, cause))
        if slot.index not in self.in_doubt:
            self._announce(episode, ending)
        elif not ending.end:
            self.failures.ended(episode, ending)
        elif ending.end != "lost" or not ending.again:
            self._decide_doubt(slot)

    def _decide_doubt(self, slot: Slot) -> None:
        episode, step, cause, _ = self.in_doubt.pop(slot.index)
        cause = self._judge.after_probe(episode, step.number if step else episode.steps, cause)
        self._announce(episode, self._close(episode, step, cause, probed=True))

    def _close(
        self, episode: Episode, step: Step | None, cause: Cause, probed: bool = False
    ) -> Ending:
        if step:
            self._add(episode, step)
        self._unused.ended(episode, cause)
        gone = not (probed or self.slots[episode.slot].peer)
        return self._judge.ending(episode, cause, gone)

    def _announce(self, episode: Episode, ending: Ending) -> None:
        for listener in (*self._listeners, self.failures):
            listener.ended(episode, ending)
