"""How an episode ended, and whether it is played again."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from drlcouple.agent.experience import End
from drlcouple.errors import SolverError
from drlcouple.system.arrays import Arrays
from drlcouple.task.episode import BASELINE, Decision, Episode, Plan, Step
from drlcouple.task.lengths import Lengths
from drlcouple.task.returns import Result
from drlcouple.task.sizes import DivergedError, UsualSizes, measure
from drlcouple.task.tally import Tally
from drlcouple.task.task import Task

_TRIES = 3  # of one episode
_PROBE_STEPS = 10
_RUNAWAY = 1.5  # growth in one step


class Cause(NamedTuple):
    kind: Literal[
        "terminated", "limit", "stopped", "left", "quit", "lost", "refused", "excused", "failed"
    ]
    text: str = ""
    sizes: Mapping[str, float] = {}  # of the signals to blame; infinite if they are not finite


_ENDS: dict[str, End | None] = {
    "terminated": "terminated",
    "limit": "truncated",
    "stopped": None,  # by its controller
    "left": "truncated",  # the solver said so
    "quit": "truncated",  # likewise, and it would have gone on without control
    "lost": "lost",  # from outside, unless it recurs
    "refused": "lost",  # likewise
    "excused": "lost",  # by one of our own guesses at what is too slow or too large
    "failed": "diverged",
}
_FLAGS: dict[str, Cause] = {
    "terminated": Cause("terminated"),
    "truncated": Cause("left"),
    "diverged": Cause("failed", "it said so"),
}


@dataclass(frozen=True)
class Ending:
    end: End | None  # None if it does not count: it never began, or its controller stopped it
    cause: Cause
    again: bool  # whether to play the same plan once more
    blamed: Decision | None  # unanswered controls that made it diverge or quit: they are a step
    trusted: int  # the steps that were no run-up to a blow-up
    result: Result

    @property
    def learned_as(self) -> End | None:
        """An agent must avoid driving the solver out as it avoids a blow-up."""
        return "diverged" if self.cause.kind == "quit" else self.end

    @property
    def steps(self) -> int:
        return self.result.steps


class Judge:
    """Turns what solvers send into steps, and the causes of their ends into endings."""

    def __init__(self, task: Task) -> None:
        self._task = task
        # Kept for each slot, so that what counts as diverged does not depend on timing.
        self._sizes: dict[int, UsualSizes] = defaultdict(
            lambda: UsualSizes(task.settings.divergence)
        )
        self._lengths: dict[int, Lengths] = defaultdict(Lengths)
        self._doubts: Counter[tuple[int, str]] = Counter()
        self._tallies: dict[Episode, Tally] = defaultdict(Tally)
        self._losses: dict[Plan, list[int | None]] = defaultdict(list)  # the steps of each try

    def read(
        self, episode: Episode, signals: Arrays, flag: Any
    ) -> tuple[Step | None, Cause | None]:
        """The step, if these signals are healthy, and the cause, if they end the episode."""
        if flag is not None and not (isinstance(flag, str) and flag in _FLAGS):
            raise SolverError(f"it sent the unknown end {flag!r:.80}")
        said = _FLAGS[flag] if flag else None
        if flag == "diverged":
            return None, said
        self._task.check(episode.declaration, signals)
        try:
            if not episode.pending:
                return self._start(episode, signals), said
            step = self._step(episode, episode.pending, signals)
        except DivergedError as error:
            return None, Cause("failed", str(error), error.sizes)
        if flag == "terminated" or self._task.terminated(episode, step):
            return step, Cause("terminated")
        return step, Cause("limit") if step.number == episode.plan.horizon else said

    def _start(self, episode: Episode, signals: Arrays) -> Step:
        """The first exchange earns nothing, so only what is observed has to make sense."""
        step = episode.observe(self._task, signals)
        self._calm(episode, measure(observed := self._task.observed(signals), observed))
        return step

    def _step(self, episode: Episode, decision: Decision, signals: Arrays) -> Step:
        task, number = self._task, episode.steps + 1
        calm = self._calm(episode, measure(signals, task.read))
        if not episode.plan.rewarded:
            return episode.observe(task, signals)
        before = episode.latest.observation
        observation = task.observe(episode.declaration, signals, decision.controls, before)
        reward = task.reward(episode, signals, decision.controls)
        if task.computes_reward:
            named = {task.settings.reward: reward}
            calm &= self._calm(episode, measure(named, named))
        tally = self._tallies[episode]
        tally.add(number, reward, calm)
        return Step(number, decision, signals, observation, reward, tally.trusted_steps)

    def _calm(self, episode: Episode, sizes: dict[str, float]) -> bool:
        """Only a size that could be put to the test of a `probe` is limited."""
        if uncontrolled := episode.plan.controller is BASELINE:
            self._tallies[episode].watch(sizes)
        return self._sizes[episode.slot].calm(sizes, episode.plan.rewarded and not uncontrolled)

    def probe(self, episode: Episode, steps: int, cause: Cause) -> Plan | None:
        """The same episode without control, if only that can tell what is to blame.

        In learning ever fewer are played, or they could cost more than training.
        """
        plan, sizes, lengths = episode.plan, cause.sizes.values(), self._lengths[episode.slot]
        too_large = bool(sizes) and max(sizes) < math.inf and plan.rewarded
        early = self._may_have_quit(episode, cause) and lengths.in_doubt(steps, plan.horizon)
        if not (too_large or early) or plan.controller is BASELINE:
            return None
        if plan.learning:
            self._doubts[episode.slot, cause.kind] += 1
            if self._doubts[episode.slot, cause.kind].bit_count() > 1:
                return None
        enough = 2 * steps + _PROBE_STEPS
        if early:
            return Plan(plan.purpose, plan.key, plan.horizon or max(enough, lengths.longest))
        self._sizes[episode.slot].take_back()
        return Plan(plan.purpose, plan.key, min(plan.horizon or enough, enough))

    def _may_have_quit(self, episode: Episode, cause: Cause) -> bool:
        """In validation and tests, the baseline plays the same episode anyway."""
        eligible = episode.plan.learning and not self._task.needs_answer
        return eligible and cause.kind == "left" and bool(episode.pending)

    def after_probe(self, episode: Episode, steps: int, cause: Cause) -> Cause:
        if cause.kind == "left":
            return Cause("quit") if self._lengths[episode.slot].shown_early(steps) else cause
        if all(self._sizes[episode.slot].explains(*blamed) for blamed in cause.sizes.items()):
            return Cause("excused", f"{cause.text}, which counts as usual from now on")
        return cause

    def without_probe(self, episode: Episode, steps: int, cause: Cause) -> Cause:
        seems_early = self._lengths[episode.slot].seems_early(steps)
        return Cause("quit") if seems_early and self._may_have_quit(episode, cause) else cause

    def ending(self, episode: Episode, cause: Cause, solver_gone: bool = False) -> Ending:
        end, computing = _ENDS[cause.kind], bool(episode.pending)
        if solver_gone and not computing:
            if not episode.steps:
                return self._conclude(episode, None, cause, again=True)
            if end == "diverged":  # it was waiting for us, so its last control did no harm
                end = "lost"
        if end == "truncated" and computing and self._task.needs_answer:
            end, cause = "diverged", Cause("failed", "it gave the design no value")
        if end == "lost" or (end == "diverged" and not computing):
            losses = self._losses[episode.plan]
            losses.append(episode.steps if computing and cause.kind != "excused" else None)
            if len(losses) < _TRIES:
                return self._conclude(episode, end, cause, again=True)
            if losses == [episode.steps] * _TRIES:
                end = "diverged"
                cause = Cause("failed", f"it was lost here {_TRIES} times: {cause.text}")
        self._losses.pop(episode.plan, None)
        if end != "diverged" and (runaway := self._runaway(episode)):
            end, cause = "diverged", Cause("failed", f"signal {runaway!r} grows without control")
        return self._conclude(episode, end, cause, again=False)

    def _runaway(self, episode: Episode) -> str | None:
        """An uncontrolled flow may be as large as it likes, unless it is still exploding."""
        tally, sizes = self._tallies[episode], self._sizes[episode.slot]
        growing = (name for name, growth in tally.growth.items() if growth > _RUNAWAY)
        return next((name for name in growing if not sizes.allows(name, tally.peaks[name])), None)

    def _conclude(self, episode: Episode, end: End | None, cause: Cause, again: bool) -> Ending:
        tally, steps = self._tallies.pop(episode, Tally()), episode.steps
        sizes, lengths = self._sizes[episode.slot], self._lengths[episode.slot]
        if end:
            lengths.note(steps, episode.plan.controller is BASELINE, left=cause.kind == "left")
        bounds = tally.bounds(calm_only=end == "diverged")
        result = Result(episode.seed, end, steps, False, tally.total, steps, bounds)
        if end == "diverged":
            sizes.take_back()
            steps = steps + 1 if episode.pending else steps
            result = replace(result, steps=steps, total=tally.total - tally.late_gains)
            return Ending(end, cause, again, episode.pending, tally.trusted_steps, result)
        sizes.accept(tally.peaks)
        if cause.kind == "quit":
            result = replace(result, early=True, due=lengths.longest)
            return Ending(end, cause, again, episode.pending, steps, result)
        if end and not again and cause.kind not in ("terminated", "limit"):
            result = replace(result, early=True)
        return Ending(
            end, cause, again, None, steps if result.healthy else tally.calm_steps, result
        )
