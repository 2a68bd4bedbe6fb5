"""The examples and adapter sources that come with the package."""

from __future__ import annotations

import shutil
from pathlib import Path

from drlcouple.errors import Error


def shipped(name: str) -> Path:
    """The folder `examples` or `adapters`: in the wheel, or beside the package in a checkout."""
    package = Path(__file__).resolve().parents[1]
    inside = package / "_shipped" / name
    return inside if inside.is_dir() else package.parent / name


def examples() -> list[str]:
    return sorted(case.parent.name for case in shipped("examples").glob("*/case.toml"))


def title(name: str) -> str:
    """The heading of an example's README."""
    readme = shipped("examples") / name / "README.md"
    return readme.read_text("utf-8").partition("\n")[0].lstrip("# ") if readme.exists() else ""


def copy_example(name: str, target: Path) -> None:
    if name not in examples():
        raise Error(f"there is no example {name!r}; there are: {', '.join(examples())}")
    source = shipped("examples") / name
    skip = shutil.ignore_patterns("__pycache__", "runs")
    names = {entry.name for entry in source.iterdir()}
    taken = sorted(n for n in names - skip(source, list(names)) if (target / n).exists())
    if taken:
        raise Error(f"{target} already has {', '.join(taken)}; nothing was copied")
    shutil.copytree(source, target, ignore=skip, dirs_exist_ok=True)
