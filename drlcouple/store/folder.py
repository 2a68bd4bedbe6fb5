"""Naming a run's folder, and holding it for one server."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import time
from collections.abc import Iterator
from pathlib import Path

from drlcouple.case.settings import Case
from drlcouple.errors import Error
from drlcouple.system.folders import LOCK_FILE, RUN_FILE

DEFAULT_HOME = Path("runs")


def new_folder(case: Case) -> Path:
    name = f"{case.folder.resolve().name}-{case.agent.algo}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        folder = DEFAULT_HOME / (name if attempt == 1 else f"{name}-{attempt}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    return folder


@contextlib.contextmanager
def claimed(folder: Path, reuse: bool) -> Iterator[Path]:
    """Holds a folder for one server. With `reuse` it may hold a run already."""
    folder.mkdir(parents=True, exist_ok=True)
    names = {path.name for path in folder.iterdir()}
    if names and not (reuse and names & {RUN_FILE, LOCK_FILE}):
        advice = "choose another --out"
        if RUN_FILE in names:
            advice = f"pass --resume to go on with it, or {advice}"
        raise Error(f"{folder} is not empty, and a run never overwrites: {advice}")
    with (folder / LOCK_FILE).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the system frees it on any death
        except BlockingIOError:
            raise Error(f"{folder} is in use by a run that is still going") from None
        except OSError:
            pass  # some parallel file systems have no locks
        yield folder
