"""What the episodes of a check show to be wrong, and what to do about it."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterator
from typing import Literal, NamedTuple

from drlcouple.check.experiment import Experiment
from drlcouple.check.stillness import constant_reward, dead_probes
from drlcouple.check.traces import REWARD, Trace, Yardstick, merged

_LISTED = 8
_RESET = (
    "Make a reset restore all that a step changes (older time levels, the time, the last control "
    "and its ramp, running means), and draw random numbers from the episode's seed alone. A solver "
    "that cannot may exit after each episode; in OpenFOAM, set `reset restart;`."
)
_UNSTABLE = (
    "A policy will try such controls. Shorten the solver's time step, refine its mesh or ramp the "
    "control between steps; or narrow the bounds."
)
_INFEASIBLE = (
    "Training learns to avoid such designs, and never reports one, but each costs a solve. If you "
    "can, narrow the bounds."
)


class Finding(NamedTuple):
    """An `unsure` one would be a fault, had the episodes not been cut short."""

    level: Literal["fault", "unsure", "note"]
    what: str
    advice: str
    log: str = ""


def diagnose(experiment: Experiment) -> list[Finding]:
    found = list(_failures(experiment))
    if experiment.yardstick:
        found += _drift(experiment.yardstick)
        found += _idle_controls(experiment)
        found += _stillness(experiment)
    return found


def _failures(experiment: Experiment) -> Iterator[Finding]:
    first, failed = experiment.traces[0], [trace for trace in experiment.traces if trace.failed]
    if not first.steps and not first.failed:
        yield Finding(
            "fault",
            "The solver ended the episode before its first step.",
            "Look at what it passes as terminated or truncated in its first exchange.",
        )
    sooner = (
        t for t in experiment.bounds.values() if t.end == "truncated" and t.steps < first.steps
    )
    for trace in itertools.islice(sooner, 1):
        yield Finding(
            "note",
            f"The solver leaves {_when(trace)}, and goes on for longer without control.",
            "Training avoids that as it avoids a blow-up. If it is a final state, pass terminated.",
        )
    # A design that cannot be solved may say so by its value.
    suspects = [first] if experiment.task.settings.one_step else failed
    bad_rewards = [trace for trace in suspects if trace.bad_reward]
    for trace in bad_rewards[:1]:
        yield Finding(
            "fault",
            f"The reward is not finite {_when(trace)}, although the other signals are.",
            f"Look in {experiment.task.settings.reward!r} for a division by zero, or a root or "
            "logarithm of a negative number. Training would count each such step as a blow-up.",
        )
    for trace in [trace for trace in failed if trace.end == "lost"][:1]:
        advice = (
            "If its log shows an adaptive time step that shrinks without end, it has blown up: "
            "narrow the bounds. Otherwise see whether it ran out of memory, or needs a longer "
            "solver.step_timeout."
        )
        yield Finding("fault", f"The solver was lost {_how(trace)}", advice, trace.log)
    yield from _blow_ups(
        experiment, [t for t in failed if t not in bad_rewards and t.end != "lost"]
    )


def _blow_ups(experiment: Experiment, blown: list[Trace]) -> Iterator[Finding]:
    one_step = experiment.task.settings.one_step
    if experiment.traces[0] in blown:
        advice = (
            "Make it run uncontrolled first: shorten its time step, and see that every probe lies "
            "in the flow. If a signal is meant to grow so much, raise task.divergence."
        )
        if one_step:
            advice = "Set task.neutral to a design that can be solved: it is the baseline."
        yield Finding("fault", f"The solver fails {_how(blown[0])}", advice, blown[0].log)
        return
    bad_starts = [trace for trace in blown if trace.start and not trace.extents]
    for trace in bad_starts[:1]:
        advice = (
            "No control had acted yet. See that every start which the seed and task.params can "
            "give is one that it can solve, and that a reset restores all that a step changes."
        )
        yield Finding("fault", f"The solver fails {_how(trace)}", advice, trace.log)
    blown = [trace for trace in blown if trace not in bad_starts]
    # A failure where the same start and controls had none before was left behind by a reset.
    stale = [trace for trace in blown if trace is experiment.replay or not trace.extents]
    for trace in stale[:1]:
        what = f"A reset does not replay. After other episodes, the solver fails {_how(trace)}"
        yield Finding("fault", what, _RESET, trace.log)
    blown = [trace for trace in blown if trace not in stale]
    bounds = {key: trace for key, trace in experiment.bounds.items() if trace in blown}
    alone = {side for side, names in bounds if len(names) == 1}
    blamed = [t for (side, names), t in bounds.items() if len(names) == 1 or side not in alone]
    for index, trace in enumerate(blamed or blown[:1]):
        what, log = f"The solver blows up {_how(trace)}", "" if index else trace.log
        yield (
            Finding("note", what, _INFEASIBLE)
            if one_step
            else Finding("fault", what, _UNSTABLE, log)
        )


def _when(trace: Trace) -> str:
    step = f"in step {trace.steps + 1}" if trace.extents else "at the start"
    return f"{step} of the episode with {trace.name}"


def _how(trace: Trace) -> str:
    return f"{_when(trace)}: {textwrap.indent(trace.cause, '  ').strip().rstrip('.')}."


def _drift(yardstick: Yardstick) -> Iterator[Finding]:
    if drift := yardstick.drift():
        what = "the reward" if drift.key == REWARD else repr(drift.key.name)
        when = f"after step {drift.step}" if drift.step else "at the start"
        yield Finding(
            "fault",
            f"A reset does not replay: with the same seed and controls, {what} differs by "
            f"{drift.gap:.3g} {when}.",
            f"{_RESET} Until then, the controls' effects cannot be told from this noise.",
        )


def _absent(experiment: Experiment, what: str, advice: str) -> Finding:
    if not experiment.cut_short:
        return Finding("fault", what, advice)
    short = f"Episodes were cut at {experiment.length} steps. If it may take longer, use --whole."
    return Finding("unsure", what, f"{advice} {short}")


def _idle_controls(experiment: Experiment) -> Iterator[Finding]:
    neutral, traces = experiment.traces[0], experiment.traces
    # A sparse reward, or one that is paid for lasting, need not answer a nudge.
    dense = not constant_reward([neutral]) and all(t.end != "terminated" for t in traces)
    for label, moved in experiment.doubted.items():
        if experiment.task.settings.one_step:
            yield Finding(
                "fault",
                f"The control {label} has no effect on the value of any design that was tried.",
                "See that the solver applies it, or remove it.",
            )
        elif experiment.sensed(moved):
            if dense and REWARD not in moved:
                yield _absent(
                    experiment,
                    f"The control {label} changes the signals, but has no effect on the reward.",
                    "Reward something that it acts on, or remove it.",
                )
        elif REWARD in moved and not experiment.task.computes_reward:
            yield Finding(
                "note",
                f"The control {label} changes the reward, but no other signal.",
                "If the reward holds the control's cost, see that the control reaches the flow.",
            )
        else:
            yield _absent(
                experiment,
                f"The control {label} has no effect on any signal.",
                "See that the solver applies it, that its bounds are large enough in the solver's "
                "units, and that some signal lies where it acts. In OpenFOAM, look at its `gain`.",
            )


def _stillness(experiment: Experiment) -> Iterator[Finding]:
    traces = experiment.traces
    if experiment.task.settings.one_step:  # its conditions may be fixed, and its value was nudged
        return
    if constant_reward(traces):
        yield _absent(
            experiment,
            f"The reward is constant: it was {merged(traces)[REWARD].low.mean():.6g} at every "
            "step, so there is nothing to learn.",
            "Compute it from signals that the controls change.",
        )
    for name, dead in dead_probes(traces, experiment.task).items():
        listed = ", ".join(f"{name}[{index}]" for index in dead[:_LISTED]) or name
        more = f" and {len(dead) - _LISTED} more" if len(dead) > _LISTED else ""
        yield _absent(
            experiment,
            f"{'Dead probes' if len(dead) > 1 else 'A dead probe'}: {listed}{more} never changed, "
            "whatever the controls and the seed.",
            "Such a probe lies in a solid, on a fixed boundary or in undisturbed flow, or is never "
            "updated. Move it, or leave it out of task.observe, which takes indices like p[1:].",
        )
