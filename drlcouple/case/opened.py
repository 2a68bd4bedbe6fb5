"""Noting the files that a user's code reads."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_recordings: dict[object, set[Path]] = {}


@contextlib.contextmanager
def recording(opened: set[Path]) -> Iterator[None]:
    """Add to `opened` the files that Python opens meanwhile, in any thread."""
    _watch_opens()
    _recordings[key := object()] = opened
    try:
        yield
    finally:
        del _recordings[key]


@functools.cache
def _watch_opens() -> None:
    """Only an audit hook sees what a library opens for the user, as `np.loadtxt` does.

    Python cannot remove one, so there is a single hook, which is idle between recordings.
    """

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _recordings and event == "open" and isinstance(arguments[0], str | Path):
            for opened in list(_recordings.values()):
                opened.add(Path(os.path.normpath(Path(arguments[0]).absolute())))

    sys.addaudithook(hook)
