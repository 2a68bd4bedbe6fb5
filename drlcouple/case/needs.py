"""Which files a case's task and its solver need: those that the case names, and what those name.

A file's *place* is its path from the case's folder, or its absolute path if it was named so.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from drlcouple.case import mentions
from drlcouple.case.imports import is_installed
from drlcouple.case.lookup import Lookup, is_incidental
from drlcouple.case.settings import Case
from drlcouple.errors import Error
from drlcouple.system.folders import belongs

MOST_FILES, MOST_BYTES = 5000, 250_000_000

Files = dict[Path, Path]  # from a place to the file that is stored there, or a folder to link to


def place_of(case: Case, path: Path) -> Path:
    with contextlib.suppress(ValueError):
        path = path.relative_to(case.folder)
    return Path(os.path.normpath(path))


def check_listed(case: Case) -> None:
    for key, patterns in (("task.files", case.task.files), ("solver.files", case.solver.files)):
        for pattern in patterns:
            case.matches(key, pattern)


def task_files(case: Case, seen: Iterable[Path] = ()) -> Files:
    """`seen` are files that the task was seen to use, however it came by their names."""
    search = _Search(case, "task.files")
    search.take_listed(case.task.files)
    search.take_named([case.original.path(file) for file in case.python_files()])
    for path in seen:
        search.take(place_of(case, path), path, "the task")
    return search.finish()


def solver_files(case: Case) -> Files:
    search, solver = _Search(case, "solver.files"), case.solver
    search.take_listed(solver.files)
    search.take_named(named := solver_paths(case))
    if any("{case}" in word for word in case.solver_words()):
        # A script may look beside itself for an argument, and Python for the module after -m.
        values = [value for value in case.task.fixed_params.values() if isinstance(value, str)]
        words = mentions.in_command([*case.solver_words(), *values], {})
        words.script = words.builds_paths = case.folder in named
        search.follow(words, Path("case.toml"), [], "[solver]")
    for command, name in itertools.pairwise(case.solver_words()):
        if command == "gym" and ":" in name:  # Gymnasium imports the module before the colon
            module = mentions.Mentions(modules={name.partition(":")[0]})
            search.follow(module, Path("case.toml"), [], "solver.command")
    return search.finish()


def solver_paths(case: Case) -> list[Path]:
    """Those that the solver's settings name outright, whether they exist or not."""
    texts, precice = [case.solver.conda], case.solver.precice
    if precice:
        texts += [partner.conda or "" for partner in precice.partners.values()]
        texts += [mesh for mesh in precice.meshes.values() if isinstance(mesh, str)]
        formulas = repr([*precice.signals.values(), *precice.controls.values()])
        texts += re.findall(r"'([^']+\.py):\w+'", formulas)
    for word in case.solver_words():
        # A path may hold spaces, or be part of a list of paths or of a line for a shell.
        texts += re.findall(r"\{case\}(?:/.*)?", word)
        texts += re.findall(r"""\{case\}(?:/[^\s:;,'"]*)?""", word)
    return [case.original.path(re.sub(r"\{(?!case\})[\w.]+\}", "*", t)) for t in texts if t]


def lacking(case: Case) -> set[Path]:
    """What the solver's settings name in the case's folder, and a run's copy does not hold."""
    listed = [path for pattern in case.solver.files for path in case.found(pattern)]
    places = [place_of(case, path) for path in [*solver_paths(case), *listed]]
    return {p for p in places if (case.folder / p).exists() and not (case.home / p).exists()}


