"""From the task's mirror images of signals and controls to a group that networks can use."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from drlcouple.agent.spec import Shuffle, Symmetry
from drlcouple.errors import Error
from drlcouple.system.arrays import Array, Arrays
from drlcouple.task.actions import Actions, in_units
from drlcouple.task.observations import Observer

_LARGEST_GROUP = 48  # the cube's


def find_symmetries(
    name: str, images: Callable[..., Any], observer: Observer, actions: Actions, signals: Arrays
) -> tuple[Symmetry, ...]:
    """Call `images` on two made-up steps, and see where each value goes.

    Returns the group that the images generate, the identity first.
    """
    rng, agents = np.random.default_rng(0), actions.agents

    def flatten(signals: Arrays, controls: Arrays) -> tuple[Array, Array]:
        frame = observer.observe(signals, controls, agents, None)[:, :width]
        units = [in_units(actions.declared[key], controls[key]) for key in actions.columns]
        return frame, np.concatenate([unit.reshape(agents, -1) for unit in units], 1)

    width = sum(part.size for part in observer.parts(signals, actions.neutral, agents))
    steps = []
    for _ in range(2):
        made_up = {key: np.asarray(rng.normal(size=a.shape)) for key, a in signals.items()}
        controls = {
            key: np.asarray(rng.uniform(control.low, control.high, control.shape))
            for key, control in actions.declared.items()
        }
        found = _images(name, images, made_up, controls)
        steps.append([flatten(*step) for step in [(made_up, controls), *found]])
    (first, *firsts), (second, *seconds) = steps
    generators = []
    for one, other in zip(firsts, seconds, strict=True):
        frame = _shuffle(first[0], second[0], one[0], other[0])
        action = _shuffle(first[1], second[1], one[1], other[1])
        if not frame:
            raise Error(
                f"{name} must only reorder observed values and change their signs. Does "
                "task.observe leave out the mirror image of a value, or task.scale treat it apart?"
            )
        sizes = np.array([0] * len(actions.neutral_action) + actions.choices)
        if not action or any(action.offset) or (sizes[list(action.index)] != sizes).any():
            raise Error(
                f"{name} must only reorder controls and reflect them about the middle of their "
                "range, so that each bound lands on a bound"
            )
        generators.append(Symmetry(frame, action))
    return _group(name, generators)


def _images(
    name: str, images: Callable[..., Any], signals: Arrays, controls: Arrays
) -> list[tuple[Arrays, Arrays]]:
    originals = signals, controls
    found = images(*({key: array.copy() for key, array in part.items()} for part in originals))
    pairs = []
    for pair in found if isinstance(found, list) and found else [found]:
        match pair:
            case (Mapping(), Mapping()):
                pass
            case _:
                raise Error(f"{name} must return (signals, controls), or a list of such pairs")
        for old, new in zip(originals, pair, strict=True):
            for key, value in new.items():
                if key in old and np.shape(value) != old[key].shape:
                    raise Error(f"{name} gives {key!r} the shape {np.shape(value)}")
        if unknown := pair[1].keys() - controls.keys():
            raise Error(f"{name} returns {sorted(unknown)}, and the controls are {list(controls)}")
        changed = [{key: np.asarray(value) for key, value in part.items()} for part in pair]
        pairs.append((signals | changed[0], controls | changed[1]))
    return pairs


def _shuffle(first: Array, second: Array, image: Array, other_image: Array) -> Shuffle | None:
    """Each difference between the two steps is unique, so its size tells where it came from."""
    before, after = (second - first).ravel(), (other_image - image).ravel()
    source = np.empty(len(before), int)
    source[np.abs(after).argsort()] = np.abs(before).argsort()
    sign = np.where(after * before[source] < 0, -1, 1)
    if not np.allclose(after, sign * before[source], rtol=1e-6, atol=0):
        return None
    offset = image.ravel() - sign * first.ravel()[source]
    offset[np.abs(offset) < 1e-6 * np.abs(before).max()] = 0
    # Agents may change places, but each must see the same change.
    rows = np.stack([source % first.shape[1], sign, offset.round(9)]).reshape(3, *first.shape)
    if (rows != rows[:, :1]).any():
        return None
    index, sign, offset = rows[:, 0]
    return Shuffle(tuple(map(int, index)), tuple(map(int, sign)), tuple(map(float, offset)))


def _after(outer: Shuffle, inner: Shuffle) -> Shuffle:
    at, sign = list(outer.index), np.array(outer.sign)
    index, signs = np.array(inner.index)[at], sign * np.array(inner.sign)[at]
    offset = outer.apply(np.array(inner.offset)).round(9)
    return Shuffle(tuple(index.tolist()), tuple(signs.tolist()), tuple(offset.tolist()))


def _group(name: str, generators: list[Symmetry]) -> tuple[Symmetry, ...]:
    frame, action = generators[0].frame, generators[0].action
    group = [Symmetry(Shuffle.identity(len(frame.index)), Shuffle.identity(len(action.index)))]
    for member in group:
        for step in generators:
            new = Symmetry(_after(step.frame, member.frame), _after(step.action, member.action))
            if new not in group:
                group.append(new)
        if len(group) > _LARGEST_GROUP:
            raise Error(f"{name}, applied again and again, gives over {_LARGEST_GROUP} images")
    if len({member.frame for member in group}) < len(group) or len(group) == 1:
        raise Error(f"{name} leaves all that is observed as it is")
    return tuple(group)
