"""Arrays, and tables of them by name."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

Arrays = dict[str, Array]


def within(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays named `prefix/…`, without that prefix."""
    head = f"{prefix}/"
    return {name.removeprefix(head): a for name, a in arrays.items() if name.startswith(head)}


def under(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}
