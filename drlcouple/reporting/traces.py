"""Charts of one episode: signals and controls under the policy and under the baseline."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from drlcouple.reporting.drawing import GREY, Chart, image, new_axes
from drlcouple.reporting.records import RunRecords
from drlcouple.system.arrays import Array, Arrays
from drlcouple.task.observations import Pick
from drlcouple.task.trajectories import OMITTED, STEPS

_CHARTS = 16  # for one run
_LINES = 4  # an array of more values than this is drawn as a map
_CHANNELS = 5  # a last axis up to this long holds components, which get a map each
_MAP_STEPS = 1000
_HEIGHT = 2.3

Sides = dict[str, Array]  # the policy's and the baseline's, as (step, …)


class Traces(NamedTuple):
    charts: list[Chart]
    constant: list[str]
    omitted: list[str]
    unrecorded: list[str]


class _Panel(NamedTuple):
    kind: str
    title: str
    sides: Sides


def trace_charts(record: RunRecords, colour: str) -> Traces:
    panels, constant = [], []
    trajectories = {side: record.trajectory(side) for side in ("policy", "baseline")}
    for panel in _panels(record, trajectories):
        first = next(iter(panel.sides.values()))[0]
        steady = all(np.array_equal(row, first) for rows in panel.sides.values() for row in rows)
        if steady and panel.kind == "signals":
            constant.append(panel.title + ("" if first.ndim else f" = {first:.7g}"))
        else:
            panels.append(panel)
    interval = record.interface.interval if record.interface else None
    charts = []
    for panel in panels[:_CHARTS]:
        single = all(array.ndim == 1 for array in panel.sides.values())
        charts.append(_lines(panel, interval, colour) if single else _maps(panel, interval))
    omitted = [panel.title for panel in panels[_CHARTS:]]
    return Traces(charts, constant, omitted, _unrecorded(trajectories))


def _title(key: str) -> str:
    kind, _, name = key.partition("/")
    return f"{kind[:-1].capitalize()} {name}"


def _unrecorded(trajectories: dict[str, Arrays]) -> list[str]:
    keys = {str(key) for columns in trajectories.values() for key in columns.get(OMITTED, ())}
    cut = [
        f"the {side}'s steps after {len(columns.get('rewards', ())):,}, of {int(columns[STEPS]):,}"
        for side, columns in trajectories.items()
        if STEPS in columns
    ]
    return [*map(_title, sorted(keys)), *cut]


def _panels(record: RunRecords, trajectories: dict[str, Arrays]) -> Iterator[_Panel]:
    """The reward, the controls, then the signals: single numbers, such as drag, come first."""
    arrays = trajectories["baseline"] | trajectories["policy"]
    observed = {Pick(text).signal for text in record.interface.observe} if record.interface else ()

    def rank(key: str) -> tuple[int, bool, bool, str]:
        kind, _, name = key.partition("/")
        order = ("rewards", "controls", "signals").index(kind)
        return order, arrays[key][0].size > 1, name not in observed, name

    # A reward that the solver sends is both a signal and the reward.
    skipped = {f"signals/{record.setting('task', 'reward')}", OMITTED, STEPS}
    for key in sorted(arrays.keys() - skipped, key=rank):
        sides = {
            side: np.where(np.isfinite(columns[key]), columns[key], np.nan).astype(np.float64)
            for side, columns in trajectories.items()
            if key in columns and columns[key].size
        }
        kind = key.partition("/")[0]
        if not sides:
            continue
        if kind == "rewards":
            many = any(array.ndim > 1 for array in sides.values())
            means = {side: array.reshape(len(array), -1).mean(1) for side, array in sides.items()}
            yield _Panel(kind, "Reward, the mean of the agents" if many else "Reward", means)
        else:
            yield from _split(_Panel(kind, _title(key), sides))


def _split(panel: _Panel) -> Iterator[_Panel]:
    """Values in one array may be of very different sizes, as drag and lift are."""
    shapes = {array.shape[1:] for array in panel.sides.values()}
    shape = max(shapes)
    if len(shapes) == 1 and (size := int(np.prod(shape))) <= _LINES:
        parts = {str(list(at)) if size > 1 else "": at for at in np.ndindex(shape)}
    elif len(shape) > 1 and shape[-1] <= _CHANNELS and len({s[-1] for s in shapes}) == 1:
        parts = {f"[…, {channel}]": (channel,) for channel in range(shape[-1])}
    else:
        parts = {"": ()}
    for suffix, at in parts.items():
        sides = {side: array[(..., *at)] for side, array in panel.sides.items()}
        yield _Panel(panel.kind, panel.title + suffix, sides)


def _time_label(interval: float | None) -> str:
    return "simulated time" if interval else "control step"


def _lines(panel: _Panel, interval: float | None, colour: str) -> Chart:
    axes = new_axes(_HEIGHT)
    for side, values in reversed(panel.sides.items()):
        times = np.arange(len(values) + 1) * (interval or 1)
        look = {"color": colour} if side == "policy" else {"color": GREY, "linewidth": 1.2}
        if panel.kind == "controls":  # each holds for an interval, at whose end signals are read
            axes.step(times, np.r_[values, values[-1]], where="post", **look)
        else:
            axes.plot(times[1:], values, marker="o" if len(values) < 20 else "", ms=3, **look)
    axes.set_xlim(0, 1.01 * axes.get_xlim()[1])
    axes.set_xlabel(_time_label(interval))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=not interval, steps=[1, 2, 5, 10]))
    means = [
        f"{side} {np.nanmean(values):.{_digits(panel.sides)}g}"
        for side, values in panel.sides.items()
        if np.isfinite(values).any()
    ]
    note = f"mean: {', '.join(means)}".replace("-", "−") if means else ""
    return Chart(panel.title, image(axes.figure), note)


def _finite(sides: Sides) -> Array:
    values = np.concatenate([array.ravel() for array in sides.values()])
    return values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)


def _digits(sides: Sides) -> int:
    """Enough to show a small change in a large value."""
    values = _finite(sides)
    spread = np.ptp(values)
    return 4 + int(np.log10(max(np.abs(values).max() / spread, 1))) if spread else 7


def _maps(panel: _Panel, interval: float | None) -> Chart:
    sides = {side: array.reshape(len(array), -1) for side, array in panel.sides.items()}
    sides, centred = _centred(sides) if panel.kind == "signals" else (sides, False)
    # The run-up to a blow-up would leave everything else in one colour.
    values = _finite(sides)
    low, high = np.quantile(values, [0.002, 0.998])
    low, high = (low, high) if low < high else (values.min(), values.max())
    look = {"cmap": "viridis", "vmin": low, "vmax": high}
    if low < 0 < high:
        look = {"cmap": "RdBu_r", "vmin": min(low, -high), "vmax": max(high, -low)}
    rows = np.atleast_1d(new_axes(_HEIGHT, len(sides), right=0.85))
    for axes, (side, array) in zip(rows, sides.items(), strict=True):
        extent = (0, len(array) * (interval or 1), -0.5, array.shape[1] - 0.5)
        thinned = array[:: -(-len(array) // _MAP_STEPS)].T
        drawn = axes.imshow(thinned, aspect="auto", origin="lower", extent=extent, **look)
        axes.set_ylabel(side)
        axes.grid(False)
        axes.yaxis.set_major_locator(MaxNLocator(3, integer=True, steps=[1, 2, 5, 10]))
    axes.set_xlim(0, max(map(len, sides.values())) * (interval or 1))
    axes.set_xlabel(_time_label(interval))
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=not interval, steps=[1, 2, 5, 10]))
    top, bottom = rows[0].get_position(), axes.get_position()
    bar = axes.figure.add_axes((top.x1 + 0.02, bottom.y0, 0.018, top.y1 - bottom.y0))
    axes.figure.colorbar(drawn, cax=bar).outline.set_visible(False)
    note = "a row for each value"
    if centred:
        note += ", less its mean under the baseline"
    return Chart(panel.title, image(axes.figure), note)


def _centred(sides: Sides) -> tuple[Sides, bool]:
    """Where the values differ far more from each other than over time, only stripes would show."""
    baseline = sides.get("baseline")
    if baseline is None or len({a.shape[1] for a in sides.values()}) > 1:
        return sides, False
    if not all(np.isfinite(array).all() for array in sides.values()):
        return sides, False
    mean = baseline.mean(0)
    changes = {side: array - mean for side, array in sides.items()}
    if 0 < 2 * _finite(changes).std() < max(mean.std(), abs(mean.mean()) / 50):
        return changes, True
    return sides, False
