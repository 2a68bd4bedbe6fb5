"""Finding an episode's parameter that neither the solver nor the task reads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from drlcouple.errors import Error, SolverError
from drlcouple.task.ends import Cause
from drlcouple.task.episode import Episode

_EARLY_ENDS = 20  # that count as one whole episode, since a parameter may be read late


class UnusedParams:
    """A solver lists what it can read as it greets, or says after an episode what it has not."""

    def __init__(self, task_can_read: bool) -> None:
        self._task_can_read = task_can_read
        self._read = {"output"}  # an offer, which a solver need not take
        self._chances: Counter[str] = Counter()
        self._listed: dict[int, list[str] | None] = {}  # by slot
        self._awaited: dict[int, tuple[set[str], int]] = {}

    def greeted(self, slot: int, hello: Mapping[str, Any]) -> None:
        self._listed[slot] = _names(hello, "params")
        self._awaited.pop(slot, None)

    def offered(self, episode: Episode) -> None:
        listed = self._listed[episode.slot]
        if listed is not None and episode.plan.rewarded and not self._task_can_read:
            self._judge(set(episode.params), set(episode.params) - set(listed), _EARLY_ENDS, listed)

    def ended(self, episode: Episode, cause: Cause) -> None:
        # Without rewards, the task's functions are not called.
        if not (episode.params and episode.steps and episode.plan.rewarded):
            return
        self._read |= episode.read_params
        names, chances = set(episode.params), _chances(episode, cause)
        if (listed := self._listed[episode.slot]) is None:
            self._awaited[episode.slot] = names, chances
        else:
            self._judge(names, names - set(listed), chances, listed)

    def heard(self, slot: int, header: Mapping[str, Any]) -> None:
        """For an episode's first signals, and for a goodbye."""
        if awaited := self._awaited.pop(slot, None):
            names, chances = awaited
            unread = header.get("unread")
            missed = {name for name in names if isinstance(unread, list) and name in unread}
            self._judge(names, missed, chances, None)

    def _judge(
        self, names: set[str], unread: set[str], chances: int, listed: list[str] | None
    ) -> None:
        self._read |= names - unread
        self._chances.update(dict.fromkeys(unread, chances))
        if unused := sorted(n for n in unread - self._read if self._chances[n] >= _EARLY_ENDS):
            raise Error(_complaint(unused, listed))


def _chances(episode: Episode, cause: Cause) -> int:
    at_own_limit = cause.kind == "left" and not episode.pending
    if at_own_limit or episode.steps == episode.plan.horizon:
        return _EARLY_ENDS
    return 1 if cause.kind in ("terminated", "left") else 0


def _names(header: Mapping[str, Any], key: str) -> list[str] | None:
    names = header.get(key)
    if names is None or (isinstance(names, list) and all(isinstance(n, str) for n in names)):
        return names
    raise SolverError(f"its {key} must be a list of names; got {names!r:.80}")


def _complaint(unused: list[str], listed: list[str] | None) -> str:
    problem = f"task.params has {_quoted(unused)}, which neither the solver nor the task reads."
    if listed is None:
        return (
            f"{problem} Correct or remove that. A solver that reads a parameter in rare episodes "
            "only can name its `params` as it connects."
        )
    if not listed:
        return f"{problem} This solver takes no parameters: change its own files instead."
    return f"{problem} The solver takes {_quoted(listed)}."


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
