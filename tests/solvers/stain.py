"""A solver whose only clue to the right control is a stain in a field of 8,000 values."""

import numpy as np

import drlcouple

X, Y = np.meshgrid(np.linspace(-1, 1, 100), np.linspace(-1, 1, 40))


def field(rng, place):
    """The stain lies at x = `place`, under waves that vary more than it does, and noise."""
    stain = np.exp(-((X - place) ** 2 + Y**2) / 0.05)
    waves = [0.3 * np.sin(k * X + 2 * Y + rng.uniform(0, 7)) for k in (3, 7)]
    values = np.stack([stain + waves[0], waves[1]], -1) + 0.05 * rng.normal(size=(40, 100, 2))
    return values * [1e-2, 1e3] + [1e5, 0]


if __name__ == "__main__":
    with drlcouple.connect({"u": drlcouple.Box(-1, 1)}) as link:
        for episode in link:
            rng, reward = np.random.default_rng(episode.seed), 0.0
            while True:
                place = rng.uniform(-0.8, 0.8)
                if not (controls := episode.exchange({"v": field(rng, place), "reward": reward})):
                    break
                reward = -((controls["u"] - place) ** 2)
