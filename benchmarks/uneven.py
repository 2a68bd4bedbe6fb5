"""Sync against async on eight cylinders whose step times differ fourfold."""

from typing import Any

from benchmarks.curves import mean_curve, steps_to
from benchmarks.figures import each, table
from benchmarks.jets import CASE, snapshots_of
from benchmarks.runs import script

STEPS, EVERY = 4000, 480


def run(repeats: int) -> str:
    keys: dict[str, Any] = {"solver.count": 8, "agent.steps": STEPS}
    slowed = {"solver.command": script("slowed.py", CASE.with_name("solver.py"))}
    rows, target = [], None
    for mode in ("sync", "async"):
        # Timing changes nothing that sync learns, so one slowed run is enough for its waiting.
        timed = range(repeats if mode == "async" else 1)
        own = keys | {"agent.mode": mode}
        runs = [
            snapshots_of(own | {"agent.seed": seed} | (slowed if seed in timed else {}), EVERY)
            for seed in range(repeats)
        ]
        steps, gains = mean_curve([snapshots for snapshots, _ in runs])
        target = target or 0.9 * gains[-1]
        figures = [runs[seed][1] for seed in timed]
        shares = [each((100 * f[key] for f in figures), ".1f") for key in ("computing", "learned")]
        seconds = each(f["seconds"] for f in figures)
        rows.append([mode, *shares, seconds, f"{steps_to(target, steps, gains):,.0f}"])
    header = ["Mode", "Computing, %", "Learned from, %", "Seconds", "Steps to the same return"]
    return table(header, rows)
