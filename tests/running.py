"""Training on the toy solver, and reading what a run leaves."""

import csv
import subprocess
import sys
import time
from pathlib import Path

from drlcouple.training import train

TOY = str(Path(__file__).with_name("toy.py"))
CLI = [sys.executable, "-m", "drlcouple"]


def toy(*arguments):
    return [sys.executable, TOY, *map(str, arguments)]


def dotted(keys):
    return {key.replace("__", "."): value for key, value in keys.items()}


def train_on(command, out, init_from=None, case=None, resume=False, **keys):
    """Keys are the case file's, as in `agent__steps=100`."""
    settings = {"solver.command": command, "solver.count": 2} | dotted(keys)
    return train(case, out, overrides=settings, init_from=init_from, resume=resume).folder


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
