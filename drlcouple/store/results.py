"""The tables that a kind of task adds to a run."""

from __future__ import annotations

from typing import Any

from drlcouple.task.listeners import Listener


class Results(Listener):
    """Keeps files of its own in the run folder. A plain task has none."""

    def summary(self) -> dict[str, Any]:
        """Its entries of summary.json."""
        return {}

    def rows(self) -> dict[str, str]:
        """Its rows of the display."""
        return {}

    def close(self) -> None:
        pass
