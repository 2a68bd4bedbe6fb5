"""Weak scaling on sleeping stand-ins."""

import contextlib
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.figures import table
from benchmarks.runs import COMMAND, scratch, script, summary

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

        serve = [*COMMAND, "serve", "--out", run, "--solvers", count]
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


def run(repeats: int) -> str:
    """Each figure is one run."""
    sizes = [(n, PROBES) for n in (1, 16, 256, 1024)] + [(n, FIELD) for n in (1, 8, 64)]
    rows = [
        [count, "151 probes" if shape is PROBES else "166 KB"]
        + [weak(count, shape, mode, 200 if count == 1024 else 32) for mode in ("sync", "async")]
        for count, shape in sizes
    ]
    return table(["Stand-ins", "Signals", "Sync", "Async"], rows)
