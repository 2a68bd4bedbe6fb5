"""Small control problems that blow up, played by a learner in this process."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from drlcouple.agent import Array, Part, Segment, Spec
from drlcouple.case.reading import load_case
from drlcouple.case.usercode import UserCode
from drlcouple.learning.actor import Actor
from drlcouple.learning.learner import Learner

STEPS = 20


class Problem:
    """Episodes side by side, with one control in [−1, 1]. `chance` is of a blow-up, if at risk."""

    def __init__(self, rng: np.random.Generator, count: int, chance: float) -> None:
        self.rng, self.unlucky, self.step = rng, rng.random(count) < chance, 0
        self.x = rng.uniform(-1, 1, count)

    def observe(self) -> Array:
        return self.x[:, None]

    def advance(self, u: Array) -> tuple[Array, Array]:
        """The rewards, and which episodes are at risk."""
        raise NotImplementedError


class Strays(Problem):
    """Hold x at zero. A blow-up strikes at any step, whatever the control."""

    def advance(self, u: Array) -> tuple[Array, Array]:
        self.x = 0.9 * self.x + 0.2 * u
        return -(self.x**2), self.rng.random(len(u)) < 1 / (STEPS - self.step)


class Pushing(Problem):
    """A larger control pays, but a mean above 0.3 over ten steps is a risk at the tenth."""

    def __init__(self, rng: np.random.Generator, count: int, chance: float) -> None:
        super().__init__(rng, count, chance)
        self.x = np.zeros(count)

    def observe(self) -> Array:
        return np.column_stack([np.full_like(self.x, self.step), self.x])

    def advance(self, u: Array) -> tuple[Array, Array]:
        self.x = self.x + u
        return 0.05 * u - 1, (self.step == 9) & (self.x > 3)


class Overheating(Problem):
    """A larger x pays, but above 1.2 it is a risk at any step."""

    def advance(self, u: Array) -> tuple[Array, Array]:
        self.x = 0.7 * self.x + 0.6 * u
        return 10 + self.x, (self.x > 1.2) & (self.rng.random(len(u)) < 1 / (STEPS - self.step))


class Played(NamedTuple):
    """Axes are (step, episode, …). An episode's steps after its blow-up mean nothing."""

    observations: Array
    actions: Array
    likelihoods: Array
    rewards: Array
    blown: Array


def play(actor: Actor, problem: Problem, exploring: bool) -> Played:
    seen, steps, count = [problem.observe()], [], len(problem.x)
    memory, choices = np.zeros((count, 0), np.float32), actor.policy.noise_size > 1
    factors = [actor.draw_restraint(problem.rng) if exploring else 1.0 for _ in range(count)]
    while problem.step < STEPS:
        noise = problem.rng.standard_normal((count, actor.policy.noise_size), np.float32)
        scaled = actor.scaling.observations(problem.observe())
        action, likelihood, _ = actor.policy.act(scaled, noise if exploring else 0 * noise, memory)
        action = np.concatenate(list(map(actor.restrain, action[:, None], factors)))
        u = action[:, 0] / 3 - 1 if choices else action[:, 0].clip(-1, 1)
        reward, at_risk = problem.advance(u)
        steps.append((action, likelihood, reward, at_risk & problem.unlucky))
        problem.step += 1
        seen.append(problem.observe())
    return Played(np.array(seen), *map(np.array, zip(*steps, strict=True)))


def _segments(played: Played, version: int, numbers: Iterator[int]) -> Iterator[Segment]:
    for at, blown in enumerate(played.blown.T):
        steps = int(blown.argmax()) + 1 if blown.any() else STEPS
        healthy = steps // 2 if blown.any() else steps
        seen = played.observations[: steps + 1, at, None]
        actions, likelihoods, rewards = (column[:steps, at, None] for column in played[1:4])
        yield Segment(
            slot=0,
            episode=next(numbers),
            observations=seen,
            memories=np.zeros((steps + 1, 1, 0), np.float32),
            actions=actions,
            log_likelihoods=likelihoods,
            rewards=rewards,
            versions=np.full(steps, version),
            end="diverged" if blown.any() else "truncated",
            healthy_observations=seen[:healthy],
            healthy_rewards=rewards[:healthy],
        )


def trained(kind: type[Problem], chance: float, **keys: Any) -> Learner:
    """Keys are those of [agent]. A rollout is rounded to whole episodes."""
    case = load_case(None, {f"agent.{key}": value for key, value in keys.items()})
    settings = case.agent.for_solvers(1)
    rng, numbers = np.random.default_rng(settings.seed), itertools.count()
    parts = (Part("x", kind(rng, 1, 0).observe().shape[1:]),)
    spec = Spec(parts, 1, (), (7,)) if settings.algo == "dqn" else Spec(parts, 1, (0.0,), ())
    learner = Learner(spec, settings, UserCode(case))
    while (actor := learner.actor).steps < settings.steps:
        problem = kind(rng, -(-settings.rollout_steps // STEPS), chance)
        learner.learn(list(_segments(play(actor, problem, True), actor.version, numbers)))
    return learner


def tested(kind: type[Problem], actor: Actor) -> tuple[float, float]:
    """The mean return if nothing blew up, and the share of episodes that run the risk."""
    played = play(actor, kind(np.random.default_rng(0), 200, 1.0), False)
    return float(played.rewards.sum(0).mean()), float(played.blown.any(0).mean())
