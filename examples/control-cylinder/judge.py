"""Compare a run's best position with a grid search, check it on a finer mesh, and draw both."""

import argparse
import csv
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from geometry import HALF_WIDTH, REACH, Array, Position
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import drlcouple

HERE = Path(__file__).parent
ENOUGH = 0.8  # of the grid's best reduction
WORST_SHOWN = 0.5  # the added drag at which the map's colours end


class Drags(NamedTuple):
    alone: float  # Cd₀
    positions: Array
    reductions: Array

    @property
    def best(self) -> Position:
        x, y = self.positions[self.reductions.argmax()].tolist()
        return x, y


class Trial(NamedTuple):
    purpose: str
    seed: int  # of its episode
    position: Position
    reduction: float


def drags(reynolds: float, *options: object) -> Drags:
    """Run drags.py in the solver's environment."""
    command = [sys.executable, "-m", "drlcouple", "exec", HERE / "case.toml", "python", "-B"]
    words = [*command, HERE / "drags.py", reynolds, *options]
    done = subprocess.run(list(map(str, words)), stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit("drags.py failed")
    rows = np.loadtxt(done.stdout.splitlines(), delimiter=",")
    return Drags(rows[0, 2], rows[1:, :2], rows[0, 2] - rows[1:, 2])


def tried(run: Path) -> list[Trial]:
    with (run / "designs.csv").open(newline="") as file:
        return [
            Trial(
                row["purpose"],
                int(row["seed"]),
                (float(row["design/position[0]"]), float(row["design/position[1]"])),
                float(row["value"]),
            )
            for row in csv.DictReader(file)
        ]


def draw_map(axes: Axes, reynolds: float, grid: Drags) -> None:
    """The reduction over both halves, with a line around the positions that are good enough."""
    positions, rows = np.unique(np.r_[grid.positions, grid.positions * (1, -1)], True, axis=0)
    x, y = positions.T
    values, best = np.tile(grid.reductions, 2)[rows], grid.reductions.max()
    top = max(best, 1e-3)
    levels = np.r_[np.linspace(-WORST_SHOWN, 0, 6), np.linspace(0, top, 6)[1:]]
    norm = TwoSlopeNorm(0, -1.4 * WORST_SHOWN, 1.3 * top)
    shades = axes.tricontourf(x, y, values, levels, cmap="RdBu", norm=norm, extend="min")
    axes.tricontour(x, y, values, [ENOUGH * top], colors="white", linewidths=1)
    axes.add_patch(
        Rectangle((-HALF_WIDTH,) * 2, 2 * HALF_WIDTH, 2 * HALF_WIDTH, color="0.25", zorder=2)
    )
    axes.set(aspect="equal", xlim=(-REACH, REACH), ylim=(-REACH, REACH))
    axes.set_title(f"Re = {reynolds:g}", loc="left")
    bar = axes.figure.colorbar(shades, location="bottom", label="Cd₀ − Cd", shrink=0.8, pad=0.02)
    bar.set_ticks([-WORST_SHOWN, 0, top], labels=[f"−{WORST_SHOWN}", "0", f"{top:.3f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--grid", type=float, default=0.25, metavar="SPACING")
    options = parser.parse_args()
    try:
        found = drlcouple.best_design(options.run)
    except drlcouple.Error as error:
        raise SystemExit(f"cannot judge: {error}") from None
    reynolds, (x, y) = found["conditions"]["reynolds"], found["design"]["position"]

    print(
        "Searching the grid. The first time, this takes a minute, or five with shedding.",
        flush=True,
    )
    grid = drags(reynolds, "--grid", options.grid)
    fine = drags(reynolds, "--refinement", 2, "--at", x, y)
    value, best = found["value"], grid.reductions.max()
    print(f"Re = {reynolds:g}: the square alone has Cd = {grid.alone:.4f}")
    print(f"Found: {(x, y)} reduces it by {value:.4f} ({value / grid.alone:.2%})", end=", ")
    print(f"and by {fine.reductions[0]:.4f} on a mesh twice as fine")
    print(f"Best of a grid of {len(grid.positions)}: {grid.best} reduces it by {best:.4f}")
    if best > 0:
        print(f"Share of the grid's best: {value / best:.0%}")

    figure = Figure(figsize=(5.5, 6.5), layout="constrained")
    draw_map(axes := figure.subplots(), reynolds, grid)
    points = np.array([trial.position for trial in tried(options.run)])
    axes.plot(*points.T, ".", color="black", markersize=2, label="tried")
    axes.plot(x, y, "*", color="gold", markeredgecolor="black", markersize=13, label="found")
    axes.legend(loc="upper right")
    figure.savefig(picture := options.run / "map.png", dpi=130)
    print(f"Map: {picture}")


if __name__ == "__main__":
    main()
