"""A run's figures as they come: episodes.csv, validation.csv and TensorBoard events."""

from __future__ import annotations

import contextlib
import csv
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event

from drlcouple.errors import Error
from drlcouple.system.lines import Lines

_COLUMNS = {
    "episodes": ("episode", "solver", "steps", "return", "end", "total_steps", "seconds", "seed"),
    "validation": ("total_steps", "return", "baseline_return", "seconds"),
}
_KINDS: dict[str, type] = {"end": str, "return": float, "baseline_return": float, "seconds": float}
_EVENT_SECONDS = 2.0


class Journal:
    """Adds to what the folder holds already."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._files = folder, dict[str, Lines]()
        for table in _COLUMNS:
            self.open(table)
        (folder / "tensorboard").mkdir(exist_ok=True)
        # SummaryWriter has a thread that dies on a full disk, after which every write blocks.
        self._events = EventsWriter(str(folder / "tensorboard" / "events"), f".{os.getpid()}")
        self._pending: dict[str, list[float]] = defaultdict(list)
        self._step, self._written = 0, 0.0

    def open(self, table: str) -> None:
        """Or again, after its file has been set aside."""
        if table in self._files:
            self._files[table].close()
        self._files[table] = file = Lines(self._folder / f"{table}.csv")
        if not file.size:
            self.row(table, {column: column for column in _COLUMNS[table]})

    def rows(self, table: str) -> Iterator[dict[str, Any]]:
        path, columns = self._files[table].path, _COLUMNS[table]
        with path.open(encoding="utf-8-sig", newline="") as stream:
            try:
                lines = csv.reader(stream)
                if tuple(next(lines)) != columns:
                    raise ValueError(f"its columns must be {','.join(columns)}")
                for cells in filter(None, lines):
                    pairs = zip(columns, cells, strict=True)
                    yield {name: _KINDS.get(name, int)(cell) for name, cell in pairs}
            except (ValueError, csv.Error) as error:
                raise Error(f"{path} is damaged in line {lines.line_num}: {error}") from None

    def row(self, table: str, values: Mapping[str, object]) -> None:
        """The values are numbers and single words."""
        self._files[table].add(",".join(str(values[column]) for column in _COLUMNS[table]) + "\n")

    def scalars(
        self, group: str, values: Mapping[str, float], step: int, now: bool = False
    ) -> None:
        """Figures that come faster than anyone could plot them are averaged, unless `now`."""
        if now:
            self._write({f"{group}/{name}": value for name, value in values.items()}, step)
        else:
            for name, value in values.items():
                self._pending[f"{group}/{name}"].append(value)
        self._step = max(self._step, step)
        if time.monotonic() - self._written > _EVENT_SECONDS:
            self._write_pending()

    def _write_pending(self) -> None:
        self._write({tag: fmean(values) for tag, values in self._pending.items()}, self._step)
        self._pending.clear()
        self._written = time.monotonic()

    def _write(self, figures: Mapping[str, float], step: int) -> None:
        values = [{"tag": tag, "simple_value": value} for tag, value in figures.items()]
        self._events.write_event(Event(wall_time=time.time(), step=step, summary={"value": values}))
        self._events.flush()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a full disk has been reported by whatever met it first
            self._write_pending()
            self._events.close()
        for file in self._files.values():
            file.close()
