"""`make case` on the cylinder, as a user runs it."""

import re
import subprocess
import time

from benchmarks.figures import DOCS, spread, table
from benchmarks.runs import scratch, summary


def make_case(seed: int, arguments: str = "") -> list[float]:
    """Drag reduction, mean lift, seconds of training, and seconds in all."""
    with scratch() as run:
        start = time.perf_counter()
        command = ["make", "case", f"SEED={seed}", f"RUN={run}", f"ARGS={arguments}"]
        output = subprocess.check_output(command, cwd=DOCS.parent, text=True)
        verdict = re.findall(r"(?:Drag reduction|Mean lift): ([-+.\d]+)", output)
        return [*map(float, verdict), summary(run)["seconds"], time.perf_counter() - start]


def run(repeats: int) -> str:
    names = ["Drag reduction, %", "Mean lift", "Training, s", "With start and judging, s"]
    columns = zip(*map(make_case, range(repeats)), strict=True)
    rows = [
        [name, *(f"{value:{form}}" for value in values), spread(values, form)]
        for name, values, form in zip(names, columns, (".2f", "+.3f", ".0f", ".0f"), strict=True)
    ]
    return table(["Seed", *map(str, range(repeats)), "Median and range"], rows)
