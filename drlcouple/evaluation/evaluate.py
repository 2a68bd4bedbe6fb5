"""`eval`: a run's policy, the baseline and constant controls on test episodes."""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace

from drlcouple.agent.rewards import RewardRange
from drlcouple.case.reading import load_case, overridden
from drlcouple.case.settings import Case
from drlcouple.errors import Error
from drlcouple.evaluation.designs import LastDesigns
from drlcouple.evaluation.starts import Starts, warn_of_repeats
from drlcouple.launch.launcher import make_launcher
from drlcouple.launch.preparation import capacity, solver_count
from drlcouple.learning.frozen import refuse_changes
from drlcouple.learning.learner import frozen_actor
from drlcouple.server.startup import collecting
from drlcouple.server.trial import Trial, trial_horizon
from drlcouple.store.run import Run, template_serves
from drlcouple.system.processes import scratch_folder
from drlcouple.task.design import DesignTask
from drlcouple.task.episode import BASELINE, Constant, Controller, Plan
from drlcouple.task.kinds import make_task
from drlcouple.task.listeners import Listener
from drlcouple.task.returns import Result, Scorer
from drlcouple.task.task import Task
from drlcouple.task.trajectories import Trajectories

_EPISODES = 4
_WRITING_SECONDS = 3600  # for the fields of the last episode

log = logging.getLogger(__name__)


