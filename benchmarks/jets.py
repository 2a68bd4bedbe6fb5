"""The built-in cylinder in this process, to judge any policy and to give the peer the same flow."""

import contextlib
import functools
import importlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple
from unittest import mock

import gymnasium
import numpy as np

from benchmarks.runs import example, summary, trained
from drlcouple.case.reading import load_case
from drlcouple.learning.actor import Actor
from drlcouple.learning.learner import Learner
from drlcouple.system.arrays import Array

CASE = example("cylinder")
Controller = Callable[[Array], float]  # from the probes to an action in [−1, 1]


class Snapshot(NamedTuple):
    steps: int
    seconds: float
    controller: Controller


@functools.cache
def example_module(name: str) -> Any:
    with mock.patch.object(sys, "path", [str(CASE.parent), *sys.path]):
        return importlib.import_module(name)


@functools.cache
def developed(mesh: str, reynolds: float) -> Any:
    return example_module("shedding").developed(CASE.parent / "meshes" / f"{mesh}.npz", reynolds)


class JetsEnv(gymnasium.Env[Any, Any]):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (151,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, mesh: str = "training", reynolds: float = 100.0) -> None:
        self._flow, self._starts = developed(mesh, reynolds)
        self._reward, self._bound = (
            example_module("task").reward,
            example_module("geometry").MAX_RATE,
        )
        self.episode_steps = load_case(CASE).task.episode_steps or 0

    def reset(self, *, seed: int | None = None, **_: Any) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._steps = self._starts[self.np_random.integers(len(self._starts))], 0
        return self._flow.probes @ self._state.pressure, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        jet = self._bound * min(max(float(action[0]), -1), 1)
        self._state, forces = self._flow.advance(self._state, jet)
        force, self._steps = forces.mean(), self._steps + 1
        signals = {"drag": force.real, "lift": force.imag}
        probes, over = self._flow.probes @ self._state.pressure, self._steps == self.episode_steps
        return probes, self._reward(signals, {}), False, over, signals


def _play(env: JetsEnv, controller: Controller, steps: int) -> Array:
    """Reward, drag and lift, over the steps."""
    probes, rows = env.reset(seed=0)[0], []
    for _ in range(steps):
        probes, reward, _, _, signals = env.step([controller(probes)])
        rows.append((reward, signals["drag"], signals["lift"]))
    return np.array(rows).T


def episode_return(controller: Controller, reynolds: float = 100.0) -> float:
    env = JetsEnv("training", reynolds)
    return float(_play(env, controller, env.episode_steps)[0].sum())


def _forces(controller: Controller) -> Any:
    steps = load_case(CASE.with_name("judge.toml")).task.episode_steps or 0
    return example_module("judge").Forces(*_play(JetsEnv("accurate"), controller, steps)[1:])


@functools.cache
def _uncontrolled() -> Any:
    return _forces(lambda probes: 0.0)


def judged(controller: Controller) -> tuple[float, float]:
    """The drag reduction in per cent, and the mean lift, on the accurate mesh."""
    verdict = example_module("judge").measure(_uncontrolled(), _forces(controller))
    return verdict.reduction, verdict.lift


def _controller(actor: Actor) -> Controller:
    def act(probes: Array) -> float:
        return float(actor.policy.act(actor.scaling.observations(probes[None]), *rest)[0].item())

    rest = np.zeros((1, actor.policy.noise_size), np.float32), np.zeros((1, 0), np.float32)
    return act


@contextlib.contextmanager
def _watching(every: int) -> Iterator[list[Snapshot]]:
    snapshots: list[Snapshot] = []
    freeze, started = Learner._freeze, []

    def keep(learner: Learner, version: int, steps: int) -> Actor:
        actor = freeze(learner, version, steps)
        started.append(time.perf_counter())
        if steps >= every * len(snapshots):
            snapshots.append(Snapshot(steps, started[-1] - started[0], _controller(actor)))
        return actor

    with mock.patch.object(Learner, "_freeze", keep):
        yield snapshots


def snapshots_of(
    keys: Mapping[str, Any], every: int, **options: Any
) -> tuple[list[Snapshot], dict[str, Any]]:
    """Train the example without validation, for its policies from step 0 on and its summary."""
    keys = {"agent.validate_every": 0, "solver.count": 2, **keys}
    with _watching(every) as snapshots, trained(CASE, keys, **options) as run:
        return snapshots, summary(run)
