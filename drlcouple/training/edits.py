"""How a case differs from what a run took of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from drlcouple.case.needs import place_of
from drlcouple.case.reading import build_case
from drlcouple.case.settings import Case
from drlcouple.store import origin
from drlcouple.store.run import Run
from drlcouple.system.cache import fingerprint

_MOST_NAMED = 12


@dataclass(frozen=True)
class Edits:
    keys: dict[str, Any] = field(default_factory=dict)  # with their new values
    files: dict[str, list[str]] = field(default_factory=dict)  # for each part of the run

    def __bool__(self) -> bool:
        return bool(self.keys or self.files)

    def __str__(self) -> str:
        """Without the values, since those of solver.env may be secret."""
        files = list(dict.fromkeys(file for names in self.files.values() for file in names))
        if len(files) > _MOST_NAMED:
            files[_MOST_NAMED:] = [f"and {len(files) - _MOST_NAMED} more files"]
        return "\n".join(f"  {name}" for name in [*self.keys, *files])


def edited_keys(
    run: Run, tables: Mapping[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """A key that is overridden is no edit, and nor is one that now says what the run does."""
    start, own = run.origin(), run.case()
    overrides = {**start.overrides, **overrides} if start else overrides
    now = build_case(tables, own.folder, overrides)
    if start:
        suspects = set(now.changes(build_case(start.tables, own.folder, overrides)))
    else:  # any key that the file sets
        suspects = {f"{name}.{key}" for name in tables for key in tables[name]} - set(overrides)
    return {key: value for key, value in now.changes(own).items() if key in suspects}


def edited_files(run: Run, case: Case) -> dict[str, list[str]]:
    """`case` has the run's settings, and the folder in which the user's case lies now."""
    if start := run.origin():
        then = start.digests
        seen = [case.folder / place for place in then[origin.TASK]]
        found = origin.sources(case, seen, run.folder)
        now = {part: origin.digests(files) for part, files in found.items()}
    else:  # such a run knows only its copies
        copies = {place_of(case, case.original.path(n)): f for n, f in run.code_files().items()}
        then = {origin.TASK: {str(place): _digest(copy) for place, copy in copies.items()}}
        now = {origin.TASK: {str(place): _digest(case.folder / place) for place in copies}}
    differences = {part: _differences(then[part], now[part]) for part in now}
    return {part: names for part, names in differences.items() if names}


def _digest(file: Path) -> str:
    return fingerprint([file]) if file.is_file() else ""


def _differences(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    changed = [name for name in then if now.get(name) and now[name] != then[name]]
    added = [f"{name} (new)" for name in now if name not in then]
    return [*changed, *added, *(f"{name} (gone)" for name in then if not now.get(name))]
