"""A solver with signals of every kind, which writes down what it sent and what it was sent."""

import argparse
import json
from pathlib import Path

import numpy as np

import drlcouple
from drlcouple import Box, Choice


def declared(kind, agents):
    return {
        "box": {"jet": Box([-1, 0], [1, 0.5]), "heat": Box(293, 295)},
        "mixed": {"valve": Choice(3), "jet": Box(-1, 1, shape=(2, 2)), "gates": Choice(2, 2)},
        "agents": {"jet": Box([-1, 0], [1, 2], shape=(agents, 2)), "gate": Choice(2, agents)},
        "unequal": {"jet": Box(-1, 1 + np.arange(agents))},
    }[kind]


def signals(rng, agents, push):
    return {
        "p": 1e5 + 0.01 * (rng.normal(size=6) + push),  # single precision would lose it all
        "T [K]": np.float32(300 + 0.01 * rng.normal()),
        "count": rng.integers(5, size=2),
        "field": rng.normal(size=(10, 4, 3)) * [1e-3, 1, 1e4],
        "cells": rng.normal(size=(agents + 2, 3)),  # with a ghost at each end
        "u": rng.normal(size=(2, agents)),
        "x": rng.normal(size=agents),
        "reward": -abs(push),
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("kind")
    parser.add_argument("--agents", type=int, default=3)
    parser.add_argument("--log", type=Path, help="a line of JSON for each episode")
    options = parser.parse_args()
    with drlcouple.connect(declared(options.kind, options.agents), interval=0.25) as link:
        for episode in link:
            rng, push, steps = np.random.default_rng(episode.seed), 0.0, []
            while controls := episode.exchange(sent := signals(rng, options.agents, push)):
                push = float(controls["jet"].mean())
                steps.append([sent, controls])
            if options.log:
                with options.log.open("a") as log:
                    print(json.dumps(steps, default=lambda array: array.tolist()), file=log)


if __name__ == "__main__":
    main()
