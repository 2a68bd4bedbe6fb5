"""Checking a table against a Struct, with errors in the case file's own terms."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from drlcouple.errors import Error

Count = Annotated[int, Meta(ge=1)]
CountOrAuto = Annotated[int, Meta(ge=0)]  # 0 leaves the choice to the server
Positive = Annotated[float, Meta(gt=0, le=1e300)]
NonNegative = Annotated[float, Meta(ge=0, le=1e300)]
Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]
Fraction = Annotated[float, Meta(ge=0, le=1)]

S = TypeVar("S", bound=Struct)


def convert(table: Any, kind: type[S], where: str) -> S:
    if not isinstance(table, dict):
        raise Error(f"{where} must be a table")
    for key in table:
        if key not in kind.__struct_fields__:
            raise unknown_key(key, f"{where}.", kind.__struct_fields__)
    try:
        return msgspec.convert(table, kind, strict=False)  # lets 1e5 be a count
    except msgspec.ValidationError as error:
        problem, _, place = str(error).replace(" | null", "").partition(" - at `$.")
        key = re.split(r"\W", place)[0]
        subject = f"{where}.{key} = {table[key]!r}" if key in table else where
        raise Error(f"{subject}: {problem[0].lower()}{problem[1:]}") from None


def unknown_key(key: str, prefix: str, valid: Sequence[str]) -> Error:
    return Error(f"unknown key {prefix}{key}; {suggest(key, valid, prefix)}")


def suggest(name: str, valid: Sequence[str], prefix: str = "") -> str:
    near = difflib.get_close_matches(name.lower(), valid, n=1, cutoff=0.55)
    if near:
        return f"did you mean {prefix}{near[0]}?"
    return f"there are: {', '.join(valid)}" if valid else "there are none"
