"""Counts, times and other programs' texts, as a person reads them."""

from __future__ import annotations

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms"
    if seconds < 100:
        return f"{seconds:.3g} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} minutes"
    days = seconds / 86400
    return f"{days * 24:.1f} hours" if days < 2 else f"{days:.1f} days"


def printable(text: str) -> str:
    """With control characters spelled out, so that no text can give orders to a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
