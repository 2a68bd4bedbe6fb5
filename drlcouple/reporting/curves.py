"""Charts over the course of training, with the spread over seeds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from drlcouple.reporting.drawing import GREY, Chart, image, new_axes
from drlcouple.reporting.groups import Group
from drlcouple.reporting.records import RunRecords
from drlcouple.system.arrays import Array

_POINTS = 100  # on a curve, however long the run
_DOTS = 600  # up to this many episodes are drawn one by one
_HEIGHT = 2.9
_CLOCKS = ((3 * 86400, 86400, "days"), (7200, 3600, "hours"), (180, 60, "minutes"))


class Curve(NamedTuple):
    x: Array
    mean: Array
    low: Array
    high: Array


def smoothed(x: Array, y: Array) -> Curve:
    """Means of consecutive episodes, and the middle 80% of them. Few are left as they are."""
    order = np.argsort(x, kind="stable")
    count = min(_POINTS, max(20, len(x) // 10), len(x))
    chunks = np.array_split(order, count)
    points = [(x[c].mean(), y[c].mean(), *np.quantile(y[c], [0.1, 0.9])) for c in chunks]
    return Curve(*np.array(points).T)


def over_seeds(curves: Sequence[Curve]) -> Curve:
    """The mean, the lowest and the highest, only where every seed has been.

    Elsewhere the mean would jump as seeds drop out, and pass for learning.
    """
    x = np.unique(np.concatenate([curve.x for curve in curves]))
    x = x[(x >= max(c.x[0] for c in curves)) & (x <= min(c.x[-1] for c in curves))]
    if len(x) > 3 * _POINTS:
        x = np.linspace(x[0], x[-1], 3 * _POINTS)
    seeds = np.array([np.interp(x, curve.x, curve.mean) for curve in curves])
    return Curve(x, seeds.mean(0), seeds.min(0), seeds.max(0))


def scored_episodes(record: RunRecords) -> Array:
    """The episodes that say something of the policy: a lost one was cut short from outside."""
    episodes: Array = record.episodes[record.episodes["end"] != b"lost"]
    return episodes


def _step_rewards(record: RunRecords) -> Array:
    """They stand in for the returns, where no episode has ended."""
    rewards = record.rewards()
    return rewards[:0] if len(scored_episodes(record)) else rewards


def learning_charts(groups: Sequence[Group]) -> list[Chart]:
    return [
        *_pair("Training return", groups, scored_episodes, baseline=True),
        *_pair("Validation return", groups, lambda r: r.validations, baseline=True, exact=True),
        *_pair("Mean reward of a step", groups, _step_rewards, column="reward"),
    ]


def ending_charts(groups: Sequence[Group]) -> list[Chart]:
    """Only those that show a change: episodes that all end alike need no chart."""
    episodes = np.concatenate([record.episodes for group in groups for record in group.records])
    charts = []
    if len(np.unique(episodes["steps"])) > 1:
        axes = _chart(groups, scored_episodes, "total_steps", lambda rows: rows["steps"])
        axes.set_ylim(bottom=0)
        charts.append(Chart("Episode length, in control steps", image(axes.figure)))
    for end in ("terminated", "diverged", "lost"):
        if (ended := episodes["end"] == end.encode()).any() and not ended.all():
            charts.append(_share_chart(groups, end))
    if episodes["short"].any():
        charts.append(_share_chart(groups, "short"))
    return charts


def _share_chart(groups: Sequence[Group], end: str) -> Chart:
    def ended(rows: Array) -> Array:
        return np.asarray(rows[end] if end == "short" else rows["end"] == end.encode(), float)

    axes = _chart(groups, lambda record: record.episodes, "total_steps", ended, scatter=False)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return Chart(f"Share of episodes that ended as {end}", image(axes.figure))


def _pair(
    title: str,
    groups: Sequence[Group],
    table: Callable[[RunRecords], Array],
    column: str = "return",
    baseline: bool = False,
    exact: bool = False,
) -> list[Chart]:
    charts = []
    if any(len(table(record)) for group in groups for record in group.records):
        for along, name in (("total_steps", "steps"), ("seconds", "time")):
            axes = _chart(groups, table, along, lambda rows: rows[column], exact=exact)
            if baseline:
                _draw_baselines(axes, groups)
            note = "×: with a diverged or short episode" if _crossed(axes) else ""
            charts.append(Chart(f"{title}, by {name}", image(axes.figure), note))
    return charts


def _crossed(axes: Any) -> bool:
    return any(line.get_marker() == "x" for line in axes.lines)


def _chart(
    groups: Sequence[Group],
    table: Callable[[RunRecords], Array],
    along: str,
    value: Callable[[Array], Array],
    exact: bool = False,
    scatter: bool = True,
) -> Any:
    axes = new_axes(_HEIGHT)
    records = [record for group in groups for record in group.records]
    if along == "seconds":
        end = max(record.seconds for record in records)
        unit, name = next(((u, n) for least, u, n in _CLOCKS if end > least), (1, "seconds"))
        axes.set_xlabel(f"wall time, {name}")
    else:
        end, unit = max(record.steps for record in records), 1
        axes.set_xlabel("training steps")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 2.5, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    for group in groups:
        series = [(rows[along] / unit, value(rows)) for rows in map(table, group.records)]
        series = [(x[np.isfinite(y)], y[np.isfinite(y)]) for x, y in series]
        _draw(axes, [(x, y) for x, y in series if len(x)], group.colour, exact, scatter)
        for rows in map(table, group.records) if exact else ():  # of validations
            if len(flawed := rows[rows["diverged"] + rows["short"] > 0]):
                axes.plot(flawed[along] / unit, value(flawed), "x", color=group.colour, ms=8)
    axes.set_xlim(0, 1.01 * (end / unit or 1))
    return axes


def _draw(
    axes: Any, series: list[tuple[Array, Array]], colour: str, exact: bool, scatter: bool
) -> None:
    curves = [
        Curve(x, y, y, y) if exact and len(x) <= _POINTS else smoothed(x, y) for x, y in series
    ]
    dots = {"marker": "o", "markersize": 3.5, "markeredgewidth": 0}
    if len(curves) == 1:
        [(x, y)], [curve] = series, curves
        axes.plot(curve.x, curve.mean, color=colour, **dots if exact or len(x) == 1 else {})
        if exact or not scatter:
            return
        if len(x) <= _DOTS:
            axes.plot(x, y, color=colour, linestyle="", alpha=0.25, **dots)
            return
    elif curves:
        for curve in curves:
            marked = dots if exact or len(curve.x) == 1 else {}
            axes.plot(curve.x, curve.mean, color=colour, linewidth=0.6, alpha=0.45, **marked)
        curve = over_seeds(curves)
        axes.plot(curve.x, curve.mean, color=colour, linewidth=2)
    else:
        return
    axes.fill_between(curve.x, curve.low, curve.high, color=colour, alpha=0.15, linewidth=0)


def _draw_baselines(axes: Any, groups: Sequence[Group]) -> None:
    levels = {}
    for group in groups:
        known = [record.validated("baseline_return") for record in group.records]
        if values := [value for value in known if value is not None]:
            levels[group.colour] = float(np.mean(values))
    if len(set(levels.values())) == 1:
        levels = {GREY: levels.popitem()[1]}
    for colour, level in levels.items():
        axes.axhline(level, color=colour, linestyle=(0, (4, 3)), linewidth=1.1)
    axes.autoscale_view()
