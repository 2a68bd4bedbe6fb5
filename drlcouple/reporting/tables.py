"""The page's figures in words and numbers. The template lays them out."""

from __future__ import annotations

import datetime
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from drlcouple.reporting.curves import scored_episodes
from drlcouple.reporting.groups import Group, interface, settings, shown
from drlcouple.reporting.records import RunRecords
from drlcouple.task.actions import Actions
from drlcouple.wire.controls import read_controls

_RECENT = 0.1  # of the episodes, which give the return at the end of training


class Row(NamedTuple):
    key: str
    cells: list[str]
    differs: bool


def number(value: float | None) -> str:
    if value is None:
        return "–"
    text = f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
    return text.replace("-", "−")


def moment(stamp: float) -> str:
    return datetime.datetime.fromtimestamp(stamp).astimezone().strftime("%Y-%m-%d %H:%M %Z")


def returns(record: RunRecords) -> list[float | None]:
    """At the end of training, of the policy that was kept, and of the baseline."""
    scores = scored_episodes(record)["return"]
    recent = float(scores[-math.ceil(_RECENT * len(scores)) :].mean()) if len(scores) else None
    return [recent, record.validated("return"), record.validated("baseline_return")]


def mean_returns(group: Group) -> list[str]:
    """Mean ± sample deviation. A mean that leaves a seed out is not given."""
    cells = []
    for column in zip(*map(returns, group.records), strict=True):
        if not all(value is not None and math.isfinite(value) for value in column):
            cells.append("–")
            continue
        mean, deviation = statistics.fmean(column), statistics.stdev(column) if column[1:] else 0
        deviation = deviation if deviation > 1e-12 * abs(mean) else 0  # or it is only rounding
        places = 1 - math.floor(math.log10(deviation or 1))  # two digits of the deviation
        if deviation and -6 < places < 7:
            cells.append(f"{mean:,.{max(places, 0)}f} ± {deviation:,.{max(places, 0)}f}")
        else:
            cells.append(f"{mean:.4g} ± {deviation:.2g}")
    return [cell.replace("-", "−") for cell in cells]


def flaws(record: RunRecords) -> str:
    """Of the validation episodes of the policy that was kept."""
    counts = {column: record.validated(column) for column in ("diverged", "short")}
    return ", ".join(f"{count:.0f} {column}" for column, count in counts.items() if count)


def baselines(groups: Sequence[Group]) -> dict[str, list[str]]:
    """What the baseline held, with the labels of the groups in which it did."""
    found: dict[str, list[str]] = {}
    for group in groups:
        for held in dict.fromkeys(filter(None, map(_held, group.records))):
            found.setdefault(held, []).append(group.label)
    return found


def _held(record: RunRecords) -> str:
    if not record.interface:
        return ""
    controls = read_controls(record.interface.controls)
    actions = Actions(controls, False, None, record.setting("task", "neutral") or {})
    parts = []
    for name, value in actions.neutral.items():
        low, high = (f"{bound(value):.7g}".replace("-", "−") for bound in (np.min, np.max))
        text = f"{name} = {low}" if low == high else f"{name} between {low} and {high}"
        parts.append(f"{text} (a guess: set task.neutral)" if name in actions.guessed else text)
    return "; ".join(parts)


def times(record: RunRecords) -> dict[str, Any] | None:
    """`shares` divides a solver's time. In async mode, updates go on beside the solvers."""
    summary = record.summary
    seconds, steps = summary.seconds, summary.steps
    if not (seconds and steps):
        return None
    computing, learning = summary.computing, summary.learning_seconds
    shares = {"computing": computing}
    if record.setting("agent", "mode") == "sync":
        shares["updates"] = min(learning / seconds, 1 - computing)
    return {
        "shares": shares | {"waiting": max(1 - sum(shares.values()), 0)},
        "seconds": seconds,
        "learning": learning,
        "solvers": summary.target_solvers,
        "rate": steps / seconds,
        "lag": summary.lag,
        "learned": summary.learned,
    }


def settings_rows(groups: Sequence[Group]) -> list[Row]:
    return _rows(groups, lambda record: settings(record) | interface(record))


def version_rows(groups: Sequence[Group]) -> list[Row]:
    return _rows(groups, lambda record: record.run.header.versions)


def _rows(groups: Sequence[Group], values: Callable[[RunRecords], Mapping[str, Any]]) -> list[Row]:
    """A column for each group, which lists what its runs have."""
    tables = [[values(record) for record in group.records] for group in groups]
    keys = dict.fromkeys(key for runs in tables for table in runs for key in table)
    rows = []
    for key in sorted(keys, key=_section):
        texts = [dict.fromkeys(shown(key, table.get(key)) for table in runs) for runs in tables]
        cells = [", ".join(filter(None, distinct)) for distinct in texts]
        if any(cells):
            # Hidden values read alike, and may differ all the same.
            given = [
                [table.get(key) for table in runs if shown(key, table.get(key))] for runs in tables
            ]
            rows.append(Row(key, cells, len({frozenset(map(repr, one)) for one in given}) > 1))
    return rows


def _section(key: str) -> int:
    tables = ("solver.", "task.", "agent.")
    return next((place for place, table in enumerate(tables) if key.startswith(table)), -1)
