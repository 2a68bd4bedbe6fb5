"""A stand-in for a solver: it sleeps where a solver would compute."""

import argparse
import math
import threading
import time

import numpy as np
from numpy.typing import NDArray

import drlcouple

_FRAMES = 16


class StandIn:
    """Shows made-up signals, and pays for a control that is half of the first of them."""

    def __init__(self, shape: list[int], seconds: float, spread: str, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._frames = list(self._rng.uniform(-1, 1, (_FRAMES, *shape)).astype(np.float32))
        self._wanted = [float(frame.flat[0]) / 2 for frame in self._frames]
        self._seconds, self._spread, self._step = seconds, spread, 0

    @property
    def signal(self) -> NDArray[np.float32]:
        frame: NDArray[np.float32] = self._frames[self._step % _FRAMES]
        return frame

    def advance(self, control: float) -> float:
        """Returns the reward."""
        if self._seconds and self._spread == "lognormal":  # σ = 0.5
            time.sleep(self._seconds * self._rng.lognormal() ** 0.5 / math.exp(0.125))
        elif self._seconds:
            time.sleep(self._seconds * self._rng.uniform(0.8, 1.2))
        self._step += 1
        return -((control - self._wanted[(self._step - 1) % _FRAMES]) ** 2)


def serve(options: argparse.Namespace) -> None:
    agents = options.shape[0] if options.per_agent else 1
    with drlcouple.connect({"u": drlcouple.Box(-1, 1, shape=(agents,))}) as link:
        solver = None
        for episode in link:
            solver = solver or StandIn(options.shape, options.seconds, options.spread, episode.seed)
            reward = 0.0
            while controls := episode.exchange({"p": solver.signal, "reward": reward}):
                reward = solver.advance(controls["u"].item(0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs="+", default=[151])
    parser.add_argument("--seconds", type=float, default=0.0, help="the mean time of a step")
    parser.add_argument("--spread", choices=["uniform", "lognormal"], default="uniform")
    parser.add_argument("--per-agent", action="store_true", help="a control for each row")
    parser.add_argument("--copies", type=int, default=1, help="solvers in this process")
    options = parser.parse_args()
    for _ in range(options.copies - 1):
        threading.Thread(target=serve, args=[options]).start()
    serve(options)


if __name__ == "__main__":
    main()
