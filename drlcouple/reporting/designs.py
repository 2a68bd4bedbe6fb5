"""The best design of each run, and how the search went."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from drlcouple.reporting.drawing import Chart, image, new_axes
from drlcouple.reporting.groups import Group
from drlcouple.store.designs import table
from drlcouple.store.designs.ranking import Ranking, caveats, spelled
from drlcouple.system.arrays import Array

_HEIGHT = 2.9
_DOTS = 2000


class Row(NamedTuple):
    group: Group
    run: str
    design: str
    value: str
    found: int
    evaluations: int
    conditions: str


class Section(NamedTuple):
    rows: list[Row]
    notes: list[tuple[str, str]]  # a run, and what to keep in mind
    charts: list[Chart]


def section(groups: Sequence[Group]) -> Section | None:
    found, series = Section([], [], []), []
    for group, record in [(one, record) for one in groups for record in one.records]:
        columns, lines = table.read(record.run.folder)
        rows = list(lines)
        if not (best := Ranking(columns, rows).best()):
            continue
        for one in best["by_conditions"] or [best]:
            design = spelled(one["design"]), f"{one['value']:.6g}".replace("-", "−")
            counts = one["evaluation"], best["evaluations"]
            found.rows.append(Row(group, record.name, *design, *counts, spelled(one["conditions"])))
        found.notes.extend((record.name, note) for note in caveats(best))
        series.append((group.colour, np.array([row.value for row in rows])))
    if not series:
        return None
    return found._replace(charts=[_best_so_far(series), _every_value(series)])


def _best_so_far(series: Sequence[tuple[str, Array]]) -> Chart:
    axes = _axes(series)
    for colour, values in series:
        best = np.maximum.accumulate(values)
        corners = np.append(np.flatnonzero(np.diff(best, prepend=-np.inf)), len(best) - 1)
        axes.step(corners + 1, best[corners], where="post", color=colour)
    return Chart("Best value so far, by evaluations", image(axes.figure))


def _every_value(series: Sequence[tuple[str, Array]]) -> Chart:
    axes = _axes(series)
    stride = 1 + sum(len(values) for _, values in series) // _DOTS
    for colour, values in series:
        at = np.arange(0, len(values), stride)
        axes.plot(at + 1, values[at], "o", color=colour, alpha=0.4, markersize=3, markeredgewidth=0)
    note = f"one in {stride}" if stride > 1 else ""
    return Chart("Value of each design", image(axes.figure), note)


def _axes(series: Sequence[tuple[str, Array]]) -> Any:
    axes = new_axes(_HEIGHT)
    axes.set_xlabel("evaluations")
    axes.set_xlim(0, 1.01 * max(len(values) for _, values in series))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return axes
