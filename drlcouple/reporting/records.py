"""Reading what a run has written so far. It may be writing still, or have been killed."""

from __future__ import annotations

import csv
import io
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from drlcouple.errors import Error
from drlcouple.store.run import Run, read_json
from drlcouple.system.arrays import Array, Arrays
from drlcouple.system.folders import RUN_FILE
from drlcouple.system.lines import whole_lines
from drlcouple.task.interface import Interface

ENDS = ("truncated", "terminated", "diverged", "lost")
_NUMBERS = [(name, "f8") for name in ("return", "total_steps", "seconds")]
_EPISODES = np.dtype([*_NUMBERS, ("steps", "f8"), ("end", "S10")])
_VALIDATIONS = np.dtype([*_NUMBERS, ("baseline_return", "f8")])


@dataclass(frozen=True, eq=False)
class RunRecords:
    """Tables are structured arrays."""

    name: str
    folder: Path
    header: dict[str, Any]  # run.json
    summary: dict[str, Any]
    episodes: Array
    validations: Array
    interface: Interface | None  # None before the first step
    policy_steps: int
    written: float  # when it last wrote

    @classmethod
    def read(cls, folder: Path, name: str) -> RunRecords:
        run = Run(folder)
        facts = run.checkpoint().facts if Run.begun(folder) else None
        files = [folder / file for file in (RUN_FILE, "summary.json", "episodes.csv")]
        return cls(
            name,
            folder,
            read_json(files[0]),
            read_json(files[1]),
            _table(files[2], _EPISODES),
            _table(folder / "validation.csv", _VALIDATIONS),
            facts.interface if facts else None,
            facts.steps if facts else 0,
            max(file.stat().st_mtime for file in files if file.exists()),
        )

    def setting(self, table: str, key: str) -> Any:
        return self.header["case"][table].get(key)

    @property
    def code(self) -> list[bytes]:
        """The Python files that the case names. Runs with different rewards are not seeds."""
        files = (self.folder / "task" / path for path in self.header["code"].values())
        return [file.read_bytes() for file in files if file.exists()]

    @property
    def steps(self) -> int:
        return int(self.episodes["total_steps"].max(initial=self.summary.get("steps", 0)))

    @property
    def seconds(self) -> float:
        return float(self.episodes["seconds"].max(initial=self.summary.get("seconds", 0)))

    @property
    def finished(self) -> bool:
        return bool(self.summary.get("finished")) and self.steps >= self.setting("agent", "steps")

    def validated(self, column: str) -> float | None:
        """From the validation whose policy was kept."""
        rows = self.validations[self.validations["total_steps"] == self.policy_steps]
        rows = rows if len(rows) else np.sort(self.validations, order="return")
        return float(rows[column][-1]) if len(rows) else None

    def ends(self) -> dict[str, int]:
        return {end: int((self.episodes["end"] == end.encode()).sum()) for end in ENDS}

    def trajectory(self, side: str) -> Arrays:
        file = self.folder / "trajectories" / f"{side}.npz"
        try:
            with np.load(file) as columns:
                return dict(columns)
        except FileNotFoundError:
            return {}
        except (EOFError, ValueError, zipfile.BadZipFile):
            raise Error(f"{file} is damaged; without it, the rest can be reported") from None

    def rewards(self) -> Array:
        """The mean reward of a step over training, which only the TensorBoard events hold."""
        from tensorboardX.proto.event_pb2 import Event

        rows, seconds = [], 0.0
        for file in sorted((self.folder / "tensorboard").glob("events*")):
            data, at, before = file.read_bytes(), 0, None
            # A record is its length, a checksum, the event, and another checksum.
            while at + 12 <= len(data):
                start, size = at + 12, struct.unpack_from("<Q", data, at)[0]
                if (at := start + size + 4) > len(data):
                    break
                event = Event.FromString(data[start : start + size])
                if not event.summary.value:
                    continue
                seconds += event.wall_time - (before or event.wall_time)
                before = event.wall_time
                for value in event.summary.value:
                    if value.tag == "train/reward":
                        rows.append((value.simple_value, event.step, seconds))
        return np.array(rows, _NUMBERS)


def _table(file: Path, dtype: np.dtype[Any]) -> Array:
    header, _, rows = whole_lines(file).partition(b"\n")
    if not rows.strip():
        return np.zeros(0, dtype)
    try:
        [names] = csv.reader([header.decode("utf-8-sig")])
        columns = [names.index(name) for name in dtype.names or ()]
        return np.loadtxt(
            io.BytesIO(rows), dtype, delimiter=",", usecols=columns, ndmin=1, quotechar='"'
        )
    except ValueError as error:
        raise Error(f"{file} is damaged: {error}") from None
