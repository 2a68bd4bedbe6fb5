"""Progress for a person: a live panel on a terminal, plain lines anywhere else."""

from __future__ import annotations

import datetime
import time

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from drlcouple.store.summary import Summary
from drlcouple.system.wording import printable

_LIVE_SECONDS = 0.25
_PLAIN_SECONDS = 10.0


def _rows(now: Summary) -> dict[str, str]:
    left = now.seconds * max(now.target_steps / max(now.steps, 1) - 1, 0)
    returns = {
        "training": now.recent_return,
        "validation": now.validation_return,
        "best": now.best_return,
        "baseline": now.baseline_return,
    }
    counts = {**now.ends, "short": now.short}
    failed = [f"{counts[end]} {end}" for end in ("diverged", "lost", "short") if counts.get(end)]
    rows = {
        "steps": f"{now.steps}/{now.target_steps}",
        "time": f"{_clock(now.seconds)}" + (f", {_clock(left)} left" if now.steps else ""),
        "episodes": ", ".join([str(sum(now.ends.values())), *failed]),
        "return": ", ".join(f"{k} {v:.4g}" for k, v in returns.items() if v is not None) or "-",
        "solvers": f"{now.solvers}/{now.target_solvers}, computing {now.computing:.0%}",
    }
    if now.lag is not None:
        rows["async"] = f"lag {now.lag:.1f}, learned from {now.learned:.0%}"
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

    def show(self, status: Summary, results: dict[str, str]) -> None:
        self._shown, rows = time.monotonic(), _rows(status)
        rows |= {name: printable(text) for name, text in results.items()}
        if not self._live:
            print(" | ".join(f"{name} {text}" for name, text in rows.items()), flush=True)
            return
        table = Table.grid(padding=(0, 2))
        table.add_column(style="bold")
        table.add_row("", ProgressBar(status.target_steps, status.steps, width=50))
        for name, text in rows.items():
            table.add_row(name, Text(text))  # the user's names are no markup
        self._live.start()
        self._live.update(table, refresh=True)

    def close(self) -> None:
        if self._live:
            self._live.stop()
