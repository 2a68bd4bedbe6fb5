"""Judge a run's policy: print how fast its swimmers rise beside naive ones, and draw both."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from solver import INTERVAL
from swimmers import DIRECTIONS, TIME_STEP, Values, vorticity
from trajectories import play

import drlcouple

EPISODES, STEPS = 4, 200
DRAWN_SWIMMERS, DRAWN_STEPS = 12, 60
COLOURS = {"Naive": "0.25", "Trained": "#b2182b"}


def print_policy(run: Path) -> None:
    policy = drlcouple.load_policy(run)
    print(f"{'Preferred, when heading':<26}" + "".join(f"{name:<7}" for name in DIRECTIONS))
    for label, value in (("clockwise vortex", -1), ("between vortices", 0), ("anticlockwise", 1)):
        choices = policy({"vorticity": np.full(4, value), "heading": np.arange(4)})["preferred"]
        print(f"  {label:<24}" + "".join(f"{DIRECTIONS[choice]:<7}" for choice in choices))


def draw(positions: dict[str, Values], heights: dict[str, Values], path: Path) -> None:
    """A few swimmers from the same starts, beside the heights of all."""
    figure = Figure(figsize=(8, 4.6), layout="constrained")
    *panels, history = figure.subplots(1, 3, width_ratios=(1, 1, 1.5))
    x, z = np.meshgrid(np.linspace(-5, 11, 100), np.linspace(-2, 35, 220))
    times = INTERVAL * np.arange(1, STEPS + 1)
    for panel, (label, colour) in zip(panels, COLOURS.items(), strict=True):
        panel.contourf(
            x, z, vorticity(x, z), [-1, -0.33, 0.33, 1], colors=["#d6e4f0", "w", "#fbe3d3"]
        )
        paths = positions[label][:DRAWN_STEPS, :DRAWN_SWIMMERS]
        panel.plot(paths[..., 0], paths[..., 1], c=colour, lw=0.8)
        panel.plot(*paths[-1].T, "o", c=colour, ms=3)
        panel.set(xlim=(x.min(), x.max()), ylim=(z.min(), z.max()), xlabel="x", aspect="equal")
        panel.set_title(f"{label}, to t = {times[DRAWN_STEPS - 1]:g}", loc="left")
        low, high = np.quantile(heights[label], [0.05, 0.95], axis=1)
        history.fill_between(times, low, high, color=colour, alpha=0.2, lw=0)
        history.plot(times, heights[label].mean(1), c=colour, label=label.lower())
    panels[0].set_ylabel("z")
    history.set(xlabel="t", ylabel="height gained", xlim=(0, times[-1]))
    history.set_title("Mean, and 5–95% of swimmers", loc="left")
    history.spines[["top", "right"]].set_visible(False)
    history.legend(frameon=False, reverse=True)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--time-step", type=float, default=TIME_STEP, help="the integrator's")
    options = parser.parse_args()
    if not options.time_step > 0:
        parser.error("--time-step must be positive")

    overrides = {"task.episode_steps": STEPS, "task.params.time_step": options.time_step}
    sides = {"Naive": "baseline", "Trained": "policy"}
    played = play(options.run, EPISODES, overrides)
    positions, rises = (  # with the axes (step, swimmer, …), over the swimmers of all episodes
        {label: np.concatenate(list(played[side][signal]), 1) for label, side in sides.items()}
        for signal in ("position", "rise")
    )
    speeds = {label: rise.mean(0) / INTERVAL for label, rise in rises.items()}
    for label, speed in speeds.items():
        trapped = np.mean(rises[label][STEPS // 2 :].sum(0) < np.pi)  # the height of one vortex
        print(
            f"{label} swimmers rise at {speed.mean():.4f}, with a standard deviation of "
            f"{speed.std():.4f} among {len(speed)}; {trapped:.1%} end up trapped"
        )
    print(f"From {np.mean(speeds['Trained'] > speeds['Naive']):.1%} of starts the trained one wins")
    print_policy(options.run)
    heights = {label: rise.cumsum(0) for label, rise in rises.items()}
    draw(positions, heights, picture := options.run / "swimmers.png")
    print(f"Picture: {picture}")


if __name__ == "__main__":
    main()
