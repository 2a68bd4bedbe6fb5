"""A run's JSON files, which are replaced whole and checked as they are read."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from drlcouple.errors import Error
from drlcouple.system.files import write_atomically

_FLOAT = "$float"

S = TypeVar("S", bound=msgspec.Struct)


def write(file: Path, value: object, allowed: int = 0o777) -> None:
    write_atomically(file, msgspec.json.format(msgspec.json.encode(value)) + b"\n", allowed)


def tagged(value: Any) -> Any:
    """JSON has no infinity and no NaN, and as a text either could be a parameter's own value."""
    if isinstance(value, dict):
        return {key: tagged(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(tagged, value))
    return {_FLOAT: str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _untagged(table: dict[str, Any]) -> Any:
    return float(table[_FLOAT]) if table.keys() == {_FLOAT} else table


def read(file: Path) -> dict[str, Any]:
    """Empty if the file has not been written yet."""
    try:
        return dict(json.loads(file.read_bytes(), object_hook=_untagged))
    except FileNotFoundError:
        return {}
    except (TypeError, ValueError) as error:
        raise Error(f"{file} is damaged: {error}") from None


def checked(table: dict[str, Any], kind: type[S], file: Path) -> S:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise Error(f"{file} is damaged: {error}") from None
