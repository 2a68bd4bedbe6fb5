"""A case's solvers behind Gymnasium's two interfaces."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from drlcouple.agent.spec import Spec
from drlcouple.case.reading import load_case, with_options
from drlcouple.errors import Error
from drlcouple.gym.lockstep import Lockstep, Outcome
from drlcouple.system.arrays import Array
from drlcouple.task.episode import Purpose

Info = dict[str, Any]


class CoupledEnv(gymnasium.Env[Array, Any]):
    """One solver of a case. The arguments are those of `CoupledVectorEnv`."""

    def __init__(
        self,
        case: Path | str,
        *,
        overrides: Mapping[str, Any] | None = None,
        purpose: Purpose = "train",
        gamma: float = 0.99,
        logs: Path | str | None = None,
    ) -> None:
        self._solvers = _launch(case, 1, overrides, purpose, gamma, logs)
        self.observation_space, self.action_space = _spaces(self._solvers)
        self._running = False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Array, Info]:
        _refuse_options(options)
        super().reset(seed=seed)
        outcome = self._solvers.reset({0: seed})[0]
        self._running = True
        return outcome.observation, outcome.info

    def step(self, action: Any) -> tuple[Array, float, bool, bool, Info]:
        if not self._running:
            raise gymnasium.error.ResetNeeded("no episode is running: call reset()")
        outcome = self._solvers.step({0: _row(action, self._solvers.spec)})[0]
        self._running = not (outcome.terminated or outcome.truncated)
        return (*outcome,)

    def close(self) -> None:
        self._solvers.close()


class CoupledVectorEnv(VectorEnv):
    """A case's solvers, which compute at the same time, each as one sub-environment.

    `solvers` defaults to the case's count. `overrides` has dotted keys, as for `--set`. `gamma` is
    the learner's discount, which sets what a divergence costs. `logs` is a folder in which to keep
    the solvers' output.
    """

    def __init__(
        self,
        case: Path | str,
        solvers: int | None = None,
        *,
        overrides: Mapping[str, Any] | None = None,
        purpose: Purpose = "train",
        gamma: float = 0.99,
        logs: Path | str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        self._mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self._mode}
        self._solvers = _launch(case, solvers, overrides, purpose, gamma, logs)
        self.num_envs = self._solvers.count
        self.single_observation_space, self.single_action_space = _spaces(self._solvers)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._latest: dict[int, Outcome] = {}

    def __enter__(self) -> CoupledVectorEnv:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Array, Info]:
        """Solver i gets `seed + i`. `options["reset_mask"]` says which solvers to reset."""
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", [True] * self.num_envs))
        _refuse_options(options)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise Error(f"reset_mask must hold a boolean for each of {self.num_envs} solvers")
        if not (self._latest or mask.all()):
            raise gymnasium.error.ResetNeeded("the first reset() must be of all solvers")
        seeds = self._seeds(seed)
        outcomes = self._solvers.reset({slot: seeds[slot] for slot in mask.nonzero()[0].tolist()})
        observations, *_, infos = self._batch(outcomes)
        return observations, infos

    def _seeds(self, seed: int | Sequence[int | None] | None) -> Sequence[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if isinstance(seed, int | np.integer):
            super().reset(seed=operator.index(seed))
            return range(seed, seed + self.num_envs)
        if len(seed) != self.num_envs or any(one is not None and one < 0 for one in seed):
            raise Error(f"seed must be a number from 0, or {self.num_envs} of them; got {seed}")
        return seed

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, Info]:
        over = _over(self._latest)
        if not self._latest or (over and self._mode == AutoresetMode.DISABLED):
            raise gymnasium.error.ResetNeeded("a solver has no episode running: call reset()")
        given = list(iterate(self.action_space, actions))
        if len(given) != self.num_envs:
            raise Error(f"got {len(given)} actions for {self.num_envs} solvers")
        spec = self._solvers.spec
        rows = {slot: _row(action, spec) for slot, action in enumerate(given) if slot not in over}
        outcomes = self._solvers.step(rows, restart=over)
        if self._mode != AutoresetMode.SAME_STEP or not (over := _over(outcomes)):
            return self._batch(outcomes)
        openings = self._solvers.step({}, restart=over)
        for slot, opening in openings.items():
            last = outcomes[slot]
            info = opening.info | {"final_obs": last.observation, "final_info": last.info}
            outcomes[slot] = last._replace(observation=opening.observation, info=info)
        batch = self._batch(outcomes)
        self._latest |= openings
        return batch

    def _batch(self, outcomes: Mapping[int, Outcome]) -> tuple[Array, Array, Array, Array, Info]:
        infos: Info = {}
        for slot, outcome in outcomes.items():
            infos = self._add_info(infos, outcome.info, slot)
        self._latest |= outcomes
        rows = (self._latest[slot][:4] for slot in range(self.num_envs))
        observations, rewards, terminated, truncated = map(np.array, zip(*rows, strict=True))
        return observations, rewards, terminated, truncated, infos

    def close_extras(self, **options: Any) -> None:
        self._solvers.close()


def _launch(
    case: Path | str,
    solvers: int | None,
    overrides: Mapping[str, Any] | None,
    purpose: Purpose,
    gamma: float,
    logs: Path | str | None,
) -> Lockstep:
    keys = with_options(overrides or {}, {"solvers": solvers})
    loaded = load_case(Path(case), keys, learning=False)
    return Lockstep(loaded, purpose, gamma, Path(logs).absolute() if logs else None)


def _spaces(solvers: Lockstep) -> tuple[spaces.Box, spaces.Space[Any]]:
    """Of one solver's observation, and of its action."""
    spec = solvers.spec
    parts: list[spaces.Space[Any]] = []
    if spec.continuous:
        parts.append(spaces.Box(-1.0, 1.0, (spec.continuous,), np.float32))
    if len(spec.choices) == 1:
        parts.append(spaces.Discrete(spec.choices[0]))
    elif spec.choices:
        parts.append(spaces.MultiDiscrete(list(spec.choices)))
    observation = spaces.Box(-np.inf, np.inf, (spec.observation_size,), solvers.dtype.type)
    return observation, spaces.Tuple(parts) if len(parts) > 1 else parts[0]


def _row(action: Any, spec: Spec) -> Array:
    """An action as the task takes it: the continuous values, then the choices."""
    mixed = spec.continuous and spec.choices and isinstance(action, tuple | list)
    row = np.concatenate([np.ravel(part) for part in (action if mixed else [action])], dtype=float)
    if len(row) != spec.action_size or not np.isfinite(row).all():
        raise Error(f"an action must be {spec.action_size} finite numbers; got {action!r:.200}")
    choices = row[spec.continuous :]
    if np.any((choices < 0) | (choices >= spec.choices) | (choices % 1 != 0)):
        raise Error(f"choices must be whole numbers from 0 and below {spec.choices}; got {choices}")
    return row


def _over(outcomes: Mapping[int, Outcome]) -> list[int]:
    return [slot for slot, outcome in outcomes.items() if outcome.terminated or outcome.truncated]


def _refuse_options(options: Info | None) -> None:
    if options:
        raise Error(f"reset() has no option {list(options)}; episode parameters are task.params")
