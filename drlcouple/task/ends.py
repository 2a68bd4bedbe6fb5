"""How an episode ended, and whether it is played again."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from drlcouple.agent.experience import End
from drlcouple.errors import SolverError
from drlcouple.system.arrays import Arrays
from drlcouple.task.episode import BASELINE, Decision, Episode, Plan, Step
from drlcouple.task.returns import Result
from drlcouple.task.sizes import DivergedError, UsualSizes, measure
from drlcouple.task.tally import Tally
from drlcouple.task.task import Task

TRIES = 3  # of one episode, or of one solver's start
_PROBE_STEPS = 10
_RUNAWAY = 1.5  # growth in one step


class Cause(NamedTuple):
    kind: Literal["terminated", "limit", "stopped", "left", "lost", "refused", "excused", "failed"]
    text: str = ""
    sizes: Mapping[str, float] = {}  # of the signals to blame; infinite if they are not finite


_ENDS: dict[str, End | None] = {
    "terminated": "terminated",
    "limit": "truncated",
    "stopped": None,  # by its controller
    "left": "truncated",  # the solver said so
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
    blamed: Decision | None  # the controls that made it diverge, which count as a step
    trusted: int  # the steps that were no run-up to a blow-up
    result: Result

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
        self._doubts: Counter[int] = Counter()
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

    def probe(self, episode: Episode, cause: Cause) -> Plan | None:
        """The same episode without control, if that alone can tell whether it has diverged."""
        plan, sizes = episode.plan, cause.sizes.values()
        if not (sizes and max(sizes) < math.inf and plan.rewarded) or plan.controller is BASELINE:
            return None
        if plan.learning:  # where blow-ups are common, it would cost more steps than training
            self._doubts[episode.slot] += 1
            if self._doubts[episode.slot].bit_count() > 1:
                return None
        self._sizes[episode.slot].take_back()
        steps = 2 * episode.steps + _PROBE_STEPS
        return Plan(plan.purpose, plan.key, min(plan.horizon or steps, steps))

    def after_probe(self, episode: Episode, cause: Cause) -> Cause:
        if all(self._sizes[episode.slot].explains(*blamed) for blamed in cause.sizes.items()):
            return Cause("excused", f"{cause.text}, which counts as usual from now on")
        return cause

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
            if len(losses) < TRIES:
                return self._conclude(episode, end, cause, again=True)
            if losses == [episode.steps] * TRIES:
                end = "diverged"
                cause = Cause("failed", f"it was lost here {TRIES} times: {cause.text}")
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
        if end != "diverged":
            self._sizes[episode.slot].accept(tally.peaks)
            early = (end == "truncated" and cause.kind == "left") or (end == "lost" and not again)
            result = Result(
                episode.seed, end, steps, early, tally.total, steps, tally.bounds(False)
            )
            trusted = steps if result.healthy else tally.calm_steps
            return Ending(end, cause, again, None, trusted, result)
        self._sizes[episode.slot].take_back()
        blamed, total, bounds = episode.pending, tally.total - tally.late_gains, tally.bounds(True)
        result = Result(
            episode.seed, end, steps + 1 if blamed else steps, False, total, steps, bounds
        )
        return Ending(end, cause, again, blamed, tally.trusted_steps, result)
