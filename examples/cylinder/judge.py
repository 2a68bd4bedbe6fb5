"""Judge a run's policy on the jets case: print its drag reduction and draw its wake."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from drlcouple import evaluate

PERIODS, JUDGED = 30, 10  # shedding periods in the episode, and at its end that count
VORTICITY_RANGE = 30.0


class Forces(NamedTuple):
    """Cd and Cl over each control step of an episode."""

    drag: NDArray[np.float64]
    lift: NDArray[np.float64]


class Verdict(NamedTuple):
    baseline_drag: float
    drag: float
    reduction: float  # per cent
    lift: float


class Wake(NamedTuple):
    points: NDArray[np.float64]  # (n, 2)
    triangles: NDArray[np.int64]  # (m, 3)
    vorticity: NDArray[np.float64]  # (n,)


def read_forces(folder: Path) -> Forces:
    with np.load(folder / "trajectory.npz") as data:
        return Forces(data["signals/drag"].ravel(), data["signals/lift"].ravel())


def read_wake(folder: Path) -> Wake:
    with np.load(folder / "wake.npz") as data:
        return Wake(*(data[name] for name in Wake._fields))


def measure(baseline: Forces, policy: Forces) -> Verdict:
    """Compare the means over the last periods, when the controlled flow has settled."""
    steps = len(baseline.drag)
    if len(policy.drag) != steps:
        raise SystemExit(
            f"cannot judge: an episode ended early ({len(policy.drag)} steps with control, "
            f"{steps} without)"
        )
    last = slice(steps - steps * JUDGED // PERIODS, None)
    before, after = float(baseline.drag[last].mean()), float(policy.drag[last].mean())
    return Verdict(before, after, 100 * (1 - after / before), float(policy.lift[last].mean()))


def draw(wakes: list[Wake], forces: list[Forces], verdict: Verdict, path: Path) -> None:
    """Draw the two wakes above the history of drag. The lists hold the baseline first."""
    figure = Figure(figsize=(9, 6.2), layout="constrained")
    *panels, history = figure.subplots(3, height_ratios=[1, 1, 0.75])
    titles = [
        f"Without control: Cd = {verdict.baseline_drag:.3f}",
        f"With control: Cd = {verdict.drag:.3f} ({-verdict.reduction:+.1f}%)",
    ]
    levels = np.linspace(-VORTICITY_RANGE, VORTICITY_RANGE, 42)
    for panel, wake, title in zip(panels, wakes, titles, strict=True):
        x, y = wake.points.T
        shades = panel.tricontourf(
            x, y, wake.triangles, wake.vorticity, levels=levels, cmap="RdBu_r", extend="both"
        )
        # The background shows through the hole in the mesh.
        panel.set(aspect="equal", xlim=(0, 1.7), xticks=[], yticks=[], facecolor="0.25")
        panel.set_title(title, loc="left")
    ticks = np.linspace(-VORTICITY_RANGE, VORTICITY_RANGE, 5).tolist()
    figure.colorbar(shades, ax=panels, label="vorticity", ticks=ticks, pad=0.015, aspect=30)

    styles = [("without control", "0.55"), ("with control", "#b2182b")]
    for force, (label, colour) in zip(forces, styles, strict=True):
        history.plot(np.linspace(0, PERIODS, len(force.drag)), force.drag, c=colour, label=label)
    history.axvspan(PERIODS - JUDGED, PERIODS, color="0.93", zorder=0, label="judged")
    history.set(xlabel="shedding periods", ylabel="Cd", xlim=(0, PERIODS))
    history.spines[["top", "right"]].set_visible(False)
    history.legend(loc="center right", ncols=3, framealpha=1)
    figure.savefig(path, dpi=130)


def main(wake_reader: Callable[[Path], Wake] = read_wake) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    # Not resolved: an example that links to this script has a judge.toml of its own.
    default = Path(sys.argv[0]).absolute().with_name("judge.toml")
    parser.add_argument("case", type=Path, nargs="?", default=default)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        evaluate(options.run, case=options.case, episodes=1, save=Path(scratch), fields=True)
        folders = [Path(scratch, name) for name in ("baseline-0", "policy-0")]
        forces = [read_forces(folder) for folder in folders]
        verdict = measure(*forces)
        picture = options.run / "wake.png"
        draw([wake_reader(folder) for folder in folders], forces, verdict, picture)
    print(f"Drag reduction: {verdict.reduction:.2f}%", end=" ")
    print(f"(mean Cd {verdict.baseline_drag:.4f} without control, {verdict.drag:.4f} with)")
    print(f"Mean lift: {verdict.lift:+.3f}")
    print(f"Wake: {picture}")


if __name__ == "__main__":
    main()
