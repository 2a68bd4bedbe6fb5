"""`gym`: any Gymnasium environment as a solver."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from drlcouple.errors import Error
from drlcouple.wire.client import connect
from drlcouple.wire.controls import Box, Choice, Control

_Reader = Callable[[Mapping[str, Any]], Any]  # from the controls to (a part of) the action


def run_environment(env_id: str, arguments: Mapping[str, Any]) -> None:
    """Play episodes until the server says stop. `arguments` are for `gymnasium.make`."""
    try:
        env = gymnasium.make(env_id, **arguments)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise Error(f"cannot make the environment {env_id!r}: {error}") from None
    with env:
        declared: dict[str, Control] = {}
        read = _declare(env.action_space, "action", declared)
        if not declared:
            raise Error(f"{env_id} has nothing to control: its action space is {env.action_space}")
        with connect(declared) as link:
            for episode in link:
                observation, _ = env.reset(seed=episode.seed, options=episode.params or None)
                reward, terminated, truncated = 0.0, False, False
                while controls := episode.exchange(
                    _signals(env.observation_space, "observation", observation)
                    | {"reward": reward},
                    terminated,
                    truncated,
                ):
                    observation, earned, terminated, truncated, _ = env.step(read(controls))
                    reward = float(np.asarray(earned).item())


def _members(space: spaces.Dict | spaces.Tuple[Any]) -> dict[Any, spaces.Space[Any]]:
    return dict(space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def _signals(space: spaces.Space[Any], name: str, value: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = (_signals(s, f"{name}.{key}", value[key]) for key, s in _members(space).items())
        return {name: signal for part in parts for name, signal in part.items()}
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return {name: np.asarray(value, space.dtype)}
    if not space.is_np_flattenable:
        raise Error(f"{name} is {space}, whose size varies, but a signal keeps its shape")
    # Categories have no order, so they are sent one-hot.
    return {name: np.asarray(spaces.flatten(space, value), np.float32)}


def _declare(space: spaces.Space[Any], name: str, declared: dict[str, Control]) -> _Reader:
    """Add the controls that stand for `space` to `declared`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = {key: _declare(s, f"{name}.{key}", declared) for key, s in _members(space).items()}
        if isinstance(space, spaces.Dict):
            return lambda controls: {key: read(controls) for key, read in parts.items()}
        return lambda controls: tuple(read(controls) for read in parts.values())
    if isinstance(space, spaces.Box):
        return _declare_box(space, name, declared)
    if isinstance(space, spaces.Discrete):
        if space.n > 1:
            # Options that straddle 0 are amounts. From 0 upwards they may be mere labels.
            signed = space.start < 0 < space.start + space.n
            declared[name] = Choice(int(space.n), neutral=-space.start if signed else None)
        return lambda controls: int(space.start) + controls.get(name, 0)
    if isinstance(space, spaces.MultiBinary):
        declared[name] = Choice(2, space.shape)
        return lambda controls: np.asarray(controls[name], space.dtype)
    if isinstance(space, spaces.MultiDiscrete):
        # The entries of one Choice all have the same number of options, and these need not.
        sizes = zip(space.nvec.flat, space.start.flat, strict=True)
        entries = (spaces.Discrete(int(n), start=int(start)) for n, start in sizes)
        read = _declare(spaces.Tuple(entries), name, declared)
        return lambda controls: np.reshape(read(controls), space.shape).astype(space.dtype)
    raise Error(
        f"{name} is {space}, but an action must be a Box, Discrete, MultiDiscrete or MultiBinary, "
        "or a Dict or Tuple of these"
    )


def _declare_box(space: spaces.Box, name: str, declared: dict[str, Control]) -> _Reader:
    if not space.is_bounded():
        raise Error(
            f"{name} is {space}, but a control needs finite bounds: give the environment an "
            "action space with the range that the agent may use"
        )
    low, high = space.low.astype(np.float64), space.high.astype(np.float64)
    whole = not np.issubdtype(space.low.dtype, np.floating)
    # Each whole number gets an equal share of the range, and an entry that is fixed gets a range.
    margin = np.where(whole | (low == high), 0.5, 0.0)
    declared[name] = Box(low - margin, high + margin)

    def read(controls: Mapping[str, Any]) -> Any:
        value = controls[name]
        return np.asarray(np.clip(np.rint(value) if whole else value, low, high), space.dtype)

    return read