def evaluate(
    run: Path | str,
    case: Path | str | None = None,
    episodes: int | None = None,
    save: Path | str | None = None,
    fields: bool = False,
    *,
    constants: Sequence[Mapping[str, float]] = (),
    only: Literal["policy", "baseline"] | None = None,
    last: bool = False,
    force: bool = False,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Play test episodes under the policy, and the same ones under the neutral control.

    `case` replaces the solver, the episode length and the episode parameters. `save` is a new
    folder for the trajectories and, with `fields`, for what the solver writes. Each of `constants`
    plays them once more, with those controls held and the others neutral. `only` leaves out the
    policy's or the baseline's episodes, and their part of the result.
    """
    if fields and not save:
        raise Error("--fields needs --save, the folder to write them into")
    if episodes is not None and episodes < 1:
        raise Error(f"there must be at least one episode; got {episodes}")
    stored = Run(Path(run))
    checkpoint = stored.checkpoint(last)
    interface = checkpoint.facts.interface
    own = stored.case({"agent.device": "cpu"})
    other = load_case(Path(case)) if case else None
    played = _with_solver_of(other, own) if other else own
    played = overridden(played, overrides)
    refuse_changes(own, played)
    code = stored.code(played)
    task = make_task(played, code, interface, force)
    held = _constants(constants)
    if not force:  # or only the solver knows its bounds
        actions = task.admit({"controls": interface.controls}).actions
        for constant in held.values():
            actions.constant(dict(constant.values))
    actor = frozen_actor(interface.spec, played.agent, code, checkpoint)
    usual: dict[str, Controller] = {"policy": actor, "baseline": BASELINE}
    sides = {name: usual[name] for name in usual if only in (None, name)} | held

    numbers = range(episodes or _EPISODES)
    folders = _make_folders(Path(save), sides, numbers) if save else {}
    horizon = trial_horizon(played.task.episode_steps, checkpoint.facts.longest_episode)
    plans = {
        name: [
            Plan("test", (n,), horizon, controller, folders[name, n] if fields else None)
            for n in numbers
        ]
        for name, controller in sides.items()
    }
    every = list(itertools.chain(*plans.values()))
    trajectories = Trajectories(every if save else ())
    designs = LastDesigns(task) if isinstance(task, DesignTask) else None
    kept = stored.template if not other and template_serves(stored, played) else None
    starts = Starts()
    listeners = filter(None, [trajectories, starts, designs])
    waits = checkpoint.facts.waits if played.solver == own.solver else {}
    trial = _play(played, task, every, listeners, stored.logs, kept, waits)
    for (name, number), folder in folders.items():
        columns: dict[str, Any] = trajectories.columns(plans[name][number])
        np.savez(folder / "trajectory.npz", **columns)

    longest = checkpoint.facts.longest_episode if not other else 0
    scorer = Scorer(played.task.episode_steps, longest, map(trial.result, every))
    result: dict[str, Any] = {"policy_steps": checkpoint.facts.steps}
    for name, side in plans.items():
        outcome = _outcome(map(trial.result, side), scorer, actor.scaling.range)
        if designs:
            designs.add_to(outcome, side)
        if name in held:
            controls = {"controls": dict(held[name].values)}
            result.setdefault("constants", []).append(controls | outcome)
        else:
            prefix = "baseline_" if name == "baseline" else ""
            result |= {prefix + key: outcome[key] for key in outcome}
    result |= starts.figures(trial, list(plans.values()), checkpoint.facts.starts)
    if not played.task.one_step:
        warn_of_repeats(result, len(numbers))
    cut = any(trial.result(plan).steps == horizon for plan in every)
    if cut and not played.task.episode_steps:
        log.warning(
            "Episodes were cut at %d steps. --set task.episode_steps=N changes that.", horizon
        )
    return result


def _constants(constants: Sequence[Mapping[str, float]]) -> dict[str, Constant]:
    held: dict[str, Constant] = {}
    for number, given in enumerate(constants):
        try:
            values = tuple((name, float(given[name])) for name in sorted(given))
        except (TypeError, ValueError):
            values = ()
        if not values:
            raise Error(f"a constant gives one number for each control that it names; got {given}")
        if Constant(values) in held.values():
            raise Error(f"the constant {dict(values)} is given twice")
        held[f"constant-{number}"] = Constant(values)
    return held


def _outcome(results: Iterable[Result], scorer: Scorer, known: RewardRange) -> dict[str, Any]:
    episodes: list[dict[str, Any]] = []
    for result in results:
        score = scorer.score(result, known)
        how = {"steps": result.steps, "end": result.end, "short": score.short}
        episodes.append({"seed": result.seed, "return": score.value, **how})
    return {"return": statistics.fmean(e["return"] for e in episodes), "episodes": episodes}


def _with_solver_of(other: Case, own: Case) -> Case:
    params = other.task.params
    if params and isinstance(params, str):
        params = str(other.path(params))  # its own file, and not the run's of the same name
    steps = other.task.episode_steps or (own.task.episode_steps if own.task.design else None)
    task = replace(own.task, episode_steps=steps)
    if params or other.task.pinned:
        task = replace(task, params=params or task.params, pinned=other.task.pinned)
    return replace(other, task=task, agent=own.agent)


def _play(
    case: Case,
    task: Task,
    plans: Sequence[Plan],
    listeners: Iterable[Listener],
    logs: Path,
    kept: Path | None,
    waits: Mapping[str, float],
) -> Trial:
    with contextlib.ExitStack() as stack:
        count, launcher = 1, None
        if case.solver.command:
            count = min(solver_count(case), len(plans), capacity(case))
            folder = stack.enter_context(scratch_folder())
            logs = logs if os.access(logs.parent, os.W_OK) else folder
            launcher = make_launcher(case, count, folder, logs, "eval", kept)
        seconds = _WRITING_SECONDS if plans[0].output else 10
        serving = collecting(case, task, count, launcher, seconds_to_exit=seconds)
        collector = stack.enter_context(serving)
        collector.solvers.timeouts.expect(waits)
        trial = Trial(plans, collector.slots)
        listeners = [trial, *listeners]
        while not trial.done:
            collector.turn(trial.take, listeners)
    return trial


def _make_folders(save: Path, sides: Iterable[str], numbers: range) -> dict[tuple[str, int], Path]:
    """Two evaluations in one folder would be taken for one."""
    if any(any(save.glob(f"{name}-[0-9]*/*")) for name in ("policy", "baseline", "constant")):
        raise Error(f"{save} already holds an evaluation: choose another --save")
    folders = {(name, number): save / f"{name}-{number}" for name in sides for number in numbers}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    return folders
