"""The run folder: settings, task code, checkpoints and logs."""

from __future__ import annotations

import importlib.metadata
import itertools
import platform
import time
from pathlib import Path
from typing import Any

import msgspec

from drlcouple.case import Case, build_case
from drlcouple.checkpoint import FORMAT, Checkpoint, check_format, write_atomically
from drlcouple.errors import Error
from drlcouple.folders import RUN_FILE
from drlcouple.usercode import UserCode


class _Header(msgspec.Struct):
    format: int


class _Record(_Header):
    case_folder: str
    case: dict[str, Any]
    code: dict[str, str]
    init_from: str | None
    versions: dict[str, str]


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.logs = self.folder / "logs"
        file = self.folder / RUN_FILE
        if not file.is_file():
            raise Error(f"{folder} is not a run folder: it has no {RUN_FILE}")
        try:
            check_format(msgspec.json.decode(file.read_bytes(), type=_Header).format, file)
            self._record = msgspec.json.decode(file.read_bytes(), type=_Record)
        except msgspec.DecodeError as error:
            raise Error(f"{file} is damaged: {error}") from None

    @classmethod
    def create(cls, folder: Path | None, case: Case, code: UserCode, init_from: Path | None) -> Run:
        folder = _claim(folder) if folder else _claim_new(case)
        versions = {
            name: importlib.metadata.version(name) for name in ("drlcouple", "torch", "numpy")
        }
        record = _Record(
            format=FORMAT,
            case_folder=str(case.folder),
            case=_finite(case.tables()),
            code=code.store(folder / "task"),
            init_from=str(init_from.absolute()) if init_from else None,
            versions=versions | {"python": platform.python_version()},
        )
        write_atomically(
            folder / RUN_FILE, msgspec.json.format(msgspec.json.encode(record)) + b"\n"
        )
        return cls(folder)

    def case(self, overrides: dict[str, Any] | None = None) -> Case:
        return build_case(self._record.case, Path(self._record.case_folder), overrides)

    def code(self, case: Case) -> UserCode:
        stored = {file: self.folder / "task" / path for file, path in self._record.code.items()}
        return UserCode(case, stored)

    def save(self, name: str, checkpoint: Checkpoint) -> None:
        checkpoint.save(self.folder / f"{name}.safetensors")

    def checkpoint(self, last: bool = False) -> Checkpoint:
        """The best validated policy, or the last if none was validated."""
        for name in ("last",) if last else ("best", "last"):
            if (path := self.folder / f"{name}.safetensors").exists():
                return Checkpoint.load(path)
        raise Error(f"{self.folder} has no policy: its training stopped before the first step")


def _finite(value: Any) -> Any:
    """JSON has no infinity. As a text, it reads back as a number."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return "inf" if value == float("inf") else value


def _claim(folder: Path) -> Path:
    """Creating the run file is atomic, so of two runs given one folder only one gets it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        if any(folder.iterdir()):
            raise FileExistsError
        (folder / RUN_FILE).touch(exist_ok=False)
    except FileExistsError:
        raise Error(
            f"{folder} is not empty, and a run never overwrites: choose another --out"
        ) from None
    return folder


def _claim_new(case: Case) -> Path:
    name = f"{case.folder.resolve().name}-{case.agent.algo}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        folder = Path("runs", name if attempt == 1 else f"{name}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return _claim(folder)
