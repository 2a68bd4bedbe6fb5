"""A run's figures as they come: rows for its tables, and TensorBoard events."""

from __future__ import annotations

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event

from drlcouple.store import tables

_EVENT_SECONDS = 2.0
_REWARD_SHARE = 0.002  # a row of rewards covers this much of the run so far: 3,700 rows in a week


class Journal:
    """Adds to what the folder holds already."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._files = folder, dict[str, tables.Writer]()
        for table in tables.COLUMNS:
            self.open(table)
        (folder / "tensorboard").mkdir(exist_ok=True)
        # SummaryWriter has a thread that dies on a full disk, after which every write blocks.
        self._events = EventsWriter(str(folder / "tensorboard" / "events"), f".{os.getpid()}")
        self._pending: dict[str, list[float]] = defaultdict(list)
        self._step, self._written = 0, 0.0
        self._rewards: list[float] = []  # of the updates since the last row
        self._last_row = float(tables.read(folder, "rewards")["seconds"].max(initial=0))
        self._origin: float | None = None  # the clock's reading at the run's time 0

    def open(self, table: str) -> None:
        """Or again, after its file has been set aside."""
        if table in self._files:
            self._files[table].close()
        self._files[table] = tables.Writer(self._folder, table)

    def rows(self, table: str) -> Iterator[dict[str, Any]]:
        return tables.rows(self._folder, table)

    def row(self, table: str, values: Mapping[str, object]) -> None:
        self._files[table].add(values)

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
        if self._origin is None:
            self._origin = time.monotonic() - self._last_row
        if group == "train" and "reward" in values:
            self._rewards.append(values["reward"])
        if time.monotonic() - self._written > _EVENT_SECONDS:
            self._write_pending()
            self._write_rewards(pause=_REWARD_SHARE * self._last_row)

    def _write_rewards(self, pause: float) -> None:
        seconds = time.monotonic() - (self._origin or 0)
        if self._rewards and seconds >= self._last_row + pause:
            when = {"total_steps": self._step, "seconds": round(seconds, 3)}
            self.row("rewards", when | {"reward": fmean(self._rewards)})
            self._rewards, self._last_row = [], seconds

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
            self._write_rewards(pause=0)
            self._write_pending()
            self._events.close()
        for file in self._files.values():
            file.close()
