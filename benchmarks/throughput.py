"""Steps a second on stand-in solvers, at equal network, rollout, batch size and epochs."""

import contextlib
import time
from typing import Any, NamedTuple
from unittest import mock

import gymnasium
import numpy as np
import stable_baselines3

from benchmarks.figures import ratio, spread, table
from benchmarks.peer import NAME, peer_ppo
from benchmarks.runs import script, summary, trained
from benchmarks.standin import StandIn
from drlcouple_agents.ppo import PPO

PROBES, EPISODE, HIDDEN = 151, 80, [128, 128]
ROLLOUT, BATCH, EPOCHS = 1024, 256, 10


class Load(NamedTuple):
    name: str
    solvers: int
    steps: int
    learning: bool = True
    seconds: float = 0.0
    mode: str = "sync"


LOADS = [
    Load("8 idle solvers, collection alone", 8, 16 * ROLLOUT, learning=False),
    Load("64 idle solvers, collection alone", 64, 24 * ROLLOUT, learning=False),
    Load("8 idle solvers, with updates", 8, 12 * ROLLOUT),
    Load("64 idle solvers, with updates", 64, 16 * ROLLOUT),
    Load("32 sleeping solvers, with updates, async", 32, 4 * ROLLOUT, seconds=0.02, mode="async"),
]


class StandInEnv(gymnasium.Env[Any, Any]):
    observation_space = gymnasium.spaces.Box(-1, 1, (PROBES,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, seconds: float, seed: int) -> None:
        self._solver, self._steps = StandIn([PROBES], seconds, "lognormal", seed), 0

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        return self._solver.signal, {}

    def step(self, action: np.ndarray[Any, Any]) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = self._solver.advance(action.item())
        self._steps += 1
        return self._solver.signal, reward, False, self._steps == EPISODE, {}


def peer_rate(load: Load, seed: int) -> float:
    with contextlib.ExitStack() as stack:
        if not load.learning:
            stack.enter_context(mock.patch.object(stable_baselines3.PPO, "train"))
        model = stack.enter_context(
            peer_ppo(
                lambda index: StandInEnv(load.seconds, 1000 * seed + index),
                load.solvers,
                n_steps=ROLLOUT // load.solvers,
                batch_size=BATCH,
                n_epochs=EPOCHS,
                policy_kwargs={"net_arch": HIDDEN},
                seed=seed,
            )
        )
        start = time.perf_counter()
        model.learn(load.steps)
        return load.steps / (time.perf_counter() - start)


def own_rate(load: Load, seed: int) -> float:
    keys = {
        "solver.command": script("standin.py", "--seconds", load.seconds, "--spread", "lognormal"),
        "solver.count": load.solvers,
        "task.episode_steps": EPISODE,
        "agent": {
            "steps": load.steps,
            "mode": load.mode,
            "rollout_steps": ROLLOUT,
            "batch_size": BATCH,
            "epochs": EPOCHS,
            "max_kl": 1e9,  # no epoch is cut short
            "hidden": HIDDEN,
            "validate_every": 0,
            "seed": seed,
        },
    }
    with contextlib.ExitStack() as stack:
        if not load.learning:
            stack.enter_context(mock.patch.object(PPO, "learn", lambda *_: {}))
        figures = summary(stack.enter_context(trained(None, keys)))
    return float(figures["steps"] / figures["seconds"])


def run(repeats: int) -> str:
    rows = []
    for load in LOADS:
        pairs = [(own_rate(load, seed), peer_rate(load, seed)) for seed in range(repeats)]
        own, peer = zip(*pairs, strict=True)
        rows.append([load.name, spread(own), spread(peer), ratio(own, peer)])
    return table(["Steps a second", "drlcouple", NAME, "Ratio"], rows)
