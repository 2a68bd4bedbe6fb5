"""The case file: what it may hold, and reading it."""

from __future__ import annotations

import glob
import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import tomli
from msgspec import Meta, Struct
from msgspec.structs import replace

from drlcouple.agent.algorithm import AgentSettings, agent_names, find_agent
from drlcouple.case import defaults
from drlcouple.case.precice import PreciceSettings, with_bridge
from drlcouple.errors import Error
from drlcouple.system.schema import Count, Finite, Positive, convert, unknown_key

Param = bool | int | float | str | list[float]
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

    def changes(self, other: Case) -> dict[str, Any]:
        """This case's values that the other does not share, by dotted key."""
        ours, theirs = self.tables(), other.tables()
        return {
            f"{table}.{key}": value
            for table in _TABLES
            for key, value in ours[table].items()
            if not _same(value, theirs[table].get(key))
        }

    def tables(self) -> dict[str, Any]:
        return {name: msgspec.to_builtins(getattr(self, name)) for name in _TABLES}

    def resolved(self, count: int) -> Case:
        """With the defaults that depend on the number of solvers or on the algorithm filled in."""
        agent, task = self.agent, self.task
        if find_agent(agent.algo).choices_only and not task.levels:
            task = replace(task, levels=7)
        if task.one_step and not agent.rollout_steps:
            agent = replace(agent, rollout_steps=max(defaults.ROLLOUT_STEPS, count))
        solver = replace(self.solver, count=count)
        return replace(self, solver=solver, task=task, agent=agent.for_solvers(count))

    def path(self, text: str) -> Path:
        return self.folder / Path(text.replace("{case}", str(self.folder))).expanduser()

    def matches(self, key: str, pattern: str) -> list[Path]:
        """What a glob finds, relative to the case's folder. Finding nothing is a mistake."""
        pattern = pattern.replace("{case}", glob.escape(str(self.folder)))
        pattern = os.path.expanduser(pattern)  # noqa: PTH111
        found = sorted(glob.glob(pattern, root_dir=self.folder, recursive=True))  # noqa: PTH207
        if not found:
            raise Error(f"{key}: nothing matches {pattern!r} in {self.folder}")
        return [self.folder / name for name in found]

    def words(self, key: Literal["command", "prepare", "mpiexec"]) -> list[str]:
        """A command's words. They are split before expansion, so that paths may hold spaces."""
        command = getattr(self.solver, key)
        try:
            words = shlex.split(command) if isinstance(command, str) else command
        except ValueError as error:
            raise Error(f"solver.{key} cannot be split into words: {error}") from None
        if isinstance(command, str) and _SHELL_OPERATORS.intersection(words):
            raise Error(f"solver.{key} runs without a shell: use a script, or sh -c '…'")
        return [self.expand(word) for word in words]

    def expand(self, text: str) -> str:
        values = {"case": self.folder, "python": sys.executable, "ranks": self.solver.ranks}
        return re.sub(r"\{(case|python|ranks)\}", lambda match: str(values[match[1]]), text)


_TABLES = ("solver", "task", "agent")
_SHORTHANDS = {
    **{key: f"agent.{key}" for key in ("algo", "mode", "steps", "seed", "device")},
    "solvers": "solver.count",
    "listen": "solver.listen",
}


def _same(one: Any, other: Any) -> bool:
    """Here NaN equals itself."""
    return bool(one == other) or json.dumps(one) == json.dumps(other)


def case_file(path: Path) -> Path:
    return path / "case.toml" if path.is_dir() else path


