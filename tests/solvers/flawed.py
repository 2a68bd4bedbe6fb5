"""Two heaters on a plate, as a real solver process that can be given flaws and oddities."""

import os
import sys
import time

import numpy as np

import drlcouple
from drlcouple import Box, Choice

FLAWS = set(sys.argv[1:])


def signals(x, step, heat, fan):
    plate = x + 0.1 * fan
    sent = {"p": 1e5 + plate, "reward": -(plate**2).sum(), "timer": time.monotonic()}
    if "dead" in FLAWS:
        sent["p"] = np.insert(sent["p"], 1, 1e5 * (1 + 2e-16 * (step % 2)))
    if "planar" in FLAWS:
        sent["p"] = np.stack([x + fan, -x, 0 * x], axis=1)
    if "force" in FLAWS:
        sent["p"] = np.append(plate, 0)
    if "walls" in FLAWS:
        sent["p"] = np.pad(plate.reshape(2, 1, 1), [(1, 1), (1, 1), (0, 0)])
    if "frozen" in FLAWS:
        sent["p"], sent["plate"] = np.ones(2), plate
    if "constant" in FLAWS:
        sent["reward"] = 1.0
    if "sparse" in FLAWS:
        sent["reward"] = float(plate.sum() > 1.5)
    if "blind" in FLAWS:
        sent["reward"] = -(x**2).sum()
    if "nan" in FLAWS and heat[0] == 1:
        sent["reward"] = np.nan
    if "cost" in FLAWS:
        sent["reward"] -= heat @ heat
    return sent


def play(episode, memory):
    rng = np.random.default_rng(memory["episodes"] if "unseeded" in FLAWS else episode.seed)
    x, heat, fan, step = rng.uniform(0.1, 0.3, 2), np.zeros(2), 0, 0
    if "chaotic" in FLAWS:
        x += 1e-13 * np.random.default_rng(memory["episodes"]).random(2)
    if "picky" in FLAWS and episode.seed != memory.setdefault("seed", episode.seed):
        x = x * np.nan
    pipe = memory["pipe"] if "stale" in FLAWS else [np.zeros(2)] * 5
    while True:
        fallen = "falls" in FLAWS and abs(x).max() > 0.8
        if not (controls := episode.exchange(signals(x, step, heat, fan), terminated=fallen)):
            return
        heat, fan, step = controls["heat"], controls["fan"] * ("stuck" not in FLAWS), step + 1
        applied = heat * [1, "unwired" not in FLAWS]
        if "phased" in FLAWS:  # an amplitude, and a phase that is the same at 0 and at both bounds
            applied = heat[0] * np.array([1, np.cos(2 * np.pi * heat[1])])
        if "switched" in FLAWS:
            applied = applied * (fan == 2)
        if FLAWS & {"delayed", "stale"}:
            pipe.append(applied)
            applied = pipe.pop(0)
        x = 4 * (x % 1) * (1 - x % 1) if "chaotic" in FLAWS else 0.9 * x
        x = x + 0.2 * applied
        if "explodes" in FLAWS and x.min() > 1.6:
            x = x * np.nan
        if "crashes" in FLAWS and x.max() < -1.5:
            print("the pressure solver gave up")
            os._exit(3)
        if "hangs" in FLAWS and x.min() > 1.6:
            time.sleep(600)
        if "unstable" in FLAWS and step >= 7:
            x = x * 1e15


def main():
    memory = {"pipe": [np.zeros(2)] * 5, "episodes": 0}
    controls = {"heat": Box(-1, 1, shape=(2,)), "fan": Choice(3)}
    with drlcouple.connect(controls, interval=0.5) as link:
        for episode in link:
            if memory["episodes"] == (1 if "once" in FLAWS else 4 if "tires" in FLAWS else None):
                link.close(reason="the mesh moves")
                break
            memory["episodes"] += 1
            episode.params.get("p")  # a test gives a parameter the name of a signal
            play(episode, memory)


if __name__ == "__main__":
    main()
