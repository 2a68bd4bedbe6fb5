"""Which design is the best, and saying so."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drlcouple.store.designs import table

_LISTED = 16  # sets of conditions
_STANDARD_ERRORS = 2.0  # taken off a design's mean when it is ranked
_ROUNDING = 1e-9  # of the best value


@dataclass(slots=True)
class _Entry:
    """All evaluations of one design under the same conditions."""

    first: table.Row
    repeats: int = 0
    mean: float = 0.0


class Ranking:
    """A design that was evaluated more than once counts by its mean, and shows up any noise."""

    def __init__(self, columns: list[str], rows: Iterable[table.Row]) -> None:
        self.columns, self.evaluations = columns, 0
        self._entries: dict[tuple[str, tuple[float, ...]], _Entry] = {}
        self._squares = 0.0  # of values about their entry's mean
        for row in rows:
            self.add(row)

    @classmethod
    def of(cls, run: Path) -> Ranking:
        return cls(*table.read(run))

    def add(self, row: table.Row) -> None:
        self.evaluations += 1
        entry = self._entries.setdefault((row.conditions, row.design), _Entry(row))
        entry.repeats += 1
        gap = row.value - entry.mean
        entry.mean += gap / entry.repeats
        self._squares += gap * (row.value - entry.mean)

    def best(self) -> dict[str, Any] | None:
        if not self._entries:
            return None
        noise = math.sqrt(self._squares / max(self.evaluations - len(self._entries), 1))

        def score(entry: _Entry) -> float:
            """One lucky value must not beat a design that has done nearly as well many times."""
            return entry.mean - _STANDARD_ERRORS * noise / math.sqrt(entry.repeats)

        leaders: dict[str, _Entry] = {}
        for (conditions, _), entry in self._entries.items():
            if score(entry) > score(leaders.setdefault(conditions, entry)):
                leaders[conditions] = entry
        best = max(leaders.values(), key=score)
        listed = sorted(leaders, key=_by_number) if 1 < len(leaders) <= _LISTED else []
        return self._described(best) | {
            "evaluations": self.evaluations,
            "noise": noise if noise > _ROUNDING * abs(best.mean) else 0.0,
            "distinct_conditions": len(leaders),
            "by_conditions": [self._described(leaders[conditions]) for conditions in listed],
        }

    def _described(self, entry: _Entry) -> dict[str, Any]:
        return {
            "design": table.named(self.columns, entry.first.design),
            "value": entry.mean,
            "conditions": json.loads(entry.first.conditions),
            "evaluation": entry.first.evaluation,
            "repeats": entry.repeats,
        }


def _by_number(text: str) -> list[str | float]:
    """For sorting, with 40 before 100."""
    parts = re.split(r"(-?\d+\.?\d*(?:e[-+]?\d+)?)", text)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def spelled(values: Mapping[str, Any]) -> str:
    """A design or its conditions, as in `position = [1.25, -0.5], flap = 2`."""

    def text(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(text, value))}]"
        return f"{value:.6g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)

    return ", ".join(f"{name} = {text(value)}" for name, value in values.items())


def stated(found: Mapping[str, Any]) -> str:
    """A design with its value, and any conditions."""
    given = f" under {spelled(found['conditions'])}" if found["conditions"] else ""
    return f"{spelled(found['design'])}, value {found['value']:.6g}{given}"


def caveats(best: Mapping[str, Any]) -> list[str]:
    notes = []
    if (count := best["distinct_conditions"]) > 1:
        notes.append(
            f"Episodes had {count} different conditions, so their values may not compare. "
            "The policy suits its design only to what the solver sends in its first exchange."
        )
    if best["noise"]:
        notes.append(
            f"Values are noisy: repeats of a design deviate by {best['noise']:.2g}. So the best "
            "value leans high, and the policy's own design may be the better one."
        )
    return notes


def announcement(best: Mapping[str, Any]) -> str:
    lines = [f"Best design of {best['evaluations']} evaluations: {stated(best)}", *caveats(best)]
    if best["by_conditions"]:
        lines += ["The best under each:", *(f"  {stated(one)}" for one in best["by_conditions"])]
    return "\n".join(lines)
