"""Train both ways at each Reynolds number, then print the README's tables and draw its picture.

Runs that are already in the folder are kept, so the study can be stopped and started again.
"""

import argparse
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from geometry import LATTICE, Position, start, upper
from judge import ENOUGH, HERE, Drags, drags, draw_map, tried
from matplotlib.figure import Figure

import drlcouple

SPACINGS = {10: LATTICE, 40: LATTICE, 100: 2 * LATTICE}  # of the grid at each Reynolds number
SOURCE = 10  # the Reynolds number that transfers start from
WAYS = {"PPO": "case.toml", "A3C": "moves.toml"}


class Outcome(NamedTuple):
    position: Position
    share: float  # of the grid's best reduction
    solves: int
    solves_needed: int | None  # until the share was first enough
    policy_share: float  # the mean, where the last validation's episodes left the cylinder


def outcome(run: Path, best: float, moves: bool) -> Outcome:
    """Solves are counted as if the cache were empty, and a mirror image costs none."""
    trials, needed = tried(run), None
    solved: set[Position | None] = {None}  # the square alone
    for trial in trials:
        solved |= {upper(trial.position), upper(start(trial.seed)) if moves else None}
        if needed is None and trial.reduction >= ENOUGH * best:
            needed = len(solved)
    ends = {trial.seed: trial for trial in trials if trial.purpose == "validate"}.values()
    found = drlcouple.best_design(run)
    return Outcome(
        tuple(found["design"]["position"]),
        found["value"] / best,
        len(solved),
        needed,
        float(np.mean([end.reduction for end in ends])) / best,
    )


def train(folder: Path, way: str, reynolds: int, seed: int, transfer: bool = False) -> Path:
    run = folder / f"{way}-re{reynolds}-{'transfer' if transfer else 'scratch'}-{seed}"
    source = train(folder, way, SOURCE, seed) if transfer else None
    options: dict[str, Any] = {"init_from": source, "overrides": {"task.params.reynolds": reynolds}}
    return drlcouple.train(HERE / WAYS[way], run, seed=seed, solvers=2, resume=True, **options)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def percents(shares: Iterable[float]) -> str:
    return ", ".join(str(round(100 * share)) for share in shares)


def print_grids(grids: dict[int, Drags]) -> None:
    heading("Re", "Cd₀", "Best position", "Cd₀ − Cd", "On the finer mesh", "Good positions")
    for reynolds, grid in grids.items():
        fine, best = drags(reynolds, "--refinement", 2, "--at", *grid.best), grid.reductions.max()
        row(
            reynolds,
            f"{grid.alone:.4f}",
            "({:g}, {:g})".format(*grid.best),
            f"{best:.4f} ({best / grid.alone:.1%})",
            f"{fine.reductions[0]:.4f} of {fine.alone:.4f}",
            f"{(grid.reductions >= ENOUGH * best).sum()} of {len(grid.positions)}",
        )


def print_runs(results: dict[tuple[str, int, bool], list[Outcome]]) -> None:
    heading("Way", "Re", "Start", "Found, %", "Policy, %", "Solves to 80%", "Median", "All solves")
    for (way, reynolds, transfer), runs in results.items():
        median = np.median([run.solves_needed or np.inf for run in runs])
        row(
            way,
            reynolds,
            f"Re {SOURCE}" if transfer else "scratch",
            percents(run.share for run in runs),
            percents(run.policy_share for run in runs),
            ", ".join(str(run.solves_needed or "never") for run in runs),
            f"{median:g}" if np.isfinite(median) else "never",
            f"{min(run.solves for run in runs)}–{max(run.solves for run in runs)}",
        )


def draw(
    grids: dict[int, Drags], results: dict[tuple[str, int, bool], list[Outcome]], path: Path
) -> None:
    figure = Figure(figsize=(11, 4.9), layout="constrained")
    panels = dict(zip(grids, figure.subplots(1, len(grids), sharey=True), strict=True))
    for reynolds, grid in grids.items():
        draw_map(panels[reynolds], reynolds, grid)
    for (way, reynolds, transfer), runs in results.items():
        marker, size = ("o", 9) if way == "PPO" else ("x", 5)
        panels[reynolds].plot(
            *np.transpose([run.position for run in runs]),
            marker,
            markersize=size + 3 * transfer,
            markerfacecolor="none",
            color="gold" if transfer else "black",
            label=f"{way}, " + (f"from Re = {SOURCE}" if transfer else "from scratch"),
        )
    legend = panels[max(panels)].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options = parser.parse_args()
    logging.basicConfig()  # only warnings

    grids = {reynolds: drags(reynolds, "--grid", step) for reynolds, step in SPACINGS.items()}
    results = {}
    for way in WAYS:
        for reynolds, grid in grids.items():
            for transfer in [False, True][: 1 + (reynolds != SOURCE)]:
                runs = [train(options.folder, way, reynolds, s, transfer) for s in options.seeds]
                best, moves = float(grid.reductions.max()), way == "A3C"
                results[way, reynolds, transfer] = [outcome(run, best, moves) for run in runs]
    print_grids(grids)
    print_runs(results)
    draw(grids, results, options.folder / "positions.png")


if __name__ == "__main__":
    main()
