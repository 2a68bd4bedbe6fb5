"""Copying a case's files into a run."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from drlcouple.case.needs import Files
from drlcouple.system.folders import copy_into


def copy_files(files: Files, folder: Path, target: Path) -> dict[Path, str]:
    """They keep their places relative to each other and to the case's `folder`.

    Returns where in `target` each place went, and under `Path()` where that folder did.
    """
    paths = {place: Path(os.path.normpath(folder / place)) for place in [Path(), *files]}
    top = os.path.commonpath(list(paths.values()))
    shutil.rmtree(target, ignore_errors=True)
    for place, source in files.items():
        if not files.keys().isdisjoint(place.parents):
            continue  # it lies behind a link, and writing there would change the original
        (copy := target / paths[place].relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            copy.symlink_to(source)
        else:
            copy_into([source], copy.parent)
    if files:  # or a path through it, such as {case}/../solver.py, would lead nowhere
        (target / paths[Path()].relative_to(top)).mkdir(parents=True, exist_ok=True)
    return {place: str(path.relative_to(top)) for place, path in paths.items()}