class _Search:
    def __init__(self, case: Case, key: str) -> None:
        self._case, self._key = case, key
        self._files: Files = {}
        self._unread: deque[Path] = deque()
        self._roots: list[Path] = []  # the folders of the scripts that are started
        self._folders: set[Path] = set()
        self._lookup = Lookup()
        self._count = self._bytes = 0

    def take_listed(self, patterns: Iterable[str]) -> None:
        for pattern in patterns:
            for path in self._case.found(pattern):
                self.take(place_of(self._case, path), path, None)

    def take_named(self, paths: Iterable[Path]) -> None:
        for named in paths:
            place = place_of(self._case, named)
            installations = [p for p in (place, *place.parents) if self._is_installation(p)]
            if installations:
                self._files[installations[0]] = self._case.folder / installations[0]
            elif not self._holds(named, Path()):
                self._roots.append(place.parent)
                start, pattern = self._case.folder / place.anchor, str(place).lstrip("/")
                for path in self._lookup.paths(start, [pattern]) if "*" in pattern else [named]:
                    self.take(place_of(self._case, path), path, "the case")

    def _is_installation(self, place: Path) -> bool:
        """A Python environment works only where it was made, so the run links to it."""
        folder = self._case.folder / place
        marked = any(os.access(folder / name, os.F_OK) for name in ("pyvenv.cfg", "conda-meta"))
        return marked and not self._holds(folder, Path()) and not place.is_absolute()

    def _holds(self, folder: Path, place: Path) -> bool:
        return (self._case.folder / place).resolve().is_relative_to(folder.resolve())

    def take(self, place: Path, path: Path, by: str | None) -> None:
        """`by` is what names it. What the user has listed has none, and no limit."""
        taken = not self._files.keys().isdisjoint([place, *place.parents])
        if taken or not os.access(path, os.R_OK):
            return
        if path.is_dir():
            # Links can lead in a circle.
            inside = any((self._case.folder / p).resolve() == path.resolve() for p in place.parents)
            if place not in self._folders and not inside and belongs(path):
                self._folders.add(place)
                for entry in sorted(path.iterdir()):
                    if not (by and is_incidental(entry)):
                        self.take(place / entry.name, entry, by)
        elif path.is_file():
            self._files[place] = path
            self._unread.append(place)
            if by:
                self._charge(place, by)

    def _charge(self, place: Path, by: str) -> None:
        self._count += 1
        self._bytes += self._files[place].stat().st_size
        if self._count > MOST_FILES or self._bytes > MOST_BYTES:
            raise Error(
                f"a run stores what its code names, up to {MOST_BYTES // 10**6} MB in {MOST_FILES} "
                f"files, and {place}, which {by} names, is past that. To store it or its folder "
                f"all the same, list it in {self._key}. To use it where it is, name it by its "
                "absolute path."
            )

    def finish(self) -> Files:
        while self._unread:
            path = self._files[place := self._unread.popleft()]
            found = mentions.in_file(path, {})
            # Python looks for the neighbours of a linked script beside its target.
            linked = [path.resolve().parent] if path.is_symlink() else []
            self.follow(found, place, [path.parent, *linked], str(place))
        return self._files

    def follow(self, found: mentions.Mentions, place: Path, beside: list[Path], by: str) -> None:
        """Take what exists of the names in the file at `place`."""
        above = [place.parent.joinpath(*[".."] * n) for n in range(found.climbs + 1)]
        bases = dict.fromkeys([*above, *place.parents[: self._depth(place)], *self._roots])
        looks = [(base, self._case.folder / base) for base in bases]
        looks += [(place.parent, folder) for folder in beside]
        for base, folder in dict.fromkeys(looks):
            paths = list(self._lookup.modules(folder, found.possible_modules()))
            for path in self._lookup.paths(folder, found.paths()):
                around = any(self._holds(path, inner) for inner in (Path(), place.parent))
                if not around and (found.builds_paths or path.is_file()):
                    paths.append(path)
            for path in paths:
                if is_installed(folder) or not is_installed(path):
                    self.take(Path(os.path.normpath(base / path.relative_to(folder))), path, by)

    @staticmethod
    def _depth(place: Path) -> int:
        """How many of its parents lie within the case's folder."""
        return 0 if place.is_absolute() or ".." in place.parts else len(place.parts)
