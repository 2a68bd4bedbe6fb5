"""The run folder: settings, task code, checkpoints and logs."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import importlib.metadata
import itertools
import json
import logging
import math
import platform
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from drlcouple.case.reading import build_case
from drlcouple.case.settings import Case
from drlcouple.case.usercode import UserCode
from drlcouple.errors import Error
from drlcouple.launch.preparation import prepares_alike
from drlcouple.store.checkpoint import FORMAT, Checkpoint, Facts, check_format
from drlcouple.system.cache import fingerprint
from drlcouple.system.files import replacing, write_atomically
from drlcouple.system.folders import LOCK_FILE, RUN_FILE

DEFAULT_HOME = Path("runs")
_FLOAT = "$float"
_SUMMARY_SECONDS = 5.0

log = logging.getLogger(__name__)


class _Header(msgspec.Struct):
    format: int


class _Contents(_Header):
    case_folder: str
    case: dict[str, Any]
    code: dict[str, str]
    init_from: str | None
    versions: dict[str, str]
    case_name: str | None = None  # unknown in runs before version 0.3
    depth: int = 0  # how far below the case's folder the run lies, if it does

    def follow(self, folder: Path) -> None:
        """A run that was moved or copied together with its case belongs to the case about it."""
        above = folder.resolve().parents
        if not (self.case_name and 0 < self.depth <= len(above)):
            return
        old, new = Path(self.case_folder, self.case_name), above[self.depth - 1] / self.case_name
        if new.is_file() and (not old.is_file() or _is_copy(new, old)):
            _mention(new, old)
            self.case_folder = str(new.parent)

    def write(self, folder: Path) -> None:
        run, home = folder.resolve(), Path(self.case_folder).resolve()
        self.depth = len(run.relative_to(home).parts) if run.is_relative_to(home) else 0
        _write_json(folder / RUN_FILE, _tagged(msgspec.to_builtins(self)))


def _is_copy(new: Path, old: Path) -> bool:
    return not new.parent.samefile(old.parent) and new.read_bytes() == old.read_bytes()


@functools.cache
def _mention(new: Path, old: Path) -> None:
    log.warning("The run now lies in the case %s, and uses that in place of %s.", new, old)


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.logs = self.folder / "logs"
        self.template = self.folder / "template"  # the solvers' folder, as it was prepared
        self._summarised = 0.0
        file = self.folder / RUN_FILE
        if not file.is_file():
            raise Error(f"{folder} is not a run folder: it has no {RUN_FILE}")
        try:
            check_format(msgspec.convert(table := read_json(file), _Header).format, file)
            self._contents = msgspec.convert(table, _Contents)
        except msgspec.ValidationError as error:
            raise Error(f"{file} is damaged: {error}") from None
        self._contents.follow(self.folder)

    @staticmethod
    def new_folder(case: Case) -> Path:
        name = f"{case.folder.resolve().name}-{case.agent.algo}-{time.strftime('%Y%m%d-%H%M%S')}"
        for attempt in itertools.count(1):
            folder = DEFAULT_HOME / (name if attempt == 1 else f"{name}-{attempt}")
            with contextlib.suppress(FileExistsError):
                folder.mkdir(parents=True)
                break
        return folder

    @staticmethod
    def begun(folder: Path) -> bool:
        """Whether it holds anything that starting afresh would lose."""
        return any(folder.glob("*.safetensors"))

    @classmethod
    def create(cls, folder: Path, case: Case, code: UserCode, init_from: Path | None) -> Run:
        versions = {
            name: importlib.metadata.version(name) for name in ("drlcouple", "torch", "numpy")
        }
        contents = _Contents(
            format=FORMAT,
            case_folder=str(case.folder),
            case_name=case.name,
            case=case.tables(),
            code=code.store(folder / "task"),
            init_from=str(init_from.absolute()) if init_from else None,
            versions=versions | {"python": platform.python_version()},
        )
        contents.write(folder)
        run = cls(folder)
        run.set_aside(run.template)  # of a start that failed
        return run

    def set_aside(self, path: Path) -> None:
        """Nothing is deleted: a template may have been mended, and results were paid for."""
        if path.exists():
            names = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(1))
            aside = path.rename(next(name for name in names if not name.exists()))
            log.warning("The earlier %s is now %s", path.name, aside)

    def edition(self) -> str:
        """It changes with anything of the run's own that may change its returns."""
        solver = self._contents.case["solver"]
        settings = repr(
            [solver.get(key) for key in ("command", "env", "conda", "ranks", "precice")]
        )
        return fingerprint([settings, *filter(Path.exists, [self.folder / "task", self.template])])

    def amend(self, case: Case) -> None:
        self._contents.case, self._contents.case_folder = case.tables(), str(case.folder)
        self._contents.case_name = case.name or self._contents.case_name
        self._contents.write(self.folder)

    @property
    def init_from(self) -> Path | None:
        return Path(self._contents.init_from) if self._contents.init_from else None

    def case(self, overrides: dict[str, Any] | None = None) -> Case:
        return build_case(self._contents.case, Path(self._contents.case_folder), overrides)

    @property
    def case_file(self) -> Path | None:
        """If it is known."""
        name = self._contents.case_name
        return Path(self._contents.case_folder, name) if name else None

    def is_of(self, file: Path | None) -> bool:
        """Whether it was started from that case file, or from none in this folder."""
        folder, name = (file.absolute().parent, file.name) if file else (Path.cwd(), "")
        same_folder = Path(self._contents.case_folder).resolve() == folder.resolve()
        return same_folder and self._contents.case_name in (name, None)

    def code(self, case: Case) -> UserCode:
        stored = {file: self.folder / "task" / path for file, path in self._contents.code.items()}
        return UserCode(case, stored)

    def save(self, name: str, checkpoint: Checkpoint) -> None:
        checkpoint.save(self.folder / f"{name}.safetensors")

    def save_trajectory(self, name: str, columns: dict[str, Any]) -> None:
        (self.folder / "trajectories").mkdir(exist_ok=True)
        with replacing(self.folder / "trajectories" / f"{name}.npz") as partial:
            np.savez(partial, **columns)

    def save_summary(self, status: object, now: bool = False) -> None:
        if now or time.monotonic() - self._summarised > _SUMMARY_SECONDS:
            self._summarised = time.monotonic()
            _write_json(self.folder / "summary.json", status)

    @property
    def finished(self) -> bool:
        return bool(read_json(self.folder / "summary.json").get("finished"))

    def best(self) -> Facts | None:
        path = self.folder / "best.safetensors"
        return Checkpoint.load(path).facts if path.exists() else None

    def checkpoint(self, last: bool = False, state: bool = False) -> Checkpoint:
        """The best validated policy, or the last if none was validated."""
        for name in ("last",) if last else ("best", "last"):
            if (path := self.folder / f"{name}.safetensors").exists():
                return Checkpoint.load(path, state)
        if self.begun(self.folder):
            raise Error(f"{path} is missing. A new run can start from the best, by --init-from.")
        raise Error(f"{self.folder} has no policy: its training stopped before the first step")


