"""A run's test episodes, as `eval --save` writes them."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import drlcouple

Signals = dict[str, NDArray[np.float64]]  # each with the axes (episode, step, …)


def play(run: Path, episodes: int, overrides: dict[str, Any] | None = None) -> dict[str, Signals]:
    """The signals under "baseline" and under "policy"."""
    with tempfile.TemporaryDirectory() as scratch:
        result = drlcouple.evaluate(run, episodes=episodes, save=scratch, overrides=overrides)
        for episode in result["baseline_episodes"] + result["episodes"]:
            if episode["end"] != "truncated":
                raise SystemExit(f"cannot judge: an episode ended as {episode['end']}")
        return {side: _read(Path(scratch), side, episodes) for side in ("baseline", "policy")}


def _read(folder: Path, side: str, episodes: int) -> Signals:
    saved = [dict(np.load(folder / f"{side}-{n}" / "trajectory.npz")) for n in range(episodes)]
    return {
        key.removeprefix("signals/"): np.array([columns[key] for columns in saved])
        for key in saved[0]
        if key.startswith("signals/")
    }
