"""Judge a run's policy: print how close it holds u to the target, and draw u in space and time."""

import argparse
from pathlib import Path

import numpy as np
from equation import LENGTH, Field
from matplotlib.figure import Figure
from solver import INTERVAL
from task import distance
from trajectories import play

EPISODES = 10
STEPS, JUDGED = 300, 100  # in an episode, and at its end that count


def draw(fields: dict[str, Field], path: Path) -> None:
    """The first episode in space and time, above the distances of all."""
    figure = Figure(figsize=(8, 5), layout="constrained")
    *panels, history = figure.subplots(3, sharex=True)
    times = INTERVAL * np.arange(1, STEPS + 1)
    extent = (0, times[-1], 0, LENGTH)
    for panel, (label, u), colour in zip(panels, fields.items(), ("0.55", "#b2182b"), strict=True):
        shades = panel.imshow(
            u[0].T, "RdBu_r", vmin=-3, vmax=3, extent=extent, origin="lower", aspect="auto"
        )
        panel.set_ylabel("x")
        panel.set_title(label, loc="left")
        history.plot(times, distance(u).T, c=colour, lw=0.7)[0].set_label(label.lower())
    figure.colorbar(shades, ax=panels, label="u", pad=0.015, aspect=25)
    history.axvspan(times[-JUDGED - 1], times[-1], color="0.93", zorder=0, label="judged")
    history.set(xlabel="t", ylabel="distance", xlim=extent[:2])
    history.spines[["top", "right"]].set_visible(False)
    history.legend(
        loc="lower right", bbox_to_anchor=(1, 0.1), ncols=3, framealpha=1, fontsize="small"
    )
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    run = parser.parse_args().run

    played = play(run, EPISODES, {"task.episode_steps": STEPS})
    fields = {"Without control": played["baseline"]["u"], "With control": played["policy"]["u"]}
    for label, u in fields.items():
        means = distance(u[:, -JUDGED:]).mean(axis=1)
        print(
            f"{label}: distance to the target {means.mean():.3f}, "
            f"at most {means.max():.3f} in {EPISODES} episodes"
        )
    draw(fields, picture := run / "space-time.png")
    print(f"Picture: {picture}")


if __name__ == "__main__":
    main()
