"""One run, as the rest of the program sees it: its case, its task's code and its results."""

from __future__ import annotations

import itertools
import json
import logging
import re
import shutil
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from drlcouple.case.needs import place_of
from drlcouple.case.reading import build_case, overridden
from drlcouple.case.settings import Case
from drlcouple.case.usercode import UserCode
from drlcouple.launch.preparation import prepares_alike
from drlcouple.store import checkpoint, summary, tables
from drlcouple.store.checkpoint import Checkpoint
from drlcouple.store.copies import copy_files
from drlcouple.store.designs import table as design_table
from drlcouple.store.designs.listener import DesignLog
from drlcouple.store.facts import Facts
from drlcouple.store.header import Header, installed_versions
from drlcouple.store.migration import FORMAT
from drlcouple.store.origin import FILE as ORIGIN_FILE
from drlcouple.store.origin import SCRIPTS, TASK, TEMPLATE, Origin, Sources, digests
from drlcouple.store.results import Results
from drlcouple.system.cache import fingerprint
from drlcouple.system.folders import RUN_FILE, allowed_in
from drlcouple.task.design import DesignTask
from drlcouple.task.task import Task

_SOLVER_KEYS = ("command", "env", "conda", "ranks", "precice")
# The keys of [task] that change what a policy scores, and not what it sees or does.
SCORING_KEYS = ("reward", "terminate", "params", "pinned", "episode_steps", "divergence")

