"""The code and the flow that each run's results came from, file by file."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from drlcouple.reporting.records import RunRecords
from drlcouple.system.cache import fingerprint
from drlcouple.system.folders import entries

_PARTS = ("task", "case", "template")
# What tools write about their own work holds dates and paths, and no solver reads it.
_OUTPUT_FOLDERS = {"logs", "postProcessing"}
_OUTPUT_FILE = re.compile(r"log(\..+)?|.+\.log|(slurm-.+|nohup)\.out|report\.html")
_CODE = re.compile(r"\.(py|sh|[ch](pp)?|f\d*)", re.IGNORECASE)

Contents = dict[str, str]  # a digest for each path in the run


def contents(records: Sequence[RunRecords]) -> list[Contents]:
    """A run's copies tell only while they are as its checkpoint recorded them.

    After an edit, it goes by another run of that edition, or else by the edition alone.
    """
    if len(records) == 1:
        return [{}]
    known: dict[str, Contents] = {}
    for record in records:
        with contextlib.suppress(PermissionError):
            if _key(record) not in known and record.edition in ("", record.run.edition()):
                known[_key(record)] = _digests(record)
    return [known.get(_key(record), {"files": _key(record)}) for record in records]


def _key(record: RunRecords) -> str:
    return record.edition or str(record.run.folder)


def _digests(record: RunRecords) -> Contents:
    run, found = record.run, {}
    solver_dir = (record.setting("solver", "dir") or "").replace("{case}", ".")
    for part in (part for part in _PARTS if (run.folder / part).is_dir()):
        for place, source, link, _ in entries(run.folder / part):
            # The case's file holds the seed. Its other keys are compared as settings.
            in_case = os.path.normpath(solver_dir / place) if part == "template" else place.name
            if (
                in_case != run.header.case_name
                and not _is_output(place)
                and (link or source.is_file())
            ):
                found[f"{part}/{place}"] = link or fingerprint([source])
    return found


def _is_output(place: Path) -> bool:
    if "dynamicCode" in place.parts:  # which OpenFOAM generates from the dictionaries
        return True
    named = _OUTPUT_FILE.fullmatch(place.name) or _OUTPUT_FOLDERS.intersection(place.parent.parts)
    return bool(named) and not _CODE.fullmatch(place.suffix)
