"""summary.json: the latest figures of the progress display."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import msgspec

from drlcouple.store import jsonfile

FILE = "summary.json"


class Summary(msgspec.Struct, frozen=True):
    """The defaults are those of a run that has written none."""

    steps: int = 0
    target_steps: int = 0
    seconds: float = 0.0
    solvers: int = 0
    target_solvers: int = 0
    ends: dict[str, int] = {}
    short: int = 0
    recent_return: float | None = None
    validation_return: float | None = None
    best_return: float | None = None
    baseline_return: float | None = None
    computing: float = 0.0  # share of the solvers' time
    lag: float | None = None  # policy versions between acting and learning; None in sync mode
    learned: float = 0.0  # share of the steps
    learning_seconds: float = 0.0  # spent in updates
    finished: bool = False


def read(folder: Path) -> Summary:
    return jsonfile.checked(jsonfile.read(folder / FILE), Summary, folder / FILE)


def write(folder: Path, summary: Summary, results: dict[str, Any]) -> None:
    jsonfile.write(folder / FILE, msgspec.structs.asdict(summary) | results)
