"""`eval`: a run's policy, the baseline and constant controls on test episodes."""

from __future__ import annotations

import contextlib
import logging
import os
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from drlcouple.case.reading import build_case, load_case
from drlcouple.case.settings import Case
from drlcouple.errors import Error
from drlcouple.launch.launcher import make_launcher
from drlcouple.launch.preparation import capacity, solver_count
from drlcouple.learning.actor import Actor
from drlcouple.learning.frozen import refuse_changes
from drlcouple.learning.learner import frozen_actor
from drlcouple.server.examiner import Examiner
from drlcouple.server.startup import collecting
from drlcouple.server.trial import Constant, Trial, trial_horizon
from drlcouple.store.run import Run, template_serves
from drlcouple.system.processes import scratch_folder
from drlcouple.task.design import ValuedDesign, make_task
from drlcouple.task.episode import Episode, Plan
from drlcouple.task.task import Task

_EPISODES = 4
_USUAL = ("policy", "baseline")
_WRITING_SECONDS = 3600  # for the fields of the last episode

log = logging.getLogger(__name__)


class _Side(NamedTuple):
    """One of the controllers that are compared."""

    name: str
    baseline: bool
    constant: Constant = ()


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
    played = build_case(played.tables(), played.folder, overrides)
    refuse_changes(own, played)
    code = stored.code(played)
    task = make_task(played, code, interface, force)
    sides = _sides(only, constants)
    # Found out before any solver starts. With `force`, only the solver knows its bounds.
    for values in () if force else constants:
        task.admit({"controls": interface.controls}).actions.constant(values)
    actor = frozen_actor(interface.spec, played.agent, code, checkpoint)

    keys = [(side, number) for side in sides for number in range(episodes or _EPISODES)]
    folders = _make_folders(Path(save), keys) if save else {}
    horizon = trial_horizon(played.task.episode_steps, checkpoint.facts.longest_episode)
    plans = [
        Plan(
            "test",
            (number,),
            horizon,
            baseline=side.baseline,
            constant=side.constant,
            output=folders[side, number] if fields else None,
            record=bool(save),
        )
        for side, number in keys
    ]
    trial = Trial(plans)
    kept = stored.template if not other and template_serves(stored, played) else None
    designs = _play(played, task, trial, actor, stored.logs, kept)

    result: dict[str, Any] = {"policy_steps": checkpoint.facts.steps}
    cut, alike = False, (episodes or _EPISODES) > 1 and not played.task.one_step
    for side in sides:
        ran = trial.episodes(side.baseline, side.constant)
        outcome = _outcome(ran, trial.returns(side.baseline, actor.scaling.range, side.constant))
        if played.task.design:
            _add_designs(outcome, [designs.get(episode) for episode in ran])
        if side.constant:
            result.setdefault("constants", []).append({"controls": dict(side.constant)} | outcome)
        else:
            result |= {"baseline_" * side.baseline + key: outcome[key] for key in outcome}
        for number, episode in enumerate(ran if save else ()):
            columns: dict[str, Any] = episode.columns()
            np.savez(folders[side, number] / "trajectory.npz", **columns)
        cut |= any(episode.steps == horizon for episode in ran)
        alike &= len({episode["return"] for episode in outcome["episodes"]}) == 1
    if alike:
        log.warning(
            "Every seed gave the same returns. If the solver ignores the seed, this is the one "
            "episode that training and validation played too, and no test on unseen starts. In "
            "OpenFOAM, list several startTimes."
        )
    if cut and not played.task.episode_steps:
        log.warning(
            "Episodes were cut at %d steps. --set task.episode_steps=N changes that.", horizon
        )
    return result


def _sides(only: str | None, constants: Sequence[Mapping[str, float]]) -> list[_Side]:
    sides = [_Side(name, name == "baseline") for name in _USUAL if only in (None, name)]
    for number, values in enumerate(constants):
        try:
            constant = tuple((name, float(values[name])) for name in sorted(values))
        except (TypeError, ValueError):
            constant = ()
        if not constant:
            raise Error(f"a constant gives one number for each control that it names; got {values}")
        if any(side.constant == constant for side in sides):
            raise Error(f"the constant {dict(constant)} is given twice")
        sides.append(_Side(f"constant-{number}", True, constant))
    return sides


def _outcome(episodes: Sequence[Episode], returns: Sequence[float]) -> dict[str, Any]:
    return {
        "return": statistics.fmean(returns),
        "episodes": [
            {"seed": episode.seed, "return": score, "steps": episode.steps, "end": episode.end}
            for episode, score in zip(episodes, returns, strict=True)
        ],
    }


def _add_designs(outcome: dict[str, Any], last: Sequence[ValuedDesign | None]) -> None:
    """Each episode's, and the side's own if its episodes agree. A diverged one has none."""
    episodes = outcome["episodes"]
    for episode, found in zip(episodes, last, strict=True):
        episode |= dict.fromkeys(ValuedDesign._fields)
        if found:
            episode |= found._asdict()
            episode["design"] = {name: array.tolist() for name, array in found.design.items()}
    agree = all(episode["design"] == episodes[0]["design"] for episode in episodes)
    outcome["design"] = episodes[0]["design"] if agree else None
    outcome["value"] = statistics.fmean(e["value"] for e in episodes) if all(last) else None


def _with_solver_of(other: Case, own: Case) -> Case:
    params = other.task.params
    if params and isinstance(params, str):
        params = str(other.path(params))  # its own file, and not the run's of the same name
    steps = other.task.episode_steps or (own.task.episode_steps if own.task.design else None)
    task = replace(own.task, episode_steps=steps)
    if params or other.task.pinned:
        task = replace(task, params=params or task.params, pinned=other.task.pinned)
    return replace(own, folder=other.folder, solver=other.solver, task=task)


def _play(
    case: Case, task: Task, trial: Trial, actor: Actor, logs: Path, kept: Path | None
) -> dict[Episode, ValuedDesign]:
    with contextlib.ExitStack() as stack:
        count, launcher = 1, None
        if case.solver.command:
            count = min(solver_count(case), len(trial.plans), capacity(case))
            folder = stack.enter_context(scratch_folder())
            logs = logs if os.access(logs.parent, os.W_OK) else folder
            launcher = make_launcher(case, count, folder, logs, "eval", kept)
        patience = _WRITING_SECONDS if trial.plans[0].output else 10
        serving = collecting(case, task, count, launcher, seconds_to_exit=patience)
        collector = stack.enter_context(serving)
        examiner = Examiner(collector, trial, actor)
        while not trial.done:
            collector.turn(examiner)
    return examiner.designs


def _make_folders(save: Path, keys: list[tuple[_Side, int]]) -> dict[tuple[_Side, int], Path]:
    """Two evaluations in one folder would be taken for one."""
    if any(any(save.glob(f"{name}-[0-9]*/*")) for name in (*_USUAL, "constant")):
        raise Error(f"{save} already holds an evaluation: choose another --save")
    folders = {(side, number): save / f"{side.name}-{number}" for side, number in keys}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    return folders
