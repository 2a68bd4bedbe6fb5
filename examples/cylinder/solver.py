"""The built-in solver of the jets case."""

import argparse
from pathlib import Path

import numpy as np
from geometry import INTERVAL, MAX_RATE
from shedding import developed

import drlcouple

MESHES = Path(__file__).parent / "meshes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--mesh", choices=[p.stem for p in MESHES.glob("*.npz")], default="training"
    )
    parser.add_argument("--reynolds", type=float, default=100.0)
    options = parser.parse_args()
    if not 0 < options.reynolds < np.inf:
        parser.error("--reynolds must be a positive number")
    flow, starts = developed(MESHES / f"{options.mesh}.npz", options.reynolds)

    jet = drlcouple.Box(-MAX_RATE, MAX_RATE, shape=(1,), neutral=0)
    with drlcouple.connect(controls={"jet": jet}, interval=INTERVAL) as link:
        for episode in link:
            state = starts[episode.seed % len(starts)]
            signals = {"p": flow.probes @ state.pressure}
            while controls := episode.exchange(signals):
                state, forces = flow.advance(state, float(controls["jet"][0]))
                force = forces.mean()
                signals = {
                    "p": flow.probes @ state.pressure,
                    "drag": force.real,
                    "lift": force.imag,
                }
            if "output" in episode.params:
                flow.save_wake(state, Path(episode.params["output"]) / "wake.npz")


if __name__ == "__main__":
    main()
