"""The Kuramoto–Sivashinsky equation as a solver. Each episode starts in developed chaos."""

import numpy as np
from equation import ACTUATORS, POINTS, advance

import drlcouple

INTERVAL, SPIN_UP = 1.0, 100.0


def main() -> None:
    amplitudes = drlcouple.Box(-0.5, 0.5, shape=(ACTUATORS,))
    with drlcouple.connect(controls={"amplitudes": amplitudes}, interval=INTERVAL) as link:
        for episode in link:
            noise = np.random.default_rng(episode.seed).standard_normal(POINTS)
            # The mean of u is conserved, and would carry the whole pattern along.
            u = advance(noise - noise.mean(), SPIN_UP)
            while controls := episode.exchange({"u": u}):
                u = advance(u, INTERVAL, controls["amplitudes"])


if __name__ == "__main__":
    main()
