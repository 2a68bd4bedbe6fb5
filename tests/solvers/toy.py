"""Small control problems, and faults to inject into them, as a real solver process."""

import argparse
import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np

import drlcouple
from drlcouple import Box, Choice


class Drift:
    """Hold x at zero, which takes u = 3.5. It is read as a pressure beside a constant one."""

    controls = {"u": Box(2, 6, shape=(1,))}  # noqa: RUF012

    def __init__(self, rng):
        self.x, self.u = rng.uniform(-1, 1), 3.5

    def advance(self, controls):
        self.u = controls["u"][0]
        assert 2 <= self.u <= 6
        self.x = 0.9 * self.x + 0.2 * (self.u - 3.5)

    def signals(self):
        return {"p": [1e5 + self.x, 1e5], "reward": -(self.x**2)}


class Flaky(Drift):
    """One step in a hundred blows up, whatever the control."""

    def __init__(self, rng):
        super().__init__(rng)
        self.rng = rng

    def advance(self, controls):
        super().advance(controls)
        if self.rng.random() < 0.01:
            self.x = np.nan


class Counter:
    """Observes the step number, and pays 1 a step."""

    controls = {"u": Choice(2)}  # noqa: RUF012

    def __init__(self, rng):
        self.step = 0

    def advance(self, controls):
        self.step += 1

    def signals(self):
        return {"step": self.step, "reward": 1.0}


class Cliff:
    """Every reward is negative. Pushing harder pays better, until the solver blows up."""

    controls = {"u": Box(-1, 1)}  # noqa: RUF012

    def __init__(self, rng):
        self.rng, self.u = rng, 0.0

    def advance(self, controls):
        self.u = float(controls["u"])

    def signals(self):
        return {"x": np.nan if self.u > 0.6 else self.rng.normal(), "reward": self.u / 10 - 5}


class Recall:
    """A cue shows at the start only, and is asked for three steps later."""

    controls = {"u": Choice(2)}  # noqa: RUF012

    def __init__(self, rng):
        self.cue, self.step, self.reward = rng.integers(2), 0, 0.0

    def advance(self, controls):
        self.step += 1
        self.reward = float(self.step == 4 and controls["u"] == self.cue)

    def signals(self):
        return {"x": [(2 * self.cue - 1) * (self.step == 0), self.step], "reward": self.reward}


class Flock:
    """Each agent must answer its own observation. Solvers have different numbers of them."""

    agents = 3 + 2 * (Path.cwd().name == "1")
    controls = {"u": Box(-1, 1, shape=(agents,))}  # noqa: RUF012

    def __init__(self, rng):
        self.rng, self.reward = rng, np.zeros(self.agents)
        self.x = rng.choice([-0.5, 0.5], self.agents)

    def advance(self, controls):
        self.reward = -np.abs(controls["u"] - self.x)
        self.x = self.rng.choice([-0.5, 0.5], self.agents)

    def signals(self):
        return {"x": self.x, "reward": self.reward, "team": self.reward.mean()}


class Picture(Drift):
    """Drift, seen as a noisy field with two channels of very different size."""

    def __init__(self, rng):
        super().__init__(rng)
        self.rng = rng

    def signals(self):
        field = (self.x + 0.1 * self.rng.normal(size=(10, 4, 2))) * [1e-3, 1e4]
        return {"field": field, "reward": -(self.x**2)}


def inject(fault, signals):
    """Returns the flags for `exchange`, unless the fault is the end of the process."""
    match fault:
        case "terminated" | "truncated" | "diverged":
            return {fault: True}
        case "nan" | "huge":
            signals["extra"] = np.nan if fault == "nan" else 1e9
        case "reshape":
            signals["extra"] = [1.0, 2.0]
        case "raise":
            raise RuntimeError("the pressure solver failed")
        case "goodbye":
            sys.exit(0)
        case "exit":
            print("floating point exception in the pressure solver")
            os._exit(3)
        case "exit 0":
            os._exit(0)
        case "hang":
            time.sleep(600)
        case _:
            os.kill(os.getpid(), signal.Signals[fault])
    return {}


def old_seed(seed):
    """Version 0.1 interleaved the seeds of training, validation and test, which now have ranges."""
    purpose, drawn = divmod(seed, 2**31 // 3)
    return 3 * drawn + purpose


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("problem")
    parser.add_argument("--fault")
    parser.add_argument("--at", type=int, default=3, help="the step of the fault")
    parser.add_argument("--once", type=Path, help="a marker file: only one episode has the fault")
    parser.add_argument("--slot", help="only the solver in this slot has the fault")
    parser.add_argument("--delay", type=float, default=0.0)
    parser.add_argument("--interval", type=float)
    parser.add_argument("--no-reset", action="store_true")
    parser.add_argument("--log", type=Path)
    parser.add_argument("--old-seeds", action="store_true", help="play version 0.1's episodes")
    options = parser.parse_args()
    kind = globals()[options.problem]
    faulty = options.fault and options.slot in (None, Path.cwd().name)
    with drlcouple.connect(kind.controls, interval=options.interval) as link:
        for episode in link:
            if options.log:
                with options.log.open("a") as log:
                    print(json.dumps([episode.purpose, episode.seed, episode.params]), file=log)
            seed = old_seed(episode.seed) if options.old_seeds else episode.seed
            problem, step = kind(np.random.default_rng(seed)), 0
            while True:
                signals, flags = problem.signals(), {}
                if options.fault:
                    signals["extra"] = 1.0
                if faulty and step == options.at and not (options.once and options.once.exists()):
                    if options.once:
                        options.once.touch()
                    flags = inject(options.fault, signals)
                if not (controls := episode.exchange(signals, **flags)):
                    break
                time.sleep(options.delay * random.random())
                problem.advance(controls)
                step += 1
            if options.no_reset:
                break


if __name__ == "__main__":
    main()
