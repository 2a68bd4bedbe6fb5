"""Counts and times, as a person reads them."""

from __future__ import annotations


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
