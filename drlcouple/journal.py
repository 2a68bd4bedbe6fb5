"""A run's figures as they come: episodes.csv, validation.csv and TensorBoard events."""

from __future__ import annotations

import csv
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from tensorboardX import SummaryWriter

_COLUMNS = {
    "episodes": ("episode", "solver", "steps", "return", "end", "total_steps", "seconds", "seed"),
    "validation": ("total_steps", "return", "baseline_return", "seconds"),
}
_EVENT_SECONDS = 2.0


class Journal:
    def __init__(self, folder: Path) -> None:
        self._files = {
            name: (folder / f"{name}.csv").open("w", buffering=1, encoding="utf-8", newline="")
            for name in _COLUMNS
        }
        self._tables = {
            name: csv.DictWriter(self._files[name], columns, lineterminator="\n")
            for name, columns in _COLUMNS.items()
        }
        for table in self._tables.values():
            table.writeheader()
        self._events = SummaryWriter(str(folder / "tensorboard"), flush_secs=10)
        self._pending: dict[str, list[float]] = defaultdict(list)
        self._step, self._written = 0, 0.0

    def row(self, table: str, values: Mapping[str, object]) -> None:
        self._tables[table].writerow(values)

    def scalars(
        self, group: str, values: Mapping[str, float], step: int, now: bool = False
    ) -> None:
        """Figures that come faster than anyone could plot them are averaged, unless `now`."""
        for name, value in values.items():
            if now:
                self._events.add_scalar(f"{group}/{name}", value, step)
            else:
                self._pending[f"{group}/{name}"].append(value)
        self._step = max(self._step, step)
        if time.monotonic() - self._written > _EVENT_SECONDS:
            self._write_pending()

    def _write_pending(self) -> None:
        for tag, values in self._pending.items():
            self._events.add_scalar(tag, fmean(values), self._step)
        self._pending.clear()
        self._written = time.monotonic()

    def close(self) -> None:
        self._write_pending()
        self._events.close()
        for file in self._files.values():
            file.close()
