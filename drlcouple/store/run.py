"""One run, as the rest of the program sees it: its case, its task's code and its results."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from drlcouple.case.reading import build_case
from drlcouple.case.settings import Case
from drlcouple.case.usercode import UserCode
from drlcouple.launch.preparation import prepares_alike
from drlcouple.store import checkpoint, summary, tables
from drlcouple.store.checkpoint import Checkpoint
from drlcouple.store.designs import table as design_table
from drlcouple.store.designs.listener import DesignLog
from drlcouple.store.facts import Facts
from drlcouple.store.header import Header, installed_versions
from drlcouple.store.migration import FORMAT
from drlcouple.store.results import Results
from drlcouple.system.cache import fingerprint
from drlcouple.system.folders import RUN_FILE
from drlcouple.task.design import DesignTask
from drlcouple.task.task import Task

log = logging.getLogger(__name__)


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder, self.header = folder.absolute(), Header.read(folder)
        self.logs = self.folder / "logs"
        self.template = self.folder / "template"  # the solvers' folder, as it was prepared

    @staticmethod
    def begun(folder: Path) -> bool:
        """Whether it holds anything that starting afresh would lose."""
        return checkpoint.any_in(folder)

    @classmethod
    def create(cls, folder: Path, case: Case, code: UserCode, init_from: Path | None) -> Run:
        header = Header(
            format=FORMAT,
            case_folder=str(case.folder),
            case_name=case.name,
            case=case.tables(),
            code=code.store(folder / "task"),
            incidental=sorted(f"agent.{key}" for key in case.agent.incidental),
            init_from=str(init_from.absolute()) if init_from else None,
            versions=installed_versions(),
            depth=0,
        )
        header.write(folder)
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
        solver = self.header.case["solver"]
        settings = repr(
            [solver.get(key) for key in ("command", "env", "conda", "ranks", "precice")]
        )
        return fingerprint([settings, *filter(Path.exists, [self.folder / "task", self.template])])

    def amend(self, case: Case) -> None:
        self.header.case, self.header.case_folder = case.tables(), str(case.folder)
        self.header.case_name = case.name or self.header.case_name
        self.header.write(self.folder)

    @property
    def init_from(self) -> Path | None:
        return Path(self.header.init_from) if self.header.init_from else None

    def case(self, overrides: dict[str, Any] | None = None) -> Case:
        return build_case(self.header.case, Path(self.header.case_folder), overrides)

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
        return {file: self.folder / "task" / path for file, path in self.header.code.items()}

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


def template_serves(run: Run, case: Case) -> bool:
    """Whether the run's prepared folder is what this case would make."""
    return run.template.exists() and prepares_alike(case, run.case())
