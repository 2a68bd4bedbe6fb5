"""designs.csv: a row for each design that was evaluated."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from drlcouple.errors import Error
from drlcouple.system.arrays import Arrays
from drlcouple.system.lines import whole_lines

FILE = "designs.csv"
_FIRST = ["evaluation", "purpose", "seed", "total_steps", "seconds", "value", "conditions"]
# It keeps a user's name apart from those above, and from what a spreadsheet takes for a formula.
_PREFIX = "design/"


class Row(NamedTuple):
    evaluation: int  # counts from 1
    purpose: str
    seed: int
    total_steps: int
    seconds: float
    value: float
    conditions: str  # a JSON object
    design: tuple[float, ...]

    def line(self) -> str:
        return _line([*self[:-1], *self.design])


def columns(design: Arrays) -> list[str]:
    """As in `design/position[0]`. A single value has no index, or `[]` if its name ends in one."""
    return [
        f"{_PREFIX}{name}{_subscript(name, index)}"
        for name, array in design.items()
        for index in np.ndindex(array.shape)
    ]


def _subscript(name: str, index: tuple[int, ...]) -> str:
    return f"[{','.join(map(str, index))}]" if index or name.endswith("]") else ""


def named(columns: list[str], design: tuple[float, ...]) -> dict[str, Any]:
    """A row's design by name, as numbers and nested lists."""
    values: dict[str, list[float]] = {}
    shapes = {}
    for column, value in zip(columns, design, strict=True):
        name, last = column.removeprefix(_PREFIX), ""
        if indexed := re.fullmatch(r"(.*)\[([\d,]*)\]", name, re.DOTALL):
            name, last = indexed.groups()
        values.setdefault(name, []).append(value)
        shapes[name] = [int(index) + 1 for index in last.split(",") if index]
    return {name: np.reshape(values[name], shapes[name]).tolist() for name in values}


def header(columns: list[str]) -> str:
    return _line([*_FIRST, *columns])


def _line(cells: list[Any]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(cells)  # with CRLF for an end, it quotes a name that holds either
    return text.getvalue().removesuffix("\r\n") + "\n"


def read(folder: Path) -> tuple[list[str], Iterator[Row]]:
    """The design's columns, and the rows. The run may be writing still, or have been killed."""
    file = folder / FILE
    text = whole_lines(file).decode("utf-8-sig", errors="replace")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # conditions can be long lists
    lines = csv.reader(io.StringIO(text, newline=""))
    names = next(lines, _FIRST)
    if names[: len(_FIRST)] != _FIRST:
        raise Error(f"{file} is damaged: its columns must begin with {','.join(_FIRST)}")

    def rows() -> Iterator[Row]:
        try:
            for cells in filter(None, lines):
                if len(cells) != len(names):
                    raise ValueError(f"it has {len(cells)} cells, not {len(names)}")
                count, purpose, seed, steps, seconds, value, conditions, *design = cells
                numbers = tuple(int(c) if c.lstrip("-").isdigit() else float(c) for c in design)
                when = int(count), purpose, int(seed), int(steps), float(seconds)
                if not isinstance(json.loads(conditions), dict):
                    raise ValueError("its conditions are no JSON object")
                yield Row(*when, float(value), conditions, numbers)
        except (ValueError, csv.Error) as error:
            raise Error(f"{file} is damaged in line {lines.line_num}: {error}") from None

    return names[len(_FIRST) :], rows()