log = logging.getLogger(__name__)


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder, self.header = folder.absolute(), Header.read(folder)
        self.logs = self.folder / "logs"
        self.template = self.folder / TEMPLATE  # the solvers' folder, as it was prepared

    @staticmethod
    def begun(folder: Path) -> bool:
        """Whether it holds anything that starting afresh would lose."""
        return checkpoint.any_in(folder)

    @classmethod
    def create(
        cls, folder: Path, case: Case, start: Origin, files: Sources, init_from: Path | None
    ) -> Run:
        for part in (TASK, SCRIPTS):  # of a start that failed
            shutil.rmtree(folder / part, ignore_errors=True)
        header = Header(
            format=FORMAT,
            case_folder=str(case.folder),
            case_name=case.name,
            case=case.tables(),
            code={},
            incidental=sorted(f"agent.{key}" for key in case.agent.incidental),
            init_from=str(init_from.absolute()) if init_from else None,
            versions=installed_versions(),
            depth=0,
        )
        header.write(folder, stat.S_IRWXU)
        run = cls(folder)
        run._take(case, start, files, _allowed(case, start.overrides, folder))
        return run

    def amend(
        self, case: Case, overrides: Mapping[str, Any], start: Origin | None, files: Sources
    ) -> None:
        """Make `case` the run's own, with `files` in place of those parts of the run."""
        before = allowed_in(self.folder, [self.folder / RUN_FILE])
        self._take(case, start, files, before & _allowed(case, overrides, self.folder))

    def _take(self, case: Case, start: Origin | None, files: Sources, allowed: int) -> None:
        header, fresh = self.header, {}
        if start:
            start.digests |= {part: digests(files[part]) for part in files}
        for part in files.keys() - {TEMPLATE}:
            fresh[part] = self.folder / f".{part}.new"
            where = copy_files(files[part], case.folder, fresh[part])
            header.copies[part] = sorted(where[place] for place in files[part])
            if part == TASK:
                paths = {name: case.original.path(name) for name in case.python_files()}
                header.code = {name: where[place_of(case, path)] for name, path in paths.items()}
            else:
                header.home = str(Path(part, where[Path()]))
                if any("{case}" in word for word in case.solver_words()):
                    (fresh[part] / where[Path()]).mkdir(parents=True, exist_ok=True)
        # In this order, a kill never leaves a copy beside settings that it was not made for.
        for part in files:
            self.set_aside(self.folder / part)
        header.case, header.case_folder = case.tables(), str(case.folder)
        header.case_name = case.name or header.case_name
        header.write(self.folder, allowed)
        for part, folder in fresh.items():
            if folder.exists():
                folder.rename(self.folder / part)
        if start:
            # A short secret can be guessed from its digest.
            told = [file for part in files.values() for file in part.values()]
            if (earlier := self.folder / ORIGIN_FILE).exists() and len(files) < len(start.digests):
                told.append(earlier)
            start.write(self.folder, allowed & allowed_in(self.folder, told))

    def origin(self) -> Origin | None:
        return Origin.read(self.folder)

    def set_aside(self, path: Path) -> None:
        """Nothing is deleted: a template may have been mended, and results were paid for."""
        if path.exists():
            names = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(1))
            aside = path.rename(next(name for name in names if not name.exists()))
            log.warning("The earlier %s is now %s", path.name, aside)

    def edition(self) -> str:
        """It changes with anything of the run's own that may change its returns."""
        header, template = self.header, filter(Path.exists, [self.template])
        settings = [header.case["solver"].get(key) for key in _SOLVER_KEYS]
        if header.home is None:
            task = filter(Path.exists, [self.folder / TASK])
            return fingerprint([repr(settings), *task, *template])
        settings += [header.case["task"].get(key) for key in SCORING_KEYS]
        inputs: list[str | Path] = [json.dumps(settings, sort_keys=True)]
        for part, names in sorted(header.copies.items()):
            # Not what the code has written beside itself, but a module that the user has added.
            folder = self.folder / part
            files = {*(folder / name for name in names), *folder.rglob("*.py")}
            for file in sorted(filter(Path.is_file, files)):
                inputs += [str(file.relative_to(self.folder)), file]
        return fingerprint([*inputs, *template])

    @property
    def init_from(self) -> Path | None:
        return Path(self.header.init_from) if self.header.init_from else None

    def case(self, overrides: dict[str, Any] | None = None) -> Case:
        header = self.header
        case = build_case(header.case, Path(header.case_folder))
        if header.home is not None:
            case = replace(case, copy=self.folder / header.home)
        return overridden(case, overrides) if overrides else case

    @property
    def case_file(self) -> Path | None:
        name = self.header.case_name
        return Path(self.header.case_folder, name) if name else None

    def is_of(self, file: Path | None) -> bool:
        """Whether it was started from that case file, or from none in this folder."""
        folder, name = (file.absolute().parent, file.name) if file else (Path.cwd(), "")
        same_folder = Path(self.header.case_folder).resolve() == folder.resolve()
        return same_folder and self.header.case_name == name

    def code(self, case: Case) -> UserCode:
        return UserCode(case, self.code_files())

    def code_files(self) -> dict[str, Path]:
        """The run's copy of each Python file that the case names."""
        return {file: self.folder / TASK / path for file, path in self.header.code.items()}

    def save(self, name: str, saved: Checkpoint) -> None:
        checkpoint.write(self.folder, name, saved)

    def results(self, task: Task, clock: Callable[[], tuple[int, float]]) -> Results:
        """`clock` gives the run's steps and seconds so far."""
        return DesignLog(self.folder, task, clock) if isinstance(task, DesignTask) else Results()

    def set_scores_aside(self) -> None:
        """They were earned on another task or solver."""
        self.set_aside(tables.path(self.folder, "validation"))
        self.set_aside(self.folder / design_table.FILE)

    @property
    def finished(self) -> bool:
        return summary.read(self.folder).finished

    def last_written(self) -> float:
        """When, in seconds since the epoch."""
        folder = self.folder
        files = folder / RUN_FILE, folder / summary.FILE, tables.path(folder, "episodes")
        return max(file.stat().st_mtime for file in files if file.exists())

    def best(self) -> Facts | None:
        return checkpoint.best_facts(self.folder)

    def checkpoint(self, last: bool = False, state: bool = False) -> Checkpoint:
        """The best validated policy, or the last if none was validated."""
        return checkpoint.read(self.folder, last, state)


def _allowed(case: Case, overrides: Mapping[str, Any], folder: Path) -> int:
    """The permissions for a run's settings. Variables that no file shows may well be secret."""
    if re.search(r"""\benv["'.]""", repr(overrides)):
        return stat.S_IRWXU
    file = case.folder / case.name
    return allowed_in(folder, [file] if file.is_file() else [])


def template_serves(run: Run, case: Case) -> bool:
    """Whether the run's prepared folder is what this case would make."""
    return run.template.exists() and prepares_alike(case, run.case())
