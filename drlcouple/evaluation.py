"""`eval`: a run's policy and the baseline on test episodes."""

from __future__ import annotations

import contextlib
import logging
import os
import statistics
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace

from drlcouple.actor import Actor
from drlcouple.case import Case, build_case, load_case
from drlcouple.collector import Collector
from drlcouple.episode import Episode, Plan
from drlcouple.errors import Error
from drlcouple.launcher import make_launcher
from drlcouple.learner import Learner
from drlcouple.preparation import cores, solver_count
from drlcouple.run import Run
from drlcouple.serving import collecting
from drlcouple.task import Task
from drlcouple.trial import Trial, trial_horizon

_EPISODES = 4
_SIDES = {False: "policy", True: "baseline"}
_WRITING_SECONDS = 3600  # for the fields of the last episode

log = logging.getLogger(__name__)


class _Examiner:
    """Directs the collector through one trial."""

    def __init__(self, collector: Collector, trial: Trial, actor: Actor) -> None:
        self._roster, self._trial, self._actor = collector.roster, trial, actor

    def plan(self, slot: int) -> Plan | None:
        return self._trial.take(slot, self._roster.active)

    def actor(self, episode: Episode) -> Actor:
        return self._actor

    def stepped(self, episode: Episode) -> None:
        pass

    def ended(self, episode: Episode) -> None:
        self._trial.record(episode)


def evaluate(
    run: Path | str,
    case: Path | str | None = None,
    episodes: int | None = None,
    save: Path | str | None = None,
    fields: bool = False,
    *,
    only: Literal["policy", "baseline"] | None = None,
    last: bool = False,
    force: bool = False,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Play test episodes under the policy, and the same ones under the neutral control.

    `case` replaces the solver, the episode length and the episode parameters. `save` is a new
    folder for the trajectories and, with `fields`, for what the solver writes. `only` leaves out
    the other half of the episodes and of the result.
    """
    stored = Run(Path(run))
    checkpoint = stored.checkpoint(last)
    own = stored.case({"agent.device": "cpu"})
    other = load_case(Path(case)) if case else None
    played = _with_solver_of(other, own) if other else own
    played = build_case(played.tables(), played.folder, overrides)
    code = stored.code(played)
    task = Task(played, code, checkpoint.facts.interface, force)
    actor = Learner(checkpoint.facts.interface.spec, played.agent, code, checkpoint).actor

    if fields and not save:
        raise Error("--fields needs --save, the folder to write them into")
    horizon = trial_horizon(played.task.episode_steps, checkpoint.facts.longest_episode)
    sides = [side for side, name in _SIDES.items() if only in (None, name)]
    keys = [(baseline, index) for baseline in sides for index in range(episodes or _EPISODES)]
    folders = _make_folders(Path(save), keys) if save else {}
    plans = [
        Plan(
            "test",
            (index,),
            horizon,
            baseline,
            folders[baseline, index] if fields else None,
            bool(save),
        )
        for baseline, index in keys
    ]
    trial = Trial(plans)
    _play(played, task, trial, actor, stored.logs)

    result: dict[str, Any] = {"policy_steps": checkpoint.facts.steps}
    for baseline in sides:
        prefix = "baseline_" * baseline
        returns, ran = trial.returns(baseline, actor.scaling.range), trial.episodes(baseline)
        result[f"{prefix}return"] = statistics.fmean(returns)
        result[f"{prefix}episodes"] = [
            {"seed": e.seed, "return": score, "steps": e.steps, "end": e.end}
            for e, score in zip(ran, returns, strict=True)
        ]
        for index, episode in enumerate(ran if save else ()):
            _save_trajectory(episode, folders[baseline, index] / "trajectory.npz")
    if not played.task.episode_steps and any(e.steps == horizon for e in trial.episodes(False)):
        log.warning(
            "Episodes were cut at %d steps. --set task.episode_steps=N changes that.", horizon
        )
    return result


def _with_solver_of(other: Case, own: Case) -> Case:
    params = other.task.params
    if params and isinstance(params, str):
        params = str(other.path(params))  # its own file, and not the run's of the same name
    task = replace(
        own.task, episode_steps=other.task.episode_steps, params=params or own.task.params
    )
    return replace(own, folder=other.folder, solver=other.solver, task=task)


def _play(case: Case, task: Task, trial: Trial, actor: Actor, logs: Path) -> None:
    with contextlib.ExitStack() as stack:
        count, launcher = 1, None
        if case.solver.command:
            count = min(solver_count(case), len(trial.plans), max(1, cores() // case.solver.ranks))
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="drlcouple-")))
            logs = logs if os.access(logs.parent, os.W_OK) else folder
            launcher = make_launcher(case, count, folder, logs, "eval")
        patience = _WRITING_SECONDS if trial.plans[0].output else 10
        serving = collecting(case, task, count, launcher, seconds_to_exit=patience)
        collector = stack.enter_context(serving)
        examiner = _Examiner(collector, trial, actor)
        while not trial.done:
            collector.turn(examiner)


def _make_folders(save: Path, keys: list[tuple[bool, int]]) -> dict[tuple[bool, int], Path]:
    folders = {(side, index): save / f"{_SIDES[side]}-{index}" for side, index in keys}
    if any(folder.is_dir() and any(folder.iterdir()) for folder in folders.values()):
        raise Error(f"{save} already holds an evaluation: choose another --save")
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    return folders


def _save_trajectory(episode: Episode, path: Path) -> None:
    """A signal that was not sent at some step reads NaN there."""
    steps = episode.trajectory
    shapes = {name: array.shape for step in steps for name, array in step.items()}
    columns: dict[str, Any] = {
        name: np.array([step.get(name, np.full(shape, np.nan)) for step in steps])
        for name, shape in shapes.items()
    }
    np.savez(path, **columns)
