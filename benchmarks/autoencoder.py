"""The autoencoder on the built-in cylinder's wake: what it loses beside PCA, and what it costs."""

import functools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import skfem
import torch

from benchmarks.figures import each, table
from benchmarks.jets import developed, example_module
from drlcouple.agent import Problem
from drlcouple.agent.experience import Segment
from drlcouple.agent.scaling import Scaling
from drlcouple.agent.spec import Part, Spec
from drlcouple.case.reading import load_case
from drlcouple.case.usercode import UserCode
from drlcouple.learning.learner import Learner
from drlcouple.system.arrays import Array
from drlcouple_agents import Settings
from drlcouple_agents.autoencoder import Autoencoder

EPISODE, TRAINING, HELD_OUT = 80, 2000, 400  # steps
GRID, FINE_GRID = (40, 100), (144, 144)


@functools.cache
def _velocities(seed: int) -> tuple[Any, Array]:
    """The flow, and its velocity at each step of episodes under a jet that wanders at random."""
    bound, rng = example_module("geometry").MAX_RATE, np.random.default_rng(seed)
    flow, starts = developed("training", 100.0)
    velocities = []
    for _ in range((TRAINING + HELD_OUT) // EPISODE):
        state, jet = starts[rng.integers(len(starts))], 0.0
        for _ in range(EPISODE):
            jet = np.clip(0.8 * jet + 0.3 * rng.normal(), -1, 1)
            state, _ = flow.advance(state, bound * jet)
            velocities.append(state.velocity)
    return flow, np.array(velocities)


def wake(seed: int, grid: tuple[int, int], steps: int | None = None) -> Array:
    """Both components of the velocity over the nine diameters behind the cylinder."""
    flow, velocities = _velocities(seed)
    mesh = flow.basis.mesh
    straight = skfem.MeshTri1(mesh.p[:, : mesh.t.max() + 1].copy(), mesh.t)
    y, x = np.mgrid[0.02 : 0.39 : grid[0] * 1j, 0.26 : 1.16 : grid[1] * 1j]
    basis = skfem.Basis(straight, flow.basis.elem)
    rows = [basis.probes(np.array(row)) @ velocities[:steps].T for row in zip(x, y, strict=True)]
    return np.ascontiguousarray(np.concatenate(rows).T).view(np.float64)


def _spec(grid: tuple[int, int]) -> Spec:
    return Spec((Part("velocity", (*grid, 2), field=True),), 1, (0.0,), ())


def _segments(frames: Array, steps: int) -> Iterator[Segment]:
    """The actions and rewards are noise, which costs as much to learn from as any."""
    rng = np.random.default_rng(0)
    for number, start in enumerate(range(0, len(frames) - steps, steps)):
        seen, rewards = frames[start : start + steps + 1, None], rng.normal(size=(steps, 1))
        memories = np.zeros((steps + 1, 1, 0), np.float32)
        actions = rng.normal(0, 0.4, (steps, 1, 1)).astype(np.float32)
        likelihoods, versions = -3.125 * actions[..., 0] ** 2, np.full(steps, number)
        chosen = memories, actions, likelihoods, rewards, versions
        yield Segment(0, number, seen, *chosen, "truncated", seen[:-1], rewards)


def errors(frames: Array, size: int, steps: int, seed: int) -> tuple[float, float]:
    """The shares of the held-out frames' variance that the autoencoder and PCA leave."""
    scaling = Scaling(spec := _spec(GRID), 0.99)
    coder = Autoencoder(Problem(spec, scaling, str), Settings(autoencoder=size, seed=seed))
    for segment in _segments(frames[: steps + 1], 20):
        scaling.update([segment])
        coder.learn([segment], 0, 0.0)
    known, held = (
        torch.tensor(scaling.observations(f)) for f in (frames[:steps], frames[TRAINING:])
    )
    held, known = held - known.mean(0), known - known.mean(0)
    modes = torch.svd_lowrank(known, size + 40, niter=4)[2][:, :size]
    left = (held - held @ modes @ modes.T).square().sum() / held.square().sum()
    return coder.error(list(frames[TRAINING:])) or 0.0, left.item()


def cost(frames: Array, grid: tuple[int, int], algo: str, size: int) -> float:
    """CPU milliseconds for each step, to act and to learn, early in a run when fits are many."""
    case = load_case(None, {"agent.algo": algo, "agent.autoencoder": size})
    learner = Learner(_spec(grid), settings := case.agent.for_solvers(1), UserCode(case))
    untimed, timed = (0, 800) if algo == "ppo" else (208, 48)  # SAC waits for 200 steps
    for segment in _segments(frames[: untimed + timed + 1], settings.rollout_steps):
        if learner.actor.steps == untimed:
            start = time.process_time()
        actor, noise = learner.actor, np.zeros((1, 1), np.float32)
        for seen in segment.observations[:-1]:
            actor.policy.act(actor.scaling.observations(seen), noise, segment.memories[0])
        learner.learn([segment])
    return 1000 * (time.process_time() - start) / timed


def run(repeats: int) -> str:
    cases = [(70, 200), (70, TRAINING), (8, 200), (8, TRAINING)]
    found = []
    for seed in range(min(repeats, 3)):
        frames = wake(seed, GRID)
        found.append([errors(frames, size, steps, seed) for size, steps in cases])
    shares = 100 * np.array(found).transpose(1, 2, 0)
    quality = [
        [*case, *(each(seeds, ".3g") for seeds in pair)]
        for case, pair in zip(cases, shares, strict=True)
    ]
    costs = []
    for grid in GRID, FINE_GRID:
        frames = wake(0, grid, 801)
        times = [cost(frames, grid, algo, size) for algo in ("ppo", "sac") for size in (0, 70)]
        costs.append([f"{frames.shape[1]:,}", *(f"{ms:.3g}" for ms in times)])
    header = ["CPU ms a step, for so many values", "PPO", "with a code of 70", "SAC", "with it"]
    errors_header = ["Code", "Steps learned from", "Autoencoder's error, %", "PCA's error, %"]
    return f"{table(errors_header, quality)}\n\n{table(header, costs)}"
