"""Saying what "without control" means for a solver."""

from __future__ import annotations

from drlcouple.system.arrays import Array
from drlcouple.task.actions import Actions

_LISTED = 6


def describe_baseline(actions: Actions) -> str:
    held = [f"{name} = {_spelled(value)}" for name, value in actions.neutral.items()]
    more = f" and {len(held) - _LISTED} more" if len(held) > _LISTED else ""
    text = f"The baseline holds {', '.join(held[:_LISTED])}{more}."
    if guessed := ", ".join(actions.guessed[:_LISTED]):
        text += f" For {guessed} that is a guess: task.neutral sets the uncontrolled value."
    return text


def _spelled(value: Array) -> str:
    low, high = value.min(), value.max()
    if low == high:
        return f"{low:g}"
    if value.size > _LISTED:
        return f"{low:g} to {high:g}"
    return f"[{', '.join(f'{number:g}' for number in value.flat)}]"
