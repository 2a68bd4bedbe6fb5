"""Weak scaling on sleeping stand-ins, OpenFOAM on one rank and two, and the server's memory."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks.figures import table
from benchmarks.runs import example, scratch, script, summary, trained

STEP_SECONDS = 0.3
PROBES, FIELD = [151], [64, 6, 6, 6, 3]  # the field is 166 KB
_COPIES = 128  # stand-ins in a process


@contextlib.contextmanager
def serving(
    count: int, solver: Sequence[object], *options: object
) -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
    with scratch() as run, contextlib.ExitStack() as stack:

        def start(command: Sequence[object]) -> subprocess.Popen[bytes]:
            env = os.environ | {"DRLCOUPLE_SERVER": str(run / "connection"), "OMP_NUM_THREADS": "1"}
            process = subprocess.Popen(list(map(str, command)), env=env, stdout=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        serve = [sys.executable, "-m", "drlcouple", "serve", "--out", run, "--solvers", count]
        server = start(
            [*serve, "--set=task.episode_steps=80", "--set=agent.validate_every=0", *options]
        )
        while not (run / "connection").exists() and server.poll() is None:
            time.sleep(0.05)
        for first in range(0, count, _COPIES):
            start(script("standin.py", *solver, "--copies", min(_COPIES, count - first)))
        yield server, run


def weak(count: int, shape: list[int], mode: str, steps_each: int) -> str:
    """Steps a second, the share of time that solvers compute, and of steps learned from."""
    solver = ["--seconds", STEP_SECONDS, "--shape", *shape]
    with serving(count, solver, "--mode", mode, "--steps", count * steps_each) as (server, run):
        if server.wait():
            raise RuntimeError("the server failed")
        figures = summary(run)
    rate = figures["steps"] / figures["seconds"]
    return f"{rate:,.1f}; {figures['computing']:.1%}; {figures['learned']:.1%}"


def memory() -> str:
    """Resident memory through a million steps."""
    samples: dict[int, int] = {}
    options = ["--steps=1e6", "--set=agent.epochs=1", "--set=agent.rollout_steps=2000"]
    with serving(32, [], *options) as (server, run):
        while server.poll() is None:
            with contextlib.suppress(FileNotFoundError, psutil.Error):
                steps, size = summary(run)["steps"], psutil.Process(server.pid).memory_info().rss
                samples.setdefault(steps // 200_000, size)
            time.sleep(1)
    marks = sorted(samples.keys() - {5})
    header = ["Steps", *(f"from {200_000 * mark:,}" for mark in marks)]
    return table(header, [["Server's memory, MB", *(samples[mark] >> 20 for mark in marks)]])


def ranks() -> str:
    rows = []
    for count, each in ((1, 1), (1, 2), (2, 1)):
        keys = {"solver.count": count, "solver.ranks": each, "agent.validate_every": 0}
        with trained(example("cylinder-openfoam"), keys | {"agent.steps": 320 * count}) as run:
            figures = summary(run)
        rows.append([count, each, f"{figures['steps'] / figures['seconds']:.0f}"])
    return table(["OpenFOAM solvers", "Ranks each", "Steps a second"], rows)


def curve() -> str:
    sizes = [(n, PROBES) for n in (1, 16, 256, 1024)] + [(n, FIELD) for n in (1, 8, 64)]
    rows = [
        [count, "151 probes" if shape is PROBES else "166 KB"]
        + [weak(count, shape, mode, 80 if count == 1024 else 32) for mode in ("sync", "async")]
        for count, shape in sizes
    ]
    return table(["Stand-ins", "Signals", "Sync", "Async"], rows)


def run(repeats: int) -> str:
    """Each figure is one run."""
    return "\n\n".join([curve(), ranks(), memory()])
