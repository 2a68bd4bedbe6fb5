"""How long the commands take to begin."""

import subprocess
import sys
import time
from collections.abc import Callable

from benchmarks.figures import spread, table
from benchmarks.runs import COMMAND, example, scratch


def seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def to_first_step() -> float:
    """The first checkpoint is written as the first control goes out."""
    with scratch() as run:
        start = time.perf_counter()
        command = [*COMMAND, "train", str(example("cylinder")), "--out", str(run)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as p:
            while not (run / "last.safetensors").exists():
                if p.poll() is not None:
                    raise RuntimeError("the cylinder failed to start")
                time.sleep(0.01)
            taken = time.perf_counter() - start
            p.terminate()
    return taken


def run(repeats: int) -> str:
    measures: dict[str, Callable[[], float]] = {
        "`drlcouple --help`": lambda: seconds(*COMMAND, "--help"),
        "`import drlcouple`": lambda: seconds(sys.executable, "-c", "import drlcouple"),
        "`train` on the cylinder, to its first step": to_first_step,
    }
    rows = [[name, spread((f() for _ in range(repeats)), ".2f")] for name, f in measures.items()]
    return table(["With Python's own start", "Seconds"], rows)
