"""Progress for a person: a live panel on a terminal, plain lines anywhere else."""

from __future__ import annotations

import datetime
import textwrap
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from drlcouple.store.designs.ranking import spelled

_LIVE_SECONDS = 0.25
_PLAIN_SECONDS = 10.0


@dataclass(frozen=True)
class Status:
    steps: int
    target_steps: int
    seconds: float
    solvers: int
    target_solvers: int
    ends: Counter[str]
    recent_return: float | None
    validation_return: float | None
    best_return: float | None
    baseline_return: float | None
    computing: float  # share of the solvers' time
    lag: float | None  # policy versions between acting and learning; None in sync mode
    learned: float  # share of the steps
    learning_seconds: float  # spent in updates
    finished: bool
    best_design: dict[str, Any] | None

    def rows(self) -> dict[str, str]:
        left = self.seconds * max(self.target_steps / max(self.steps, 1) - 1, 0)
        returns = {
            "training": self.recent_return,
            "validation": self.validation_return,
            "best": self.best_return,
            "baseline": self.baseline_return,
        }
        failed = [f"{self.ends[end]} {end}" for end in ("diverged", "lost") if self.ends[end]]
        rows = {
            "steps": f"{self.steps}/{self.target_steps}",
            "time": f"{_clock(self.seconds)}" + (f", {_clock(left)} left" if self.steps else ""),
            "episodes": ", ".join([str(self.ends.total()), *failed]),
            "return": ", ".join(f"{k} {v:.4g}" for k, v in returns.items() if v is not None) or "-",
            "solvers": f"{self.solvers}/{self.target_solvers}, computing {self.computing:.0%}",
        }
        if self.lag is not None:
            rows["async"] = f"lag {self.lag:.1f}, learned from {self.learned:.0%}"
        if best := self.best_design:
            design = textwrap.shorten(spelled(best["design"]), 60, placeholder=" …")
            rows["design"] = f"best {best['value']:.4g} at {design}"
        return rows


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


class Display:
    def __init__(self) -> None:
        console = Console()
        self._live = Live(console=console, auto_refresh=False) if console.is_interactive else None
        self._start = self._shown = time.monotonic()

    @property
    def due(self) -> bool:
        # Plain lines thin out as a run grows old, so that a week's log stays readable.
        plain = min(max(_PLAIN_SECONDS, (self._shown - self._start) / 20), 600)
        return time.monotonic() - self._shown > (_LIVE_SECONDS if self._live else plain)

    def show(self, status: Status) -> None:
        self._shown = time.monotonic()
        if not self._live:
            print(" | ".join(f"{name} {text}" for name, text in status.rows().items()), flush=True)
            return
        table = Table.grid(padding=(0, 2))
        table.add_column(style="bold")
        table.add_row("", ProgressBar(status.target_steps, status.steps, width=50))
        for name, text in status.rows().items():
            table.add_row(name, Text(text))  # a design's names are no markup
        self._live.start()
        self._live.update(table, refresh=True)

    def close(self) -> None:
        if self._live:
            self._live.stop()
