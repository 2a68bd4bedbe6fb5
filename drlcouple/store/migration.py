"""All that is known of older formats. What is read is brought up to date in memory.

Each file states its own format, since resuming an old run replaces its files one at a time.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from drlcouple.errors import Error
from drlcouple.system.arrays import Arrays

FORMAT = 2
LATER_COLUMNS = ("diverged", "short")  # format 1 lacks them, and they read as 0 there
_OLD_ADAM_KEY = re.compile(r"((?:.*/)?optimizer\d+)/(mean|square|steps)(\d+)")
_TORCH_NAMES = {"mean": "exp_avg", "square": "exp_avg_sq", "steps": "step"}


def check(version: object, file: Path) -> None:
    if not isinstance(version, int) or version < 1:
        raise Error(f"{file} is damaged: it states no valid format")
    if version > FORMAT:
        raise Error(f"{file} has format {version}, and this drlcouple reads {FORMAT}: upgrade it")


def header(table: dict[str, Any], file: Path) -> dict[str, Any]:
    check(table.get("format"), file)
    if table["format"] < 2:
        # Before version 0.3, a run recorded neither its case's file nor where it lay in the case.
        table = table | {"case_name": table.get("case_name") or "", "depth": table.get("depth", 0)}
        table["incidental"] = ["agent.threads"]
    return table | {"format": FORMAT}


def facts(table: dict[str, Any], version: int) -> dict[str, Any]:
    # Runs begun by version 0.1 drew their seeds otherwise, so their score is of other episodes.
    # Without an edition, which version 0.2 lacks too, a policy is scored again on resuming.
    if version < 2 and not dict(table["interface"]).get("seed_ranges"):
        return table | {"edition": ""}
    return table


def state(arrays: Arrays, version: int) -> Arrays:
    """Format 1 had an Adam of its own, with other names for the arrays of torch's."""
    if version >= 2:
        return arrays
    # Nor did its replay know at which step of an episode each row was taken.
    replays = [key.removesuffix("reward") for key in arrays if key.endswith("replay/reward")]
    steps = {f"{key}step": np.zeros(len(arrays[f"{key}reward"]), int) for key in replays}
    return {_torch_key(key): array for key, array in arrays.items()} | steps


def _torch_key(key: str) -> str:
    old = _OLD_ADAM_KEY.fullmatch(key)
    return f"{old[1]}/{old[3]}/{_TORCH_NAMES[old[2]]}" if old else key


def earlier_rows(folder: Path, table: str) -> Iterator[tuple[float, ...]]:
    """For a table that a run lacks. Format 1 kept the rewards in TensorBoard's events alone."""
    if table != "rewards":
        return
    seconds = 0.0
    for file in sorted((folder / "tensorboard").glob("events*")):
        before = None
        for event in _events(file.read_bytes()):
            seconds += event.wall_time - (before or event.wall_time)
            before = event.wall_time
            for value in event.summary.value:
                if value.tag == "train/reward":
                    yield event.step, value.simple_value, round(seconds, 3)


def _events(data: bytes) -> Iterator[Any]:
    """Those with figures, up to any that a crash has cut short or damaged."""
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from tensorboardX.proto.event_pb2 import Event

    at = 0
    # A record is its length, a checksum, the event, and another checksum.
    while at + 12 <= len(data):
        start, size = at + 12, struct.unpack_from("<Q", data, at)[0]
        if (at := start + size + 4) > len(data):
            return
        try:
            event = Event.FromString(data[start : start + size])
        except DecodeError:
            return
        if event.summary.value:
            yield event
