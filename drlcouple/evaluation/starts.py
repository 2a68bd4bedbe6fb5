"""Whether test episodes differ and are unseen, and what their baseline holds."""

from __future__ import annotations

import logging
from collections.abc import Container, Mapping, Sequence
from typing import Any

from drlcouple.server.trial import Trial
from drlcouple.system.wording import counted
from drlcouple.task.actions import Actions
from drlcouple.task.baseline import describe_baseline
from drlcouple.task.episode import Episode, Plan, Step
from drlcouple.task.listeners import Listener

log = logging.getLogger(__name__)


class Starts(Listener):
    """Seeds that differ do not make episodes that differ, unless the solver draws on them."""

    def __init__(self) -> None:
        self._starts: dict[tuple[int, ...], int] = {}
        self._actions: Actions | None = None

    def started(self, episode: Episode, step: Step) -> None:
        self._starts[episode.plan.key] = episode.start
        if not self._actions:
            self._actions = episode.declaration.actions
            log.info("%s", describe_baseline(self._actions))

    def figures(
        self, trial: Trial, sides: Sequence[Sequence[Plan]], seen: Container[int]
    ) -> dict[str, Any]:
        starts = [self._starts.get(plan.key) for plan in sides[0]]
        totals = [[trial.result(plan).total for plan in side] for side in sides]
        held = self._actions.neutral if self._actions else {}
        return {
            "baseline_controls": {name: value.tolist() for name, value in held.items()},
            "distinct_episodes": len(set(zip(starts, *totals, strict=True))),
            "seen_starts": sum(start in seen for start in starts),
        }


def warn_of_repeats(result: Mapping[str, Any], count: int) -> None:
    if (distinct := result["distinct_episodes"]) < count:
        log.warning("These %d seeds give only %s.", count, counted(distinct, "distinct episode"))
    if seen := result["seen_starts"]:
        log.warning("%d of %d episodes start as one in training did: not unseen.", seen, count)
