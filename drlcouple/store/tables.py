"""episodes.csv, validation.csv and rewards.csv. Columns are found by name, in any order."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from drlcouple.errors import Error
from drlcouple.store import migration
from drlcouple.system.arrays import Array
from drlcouple.system.files import write_atomically
from drlcouple.system.lines import Lines, whole_lines

COLUMNS = {
    "episodes": (
        *("episode", "solver", "steps", "return", "end"),
        *("total_steps", "seconds", "seed", "short"),
    ),
    "validation": ("total_steps", "return", "baseline_return", "seconds", "diverged", "short"),
    "rewards": ("total_steps", "reward", "seconds"),
}
_COUNTS = {"episode", "solver", "steps", "total_steps", "seed", "diverged", "short"}
_WORDS = {"end"}


def path(folder: Path, table: str) -> Path:
    return folder / f"{table}.csv"


def read(folder: Path, table: str, columns: Sequence[str] = ()) -> Array:
    """Some columns, or all, as a structured array of floats, with bytes for words.

    The run may be writing still, or have been killed, and a spreadsheet may have saved the file.
    """
    file, columns = path(folder, table), columns or COLUMNS[table]
    dtype = [(name, "S16" if name in _WORDS else "f8") for name in columns]
    data = whole_lines(file) if file.exists() else _first_lines(folder, table)
    header, _, rows = data.partition(b"\n")
    if not rows.strip():
        return np.zeros(0, dtype)
    names, stream = _names(header, columns, file), io.BytesIO(rows)
    places = [names.index(name) if name in names else 0 for name in columns]
    try:
        found = np.loadtxt(stream, dtype, delimiter=",", usecols=places, ndmin=1, quotechar='"')
    except ValueError as error:
        line = 1 + rows.count(b"\n", 0, stream.tell())
        raise Error(f"{file} is damaged in line {line}: {error}") from None
    for name in set(columns).difference(names):
        found[name] = 0
    return found


def rows(folder: Path, table: str) -> Iterator[dict[str, Any]]:
    """The same as Python's numbers and texts."""
    names = COLUMNS[table]
    kinds = [int if n in _COUNTS else bytes.decode if n in _WORDS else float for n in names]
    try:
        for row in read(folder, table):
            cells = zip(names, kinds, row.item(), strict=True)
            yield {name: kind(cell) for name, kind, cell in cells}
    except (ValueError, OverflowError) as error:
        raise Error(f"{path(folder, table)} is damaged: {error}") from None


class Writer:
    """Adds to what a table holds already, under the columns that its file has."""

    def __init__(self, folder: Path, table: str) -> None:
        file = path(folder, table)
        if not (data := whole_lines(file)):
            write_atomically(file, data := _first_lines(folder, table))
        self._names = _names(data[: data.index(b"\n")], COLUMNS[table], file)
        self._lines = Lines(file)

    def add(self, values: Mapping[str, object]) -> None:
        """The values are numbers and single words."""
        self._lines.add(_line(values.get(name, "") for name in self._names))

    def close(self) -> None:
        self._lines.close()


def _first_lines(folder: Path, table: str) -> bytes:
    """What stands for a file that is not there."""
    lines = [COLUMNS[table], *migration.earlier_rows(folder, table)]
    return "".join(map(_line, lines)).encode()


def _line(cells: Iterable[object]) -> str:
    return ",".join(map(str, cells)) + "\n"


def _names(header: bytes, needed: Sequence[str], file: Path) -> list[str]:
    try:
        [names] = csv.reader([header.decode("utf-8-sig")])
    except (ValueError, csv.Error) as error:
        raise Error(f"{file} is damaged in line 1: {error}") from None
    if missing := [name for name in needed if name not in (*names, *migration.LATER_COLUMNS)]:
        raise Error(f"{file} is damaged in line 1: its columns must include {','.join(missing)}")
    return names
