"""What a case file may hold."""

from __future__ import annotations

import glob
import json
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from drlcouple.agent import AgentSettings, find_agent
from drlcouple.case.precice import PreciceSettings
from drlcouple.errors import Error
from drlcouple.system.schema import Count, Finite, Positive

Param = bool | int | float | str | list[float]
REFERENCE = re.compile(r"(.+\.py):(\w+)")
_SHELL_OPERATORS = {"&&", "||", "|", ";", "&", ">", ">>", "<", "2>&1"}


class SolverSettings(Struct, frozen=True):
    command: str | list[str] = ""
    dir: str = ""
    count: Annotated[int, Meta(ge=1, le=65536)] | None = None
    ranks: Count = 1
    env: dict[str, str | int | float] = {}
    conda: str = ""
    build: Literal["", "c", "openfoam", "flexi"] = ""
    prepare: str | list[str] = ""
    inputs: list[str] = []
    files: list[str] = []
    step_timeout: Positive | None = None
    max_failures: Count = 30
    listen: str = ""
    launcher: Literal["auto", "local", "mpi", "slurm"] = "auto"
    hosts: str = ""
    mpiexec: Annotated[str, Meta(min_length=1)] | Annotated[list[str], Meta(min_length=1)] = (
        "mpiexec"
    )
    bind: bool = True
    stage: str = ""
    precice: PreciceSettings | None = None

    @property
    def processes(self) -> int:
        """How many cores one instance can keep busy."""
        return sum(p.ranks for p in self.precice.partners.values()) if self.precice else self.ranks


class TaskSettings(Struct, frozen=True):
    observe: list[str] | str | None = None
    reward: str = "reward"
    terminate: str = ""
    episode_steps: Count | None = None
    per_agent: bool = False
    scale: dict[str, Finite] = {}
    fields: list[str] | None = None
    history: Annotated[int, Meta(ge=1, le=1024)] = 1
    observe_control: bool = False
    params: dict[str, Param] | str = {}
    pinned: dict[str, Param] = {}
    neutral: dict[str, float | list[Any]] = {}
    levels: Annotated[int, Meta(ge=2, le=4096)] | None = None
    divergence: Annotated[float, Meta(gt=1)] = 1e6
    symmetries: str = ""
    files: list[str] = []
    design: list[str] | str | bool = False

    @property
    def fixed_params(self) -> dict[str, Param]:
        """Those that every episode gets."""
        return (self.params if isinstance(self.params, dict) else {}) | self.pinned

    @property
    def one_step(self) -> bool:
        """Whether an episode is one design, and its value."""
        return self.episode_steps == 1 and bool(self.design)


class Case(Struct, frozen=True):
    folder: Path
    solver: SolverSettings
    task: TaskSettings
    agent: AgentSettings
    name: str = ""  # of its file, if it has one
    copy: Path | None = None  # a run's copy of the folder, which holds the solver's scripts

    @property
    def home(self) -> Path:
        """What `{case}` stands for while the solver runs."""
        return self.copy or self.folder

    @property
    def original(self) -> Case:
        """As the user has it, which is what a preparation reads."""
        return replace(self, copy=None)

    def references(self) -> list[str]:
        """Each `file.py:name` of the task and the agent."""
        values = (*msgspec.structs.astuple(self.task), *msgspec.structs.astuple(self.agent))
        return [text for text in values if isinstance(text, str) and REFERENCE.fullmatch(text)]

    def python_files(self) -> list[str]:
        return list(dict.fromkeys(text.rpartition(":")[0] for text in self.references()))

    def solver_words(self) -> list[str]:
        """All that a solver is started with, before its placeholders are filled in."""
        solver = self.solver
        words = [*_split("mpiexec", solver.mpiexec), *_split("command", solver.command)]
        words += map(str, solver.env.values())
        for name, partner in solver.precice.partners.items() if solver.precice else ():
            words += _split(f"precice.partners.{name}.command", partner.command)
            words += map(str, partner.env.values())
        return words

    def changes(self, other: Case) -> dict[str, Any]:
        """This case's values that the other does not share, by dotted key."""
        ours, theirs = self.tables(), other.tables()
        return {
            f"{table}.{key}": value
            for table in TABLES
            for key, value in ours[table].items()
            if not _same(value, theirs[table].get(key))
        }

    def tables(self) -> dict[str, Any]:
        return {name: msgspec.to_builtins(getattr(self, name)) for name in TABLES}

    def resolved(self, count: int) -> Case:
        """With the defaults that depend on the number of solvers or on the algorithm filled in."""
        agent, task = self.agent, self.task
        if find_agent(agent.algo).choices_only and not task.levels:
            task = replace(task, levels=7)
        if task.one_step:
            agent = agent.for_one_step(count)
        solver = replace(self.solver, count=count)
        return replace(self, solver=solver, task=task, agent=agent.for_solvers(count))

    def path(self, text: str) -> Path:
        """A file that the run has a copy of is that copy."""
        own, original = (
            folder / Path(text.replace("{case}", str(folder))).expanduser()
            for folder in (self.home, self.folder)
        )
        return own if own.is_file() else original

    def found(self, pattern: str) -> list[Path]:
        """What a glob finds, relative to the case's folder."""
        pattern = pattern.replace("{case}", glob.escape(str(self.folder)))
        pattern = os.path.expanduser(pattern)  # noqa: PTH111
        names = sorted(glob.glob(pattern, root_dir=self.folder, recursive=True))  # noqa: PTH207
        return [self.folder / name for name in names]

    def matches(self, key: str, pattern: str) -> list[Path]:
        """Where finding nothing is a mistake."""
        if not (found := self.found(pattern)):
            raise Error(f"{key}: nothing matches {pattern!r} in {self.folder}")
        return found

    def words(self, key: Literal["command", "prepare", "mpiexec"]) -> list[str]:
        """A command's words. They are split before expansion, so that paths may hold spaces."""
        case = self.original if key == "prepare" else self
        return [case.expand(word) for word in _split(key, getattr(self.solver, key))]

    def expand(self, text: str) -> str:
        values = {"case": self.home, "python": sys.executable, "ranks": self.solver.ranks}
        return re.sub(r"\{(case|python|ranks)\}", lambda match: str(values[match[1]]), text)


def _split(key: str, command: str | list[str]) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError as error:
        raise Error(f"solver.{key} cannot be split into words: {error}") from None
    if isinstance(command, str) and _SHELL_OPERATORS.intersection(words):
        raise Error(f"solver.{key} runs without a shell: use a script, or sh -c '…'")
    return words


TABLES = ("solver", "task", "agent")


def _same(one: Any, other: Any) -> bool:
    """Here NaN equals itself."""
    return bool(one == other) or json.dumps(one) == json.dumps(other)
