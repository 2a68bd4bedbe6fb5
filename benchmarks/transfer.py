"""The cylinder at Re = 150: from scratch, and from a policy for Re = 100."""

from typing import Any

from benchmarks.curves import mean_curve, steps_to
from benchmarks.figures import table
from benchmarks.jets import CASE, snapshots_of
from benchmarks.learning import PAPER_STEPS
from benchmarks.runs import trained

REYNOLDS, STEPS, EVERY = 150.0, 6400, 800


def run(repeats: int) -> str:
    command = f"{{python}} -B {{case}}/solver.py --reynolds {REYNOLDS}"
    scratch, tuned = [], []
    for seed in range(repeats):
        keys: dict[str, Any] = {"agent.seed": seed, "agent.steps": STEPS}
        faster = keys | {"solver.command": command}
        scratch.append(snapshots_of(faster, EVERY)[0])
        with trained(CASE, keys | {"agent.validate_every": 0}) as slower:
            half = faster | {"agent.steps": STEPS // 2}
            tuned.append(snapshots_of(half, EVERY // 2, init_from=slower)[0])
    curves = {"scratch": mean_curve(scratch, REYNOLDS), "Re = 100": mean_curve(tuned, REYNOLDS)}
    target = 0.9 * curves["scratch"][1][-1]
    rows = []
    for name, (steps, gains) in curves.items():
        episodes = steps / PAPER_STEPS
        end = f"{gains[-1]:.1f} after {episodes[-1]:.0f} episodes"
        rows.append([name, f"{gains[0]:.1f}", end, f"{steps_to(target, episodes, gains):.0f}"])
    header = ["Start from", "Gain at first", "Gain at the end", "Episodes to 90% of scratch's gain"]
    return table(header, rows)
