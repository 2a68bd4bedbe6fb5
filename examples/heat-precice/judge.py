"""Judge a run's policy: how far the chips stray from their design temperature, with a picture."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from task import DESIGN_TEMPERATURE
from trajectories import Signals, play

EPISODES = 3
INTERVAL = 0.5
TITLES = {"baseline": "Constant cooling", "policy": "With control"}


def deviation(signals: Signals) -> float:
    return float(np.abs(signals["chips"] - DESIGN_TEMPERATURE).mean())


def draw(episodes: dict[str, Signals], path: Path) -> None:
    """The chips' histories, and the plate when constant cooling is at its worst."""
    figure = Figure(figsize=(8, 3.3), layout="constrained")
    histories, plates = figure.subplots(2, 2, height_ratios=[4, 1], sharey="row")
    errors = episodes["baseline"]["chips"] - DESIGN_TEMPERATURE
    worst = int(np.abs(errors).mean(axis=1).argmax())
    reach = float(np.abs(episodes["baseline"]["field"][worst] - DESIGN_TEMPERATURE).max())
    levels = DESIGN_TEMPERATURE + np.linspace(-reach, reach, 32)
    for history, plate, (name, episode) in zip(histories, plates, episodes.items(), strict=True):
        chips = episode["chips"]
        history.plot(INTERVAL * np.arange(1, len(chips) + 1), chips, linewidth=1)
        history.axvline(INTERVAL * (worst + 1), color="0.4", linestyle=":")
        history.set_title(f"{TITLES[name]}: mean deviation {deviation(episode):.2f}", loc="left")
        history.set_xlabel("time")
        history.spines[["top", "right"]].set_visible(False)
        x, y = episode["points"][worst].T
        field = episode["field"][worst]
        plate.tricontourf(x, y, field, levels=levels, cmap="RdBu_r", extend="both")
        plate.set(aspect="equal", xticks=[], yticks=[], xlabel="the plate at the dotted line")
    histories[0].set_ylabel("chip temperatures")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    run = parser.parse_args().run

    played = play(run, EPISODES)
    before, after = deviation(played["baseline"]), deviation(played["policy"])
    firsts = {side: {name: values[0] for name, values in played[side].items()} for side in played}
    draw(firsts, run / "plate.png")
    print(f"Mean deviation: {before:.3f} with constant cooling, {after:.3f} with control", end=" ")
    print(f"({100 * (after / before - 1):+.0f}%)")
    print(f"Picture: {run / 'plate.png'}")


if __name__ == "__main__":
    main()