def load_case(
    path: Path | None, overrides: Mapping[str, Any] | None = None, learning: bool = True
) -> Case:
    """Read and check a case file. `overrides` has dotted keys, such as `agent.steps`.

    Without `learning`, the algorithm is loaded only if its own keys have to be checked.
    """
    if path is None:
        return build_case({}, Path.cwd(), overrides, learning)
    path = case_file(path)
    try:
        tables = tomli.loads(path.read_text(encoding="utf-8-sig"))
        return replace(
            build_case(tables, path.absolute().parent, overrides, learning), name=path.name
        )
    except OSError as error:
        raise Error(f"cannot read the case file {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise Error(f"{path} is not UTF-8 text ({error}); save it as UTF-8") from None
    except tomli.TOMLDecodeError as error:
        # Escapes show what cannot be seen, such as a no-break space from a web page.
        line = error.doc.split("\n")[error.lineno - 1]
        raise Error(f"{path}: {error}: {line!a:.200}") from None
    except Error as error:
        raise Error(f"{path}: {error}") from None


def build_case(
    tables: Mapping[str, Any],
    folder: Path,
    overrides: Mapping[str, Any] | None = None,
    learning: bool = True,
) -> Case:
    changes = _nest(_pinning(_plain(overrides or {}), tables))
    for name, table in [*tables.items(), *changes.items()]:
        if name not in _TABLES:
            keys = [f"{t}.{key}" for t, kind in _KINDS.items() for key in kind.__struct_fields__]
            raise unknown_key(name, "", [*_TABLES, *keys])
        if not isinstance(table, dict):
            raise Error(f"{name} must be a table: write [{name}] above its keys")
    solver, task = (_merge(tables.get(n, {}), changes.get(n, {})) for n in ("solver", "task"))
    pins, given = task.get("pinned"), changes.get("task", {}).get("params")
    if isinstance(pins, dict) and isinstance(given, dict):  # an override has the last word
        task["pinned"] = {name: value for name, value in pins.items() if name not in given}
    settings = convert(with_bridge(solver), SolverSettings, "solver"), _task_settings(task)
    layers = tables.get("agent", {}), changes.get("agent", {})
    case = Case(folder, *settings, _agent_settings(*layers, learning, settings[1].one_step))
    case.words("command"), case.words("prepare"), case.words("mpiexec")
    return case


_KINDS: dict[str, type[Struct]] = dict(
    zip(_TABLES, (SolverSettings, TaskSettings, AgentSettings), strict=True)
)


def _task_settings(table: dict[str, Any]) -> TaskSettings:
    task = convert(table, TaskSettings, "task")
    if task.design and not task.episode_steps:
        task = replace(task, episode_steps=1)
    if task.observe == [] and not task.one_step:
        raise Error("task.observe = []: only a design in one step can do without observations")
    return task


def _agent_settings(
    written: dict[str, Any], changes: dict[str, Any], learning: bool, one_step: bool
) -> AgentSettings:
    """[agent], then [agent.ALGO], then the overrides. Other algorithms' keys do not apply."""
    own = str(written.get("algo", "ppo")).lower()
    algo = str(changes.get("algo", own)).lower()

    def settings(table: dict[str, Any], kind: type[AgentSettings]) -> AgentSettings:
        beneath = defaults.agent_defaults(algo, kind.__struct_fields__) if one_step else {}
        return convert(beneath | table | {"algo": algo}, kind, "agent")

    shared_only = {*written, *changes} <= set(AgentSettings.__struct_fields__)
    if not learning and shared_only and algo in agent_names():  # which spares importing torch
        return settings(written | changes, AgentSettings)
    kind = find_agent(algo).Settings
    table: dict[str, Any] = {}
    for layer in (written, changes):
        shared = {key: value for key, value in layer.items() if key not in agent_names()}
        if layer is written and algo != own:
            convert(shared, find_agent(own).Settings, "agent")
            shared = {key: shared[key] for key in shared if key in kind.__struct_fields__}
        for name in agent_names():
            if name in layer:
                convert(layer[name], find_agent(name).Settings, f"agent.{name}")
        table |= shared | layer.get(algo, {})
    return settings(table, kind)


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` as on the command line. A value that is not TOML is a text."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise Error(f"--set takes KEY=VALUE, such as agent.gamma=0.97; got {assignment!r}")
        try:
            overrides[key] = tomli.loads(f"value = {text}")["value"]
        except tomli.TOMLDecodeError:
            number = re.fullmatch(r"[-+]?(\.\d+|\d+\.)([eE][-+]?\d+)?", text)  # .9 is no TOML
            overrides[key] = float(text) if number else text
    return overrides


def shorthands(options: Mapping[str, Any]) -> dict[str, Any]:
    """As overrides, those of a command's or function's options that were given."""
    return {_SHORTHANDS[name]: value for name, value in options.items() if value is not None}


def _plain(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """In a notebook, a seed may come from `np.arange` and a folder may be a Path."""

    def simple(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    plain: dict[str, Any] = msgspec.to_builtins(dict(overrides), enc_hook=simple)
    return plain


def _pinning(overrides: dict[str, Any], tables: Mapping[str, Any]) -> dict[str, Any]:
    """Setting one parameter must not do away with the function that draws the others."""
    task = tables.get("task")
    written = task.get("params") if isinstance(task, dict) else None
    if not isinstance(overrides.get("task.params", written), str):
        return overrides
    return {re.sub(r"^task\.params\.", "task.pinned.", k): v for k, v in overrides.items()}


def _nest(dotted: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in dotted.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        nested = _merge(nested, value)
    return nested


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge(merged[key], value) if both else value
    return merged
