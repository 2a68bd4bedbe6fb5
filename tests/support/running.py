"""Training on the tests' solvers, and reading what a run leaves."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from drlcouple.evaluation.evaluate import evaluate
from drlcouple.training.train import train

SOLVERS = Path(__file__).parents[1] / "solvers"
CLI = [sys.executable, "-m", "drlcouple"]
SMALL = {"task__episode_steps": 5, "agent__steps": 40, "agent__rollout_steps": 10}


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


def solver(name, *arguments):
    """The command for one of the tests' solvers."""
    return [sys.executable, str(SOLVERS / f"{name}.py"), *map(str, arguments)]


def toy(*arguments):
    return solver("toy", *arguments)


def served_by(file, env=os.environ):
    """The variables under which a solver finds that connection file."""
    return {**env, "DRLCOUPLE_SERVER": str(file)}


def write_case(folder, command, text=""):
    """`text` begins inside [solver]."""
    (folder / "case.toml").write_text(f"[solver]\ncommand = {json.dumps(command)}\n{text}")
    return folder


def dotted(keys):
    return {key.replace("__", "."): value for key, value in keys.items()}


def train_on(command, out, init_from=None, case=None, resume=False, **keys):
    """Keys are the case file's, as in `agent__steps=100`."""
    settings = {"solver.command": command, "solver.count": 2} | dotted(keys)
    return train(case, out, overrides=settings, init_from=init_from, resume=resume).folder


def cost_left(run, episodes=8, **options):
    """The last policy's share of the baseline's cost, on test episodes."""
    result = evaluate(run, episodes=episodes, last=True, **options)
    return result["return"] / result["baseline_return"]


def rows(run, table="episodes"):
    with (run / f"{table}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def cli(*arguments, **options):
    return subprocess.run([*CLI, *map(str, arguments)], capture_output=True, text=True, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
