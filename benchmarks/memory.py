"""The server's resident memory through a million steps."""

import contextlib
import time

import psutil

from benchmarks.figures import table
from benchmarks.runs import summary
from benchmarks.scaling import serving


def run(repeats: int) -> str:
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
