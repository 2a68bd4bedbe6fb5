"""A solver whose seed says what an episode pays, and how and when a control above 0.5 ends it."""

import os
import sys
from typing import NamedTuple

import numpy as np

import drlcouple

WAYS = ["nan", "huge", "diverged", "truncated", "next"] * 3 + ["raise", "exit 0", "goodbye"]


class Script(NamedTuple):
    rewards: np.ndarray
    way: str
    at: int


def script(seed, length=0):
    rng = np.random.default_rng(seed)
    steps = length or int(rng.integers(2, 12))
    rewards = (rng.choice([-5, -1, 0, 1, 5]) + rng.normal(size=steps)) * 10 ** rng.uniform(-3, 3)
    return Script(rewards, rng.choice(WAYS), int(rng.integers(1, steps)))


def play(episode, rewards, way, at):
    controls = episode.exchange({"x": 1.0, "reward": 0.0})
    for step, reward in enumerate(rewards, 1):
        way_now = way if step == at and controls["u"] > 0.5 else ""
        match way_now:
            case "next":
                return
            case "raise":
                raise RuntimeError("it broke")
            case "exit 0":
                os._exit(0)
            case "goodbye":
                sys.exit(0)
        signals = {"x": {"nan": np.nan, "huge": 1e12}.get(way_now, 1.0), "reward": reward}
        over = way_now == "truncated" or step == len(rewards)
        controls = episode.exchange(signals, truncated=over, diverged=way_now == "diverged")
        if not controls:
            return


if __name__ == "__main__":
    with drlcouple.connect({"u": drlcouple.Box(-1, 1)}) as link:
        for episode in link:
            play(episode, *script(episode.seed, int(sys.argv[1])))
