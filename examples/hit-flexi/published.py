"""Make a run folder whose policy is the published one, to evaluate like any other."""

import argparse
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from drlcouple import train
from drlcouple.agent import Arrays


def policy_weights(file: Path) -> Arrays:
    """The file holds `kernel0` … as (z, y, x, in, out), and `bias0` …, for `Published`."""
    # The agent's own last layer passes the network's output on unchanged.
    weights = {"layers.0.weight": np.ones((1, 1)), "layers.0.bias": np.zeros(1)}
    with np.load(file) as data:
        for n in range(len(data.files) // 2):
            layer = f"encoder.module.layers.{2 * n}"  # activations lie between
            weights[f"{layer}.weight"] = data[f"kernel{n}"].transpose(4, 3, 0, 1, 2)
            weights[f"{layer}.bias"] = data[f"bias{n}"]
    return {
        f"weights/policy.network.{name}": np.ascontiguousarray(array, np.float32)
        for name, array in weights.items()
    }


def replace_weights(run: Path, weights: Arrays) -> None:
    file = run / "last.safetensors"
    with safetensors.safe_open(file, "np") as checkpoint:
        metadata = checkpoint.metadata()
    del metadata["checksums"]  # they are of the old weights
    safetensors.numpy.save_file(safetensors.numpy.load_file(file) | weights, file, metadata)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="a folder with published_policy.npz too")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    file = options.reference / "published_policy.npz"
    if not file.is_file():
        parser.error(f"there is no {file}")
    weights = policy_weights(file)
    settings = {
        "solver.dir": str(options.reference.absolute()),
        "solver.env.HIT_PRESSURE": 1,
        "solver.count": 1,
        "agent.network": "network.py:Published",
        "agent.validate_every": 0,
        # A single step lets the solver declare what the policy must fit.
        "agent.steps": 1,
        "agent.rollout_steps": 1,
    }
    run = train(Path(__file__).absolute().parent, options.out, overrides=settings)
    replace_weights(run, weights)


if __name__ == "__main__":
    main()
