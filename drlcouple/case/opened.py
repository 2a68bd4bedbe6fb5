"""Noting the files that a user's code reads."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_recordings: dict[object, dict[Path, Path]] = {}


@contextlib.contextmanager
def recording(opened: dict[Path, Path]) -> Iterator[None]:
    """Add the files that Python reads meanwhile, in any thread, each with the name it was given."""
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
            name, reads = Path(arguments[0]), arguments[2] & os.O_ACCMODE == os.O_RDONLY
            for opened in list(_recordings.values()) if reads else ():
                opened[Path(os.path.normpath(name.absolute()))] = name

    sys.addaudithook(hook)