def _write_json(path: Path, value: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def _tagged(value: Any) -> Any:
    """JSON has no infinity and no NaN, and as a text either could be a parameter's own value."""
    if isinstance(value, dict):
        return {key: _tagged(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_tagged, value))
    return {_FLOAT: str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def read_json(file: Path) -> dict[str, Any]:
    """One of a run's files, or nothing if it has not been written yet."""

    def untagged(table: dict[str, Any]) -> Any:
        return float(table[_FLOAT]) if table.keys() == {_FLOAT} else table

    try:
        return dict(json.loads(file.read_bytes(), object_hook=untagged))
    except FileNotFoundError:
        return {}
    except (TypeError, ValueError) as error:
        raise Error(f"{file} is damaged: {error}") from None


@contextlib.contextmanager
def claimed(folder: Path, reuse: bool) -> Iterator[Path]:
    """Holds a folder for one server. With `reuse` it may hold a run already."""
    folder.mkdir(parents=True, exist_ok=True)
    names = {path.name for path in folder.iterdir()}
    if names and not (reuse and names & {RUN_FILE, LOCK_FILE}):
        advice = "pass --resume to go on with it, or " * (RUN_FILE in names)
        raise Error(
            f"{folder} is not empty, and a run never overwrites: {advice}choose another --out"
        )
    with (folder / LOCK_FILE).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the system frees it on any death
        except BlockingIOError:
            raise Error(f"{folder} is in use by a run that is still going") from None
        except OSError:
            pass  # some parallel file systems have no locks
        yield folder


def template_serves(run: Run, case: Case) -> bool:
    """Whether the run's prepared folder is what this case would make."""
    return run.template.exists() and prepares_alike(case, run.case())
