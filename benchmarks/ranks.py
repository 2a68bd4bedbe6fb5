"""OpenFOAM on one rank and on two."""

from benchmarks.figures import table
from benchmarks.runs import example, step_milliseconds


def run(repeats: int) -> str:
    rows = []
    for count, each in ((1, 1), (1, 2), (2, 1)):
        keys = {"solver.count": count, "solver.ranks": each, "agent.validate_every": 0}
        own = {
            "solver.command": "pimpleFoam" + " -parallel" * (each > 1),
            "agent.steps": 320 * count,
        }
        milliseconds = step_milliseconds(example("cylinder-openfoam"), keys | own)
        rows.append([count, each, f"{1000 / milliseconds:.0f}"])
    return table(["OpenFOAM solvers", "Ranks each", "Steps a second"], rows)
