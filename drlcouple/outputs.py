"""Where a command writes the one file that it makes from a run."""

from __future__ import annotations

from pathlib import Path

from drlcouple.errors import Error


def output_file(out: Path | None, default: Path) -> Path:
    """`out` is a file of the default's kind, which is replaced, or a folder to write into."""
    if out is None:
        return default
    if out.is_dir():
        return out / default.name
    if out.exists() and out.suffix.lower() != default.suffix:
        raise Error(f"{out} exists and is not a {default.suffix} file: choose another --out")
    out.parent.mkdir(parents=True, exist_ok=True)
    return out
