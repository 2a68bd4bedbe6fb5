"""Which run `--resume` means, and which of its settings may change."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from drlcouple.agent import find_agent
from drlcouple.case import Case
from drlcouple.errors import Error
from drlcouple.folders import RUN_FILE
from drlcouple.run import DEFAULT_HOME, Run

# Any other key of [task] or [agent] would change the meaning of what the checkpoint holds.
_FREE = (
    "steps",
    "mode",
    "max_lag",
    "device",
    "threads",
    "learning_rate",
    "rollout_steps",
    "batch_size",
    "updates_per_step",
    "validate_every",
)


def _folder(case: Case | Path | None) -> Path:
    if isinstance(case, Case):
        return case.folder
    return Path.cwd() if case is None else (case if case.is_dir() else case.parent).absolute()


def latest_run(case: Case | Path | None) -> Path:
    """The run of this case that was last started or resumed without `--out`."""
    files = sorted(DEFAULT_HOME.glob(f"*/{RUN_FILE}"), key=lambda file: -file.stat().st_mtime)
    for file in files:
        with contextlib.suppress(Error):
            if Run(file.parent).case().folder.resolve() == _folder(case).resolve():
                return file.parent
    raise Error(f"{DEFAULT_HOME}/ holds no run of this case to resume: name one with --out")


def resumed_case(run: Run, given: Case | Path | None, overrides: Mapping[str, Any]) -> Case:
    """The run's own case, whatever has happened to the case file since."""
    before, after = run.case(), run.case(dict(overrides))
    for table in ("task", "agent"):
        old, new = asdict(getattr(before, table)), asdict(getattr(after, table))
        for key in (key for key in old if key not in _FREE and old[key] != new.get(key)):
            raise Error(
                f"{run.folder} was started with {table}.{key} = {old[key]!r}, which cannot change "
                "when it is resumed. To build on it with other settings, use --init-from."
            )
    find_agent(after.agent.algo).check(after.agent)
    if given is None or _folder(given).resolve() == before.folder.resolve():
        return after
    if before.folder.exists():
        raise Error(f"{run.folder} is a run of the case in {before.folder}: check --out")
    return replace(after, folder=_folder(given))  # the case has been moved
