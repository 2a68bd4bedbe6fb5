"""Stable-Baselines3, set up as its documentation advises."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

NAME = "Stable-Baselines3"


@contextlib.contextmanager
def peer_ppo(
    make: Callable[[int], gymnasium.Env[Any, Any]], count: int, **settings: Any
) -> Iterator[PPO]:
    """PPO on `count` processes. One thread is its fastest on small networks, as it is ours."""
    torch.set_num_threads(1)
    workers = SubprocVecEnv([functools.partial(make, index) for index in range(count)], "fork")
    with contextlib.closing(VecNormalize(workers, gamma=settings.get("gamma", 0.99))) as envs:
        yield PPO("MlpPolicy", envs, device="cpu", **settings)
