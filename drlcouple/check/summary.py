"""A check's result, for a person."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from drlcouple.case.settings import Case
from drlcouple.check.experiment import Experiment
from drlcouple.check.findings import Finding
from drlcouple.check.timing import Timing
from drlcouple.check.traces import REWARD, Extent, merged
from drlcouple.launch.preparation import solver_count
from drlcouple.system.arrays import Array
from drlcouple.system.wording import counted, duration
from drlcouple.task.design import design_names
from drlcouple.task.observations import Pick
from drlcouple.wire.controls import Box

_LISTED = 4
_WIDTH = 100


def measurements(case: Case, experiment: Experiment, timing: Timing) -> Iterator[str]:
    """Paragraphs on the controls, the signals and the time."""
    yield _table(["control", "shape", "range", "neutral"], list(_controls(experiment)))
    yield _table(["signal", "shape", "under neutral", "under control", ""], _signals(experiment))
    facts = [f"The solver starts in {duration(timing.start)}."]
    interval = experiment.interval
    simulated = f" of {interval:g} in simulated time" if interval else ""
    facts.append(f"A control step{simulated} takes {duration(timing.step)}.")
    if experiment.replay:
        facts.append(f"A reset takes {duration(timing.reset)}{_replays(experiment)}.")
    count = solver_count(case) if case.solver.command else case.solver.count or 1
    run = timing.run(case.agent.steps, count, case.agent.validate_every != 0)
    facts.append(
        f"Training for {case.agent.steps} steps on {counted(count, 'solver')} will take "
        f"about {duration(run)}, and the agent's updates on top."
    )
    if experiment.cut_short:
        facts.append(
            f"To be brief, episodes were cut at {experiment.length} steps. --whole plays up to "
            f"{experiment.horizon}, and finds slower blow-ups."
        )
    yield "\n".join(_wrap(fact) for fact in facts)


def verdict(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings:
        what = f"{finding.level.capitalize()}: {finding.what}"
        parts = [what if "\n" in what else _wrap(what), _wrap(finding.advice, "  "), finding.log]
        yield "\n".join(filter(None, parts))
    levels = [finding.level for finding in findings]
    if faults := levels.count("fault"):
        yield f"Found {counted(faults, 'fault')}."
    else:
        yield "Found nothing certain." if "unsure" in levels else "Found no fault."


def _replays(experiment: Experiment) -> str:
    if not experiment.yardstick or experiment.yardstick.drift():
        return ""
    if share := experiment.yardstick.replay_share:
        return f", and replays with small errors that reach {share:.1g} of a signal's range"
    return ", and replays exactly"


def _controls(experiment: Experiment) -> Iterator[list[str]]:
    for name, control in experiment.actions.declared.items():
        neutral = experiment.actions.neutral[name]
        kind = "" if isinstance(control, Box) else "choices "
        bounds = _ranges(control.low, control.high)
        yield [name, str(control.shape), kind + bounds, _ranges(neutral, neutral)]


def _ranges(low: Array, high: Array) -> str:
    """Each value's own, if they are few and differ."""
    if low.size > _LISTED or not (np.ptp(low) or np.ptp(high)):
        return _range(Extent(low, high))
    return ", ".join(_range(Extent(*pair)) for pair in zip(low.flat, high.flat, strict=True))


def _signals(experiment: Experiment) -> list[list[str]]:
    """A blow-up's last values would hide the rest, so failed episodes are left out."""
    neutral, *others = experiment.traces
    controlled = merged(t for t in others if not t.failed and t is not experiment.replay)
    task, rows = experiment.task, []
    assert task.interface
    controls = experiment.actions.declared
    design = set(design_names(task.settings, controls)).difference(controls)
    for key, extent in (merged([neutral]) | controlled).items():
        if key.kind == "signal":
            picks = [t for t in task.interface.observe if key.name in (t, Pick(t).signal)]
            uses = ["observed" if text == key.name else f"observed as {text}" for text in picks]
            if key.name == task.settings.reward:
                uses.append("the reward")
            if key.name in design:
                uses.append("the design")
        elif key == REWARD and task.computes_reward:
            uses = ["the reward"]
        elif key.name in task.interface.observe and task.settings.one_step:
            uses = ["observed at the start"]
        else:
            continue
        ranges = [_range(extents.get(key)) for extents in (neutral.extents, controlled)]
        name = key.name or task.settings.reward
        shape = task.interface.shapes.get(name) if key.kind == "observed" else None
        rows.append(
            [name, str(extent.low.shape if shape is None else shape), *ranges, ", ".join(uses)]
        )
    return rows


def _range(extent: Extent | None) -> str:
    """With enough digits to tell the ends apart, as for pressures about 1e5."""
    if not extent or not extent.low.size:
        return "-"
    low, high = float(extent.low.min()), float(extent.high.max())
    for digits in range(4, 13):
        ends = f"{low:.{digits}g}", f"{high:.{digits}g}"
        if abs(float(ends[0]) - low) + abs(float(ends[1]) - high) <= (high - low) / 50:
            return ends[0] if low == high else " to ".join(ends)
    return f"{low:.6g}"


def _table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = ("   ".join(map(str.ljust, row, widths)).rstrip() for row in [header, *rows])
    return "\n".join(lines)


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=indent,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
