"""The most steps a second that the sockets allow: idle stand-ins, and a bare hub."""

import contextlib
import os
import subprocess
import time

import numpy as np

from benchmarks.figures import spread, table
from benchmarks.runs import script
from drlcouple.server.hub import Hub
from drlcouple.wire.address import SERVER_VARIABLE

STEPS = 30_000


def rate(count: int) -> float:
    reset = {"type": "reset", "seed": 0, "purpose": "train", "params": {}}
    controls = {"u": np.zeros(1)}
    with contextlib.ExitStack() as stack:
        hub = stack.enter_context(contextlib.closing(Hub(solvers=count)))
        env = os.environ | {SERVER_VARIABLE: str(hub.file)}
        for _ in range(count):
            solver = stack.enter_context(subprocess.Popen(script("standin.py"), env=env))
            stack.callback(solver.kill)
        greeted: list[bytes] = []
        while len(greeted) < count:
            greeted += [event.peer for event in hub.poll(1)]
        for peer in greeted:
            hub.send(peer, reset)
        steps, start = 0, time.perf_counter()
        while steps < STEPS:
            for peer, _ in hub.poll(1):
                hub.send(peer, {"type": "act"}, controls)
                steps += 1
        return steps / (time.perf_counter() - start)


def run(repeats: int) -> str:
    rows = [[count, spread(rate(count) for _ in range(repeats))] for count in (8, 64)]
    return table(["Idle solvers", "Steps a second, with no task and no policy"], rows)
