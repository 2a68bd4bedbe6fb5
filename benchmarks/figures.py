"""Measurements as Markdown."""

import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def spread(values: Iterable[float], form: str = ",.0f") -> str:
    """The median, and the range."""
    ordered = sorted(values)
    return f"{statistics.median(ordered):{form}} ({ordered[0]:{form}} to {ordered[-1]:{form}})"


def each(values: Iterable[float], form: str = ",.0f") -> str:
    return "; ".join(f"{value:{form}}" for value in values)


def ratio(ours: Iterable[float], theirs: Iterable[float]) -> str:
    return f"{statistics.median(ours) / statistics.median(theirs):.2f}×"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
