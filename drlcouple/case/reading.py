"""Reading a case file, and laying overrides over it."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tomli
from msgspec import Struct
from msgspec.structs import replace

from drlcouple.agent import AgentSettings, agent_names, find_agent
from drlcouple.case.needs import lacking
from drlcouple.case.precice import with_bridge
from drlcouple.case.settings import TABLES, Case, SolverSettings, TaskSettings
from drlcouple.errors import Error
from drlcouple.system.schema import convert, unknown_key

_SHORTHANDS = {
    **{key: f"agent.{key}" for key in ("algo", "mode", "steps", "seed", "device")},
    "solvers": "solver.count",
    "listen": "solver.listen",
}

log = logging.getLogger(__name__)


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
    tables = read_tables(path := case_file(path))
    try:
        case = build_case(tables, path.absolute().parent, overrides, learning)
    except Error as error:
        raise Error(f"{path}: {error}") from None
    known = {*case.agent.__struct_fields__, *agent_names()}
    if skipped := [key for key in tables.get("agent", {}) if key not in known]:
        log.warning(
            "These keys of [agent] do not apply to %s, and are skipped: %s",
            *(case.agent.algo, ", ".join(skipped)),
        )
    return replace(case, name=path.name)


def read_tables(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise Error(f"cannot read the case file {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise Error(f"{path} is not UTF-8 text ({error}); save it as UTF-8") from None
    except tomli.TOMLDecodeError as error:
        # Escapes show what cannot be seen, such as a no-break space from a web page.
        line = error.doc.split("\n")[error.lineno - 1]
        raise Error(f"{path}: {error}: {line!a:.200}") from None


def overridden(case: Case, overrides: Mapping[str, Any] | None) -> Case:
    return with_tables(case, case.tables(), overrides)


def with_tables(
    case: Case, tables: Mapping[str, Any], overrides: Mapping[str, Any] | None = None
) -> Case:
    """A run's copy serves unless the new settings name a file of the case that it does not hold."""
    changed = replace(build_case(tables, case.folder, overrides), name=case.name)
    copied = replace(changed, copy=case.copy)
    return changed if lacking(copied) - lacking(case) else copied


def build_case(
    tables: Mapping[str, Any],
    folder: Path,
    overrides: Mapping[str, Any] | None = None,
    learning: bool = True,
) -> Case:
    changes = _nest(_pinning(plain(overrides or {}), tables))
    for name, table in [*tables.items(), *changes.items()]:
        if name not in TABLES:
            keys = [f"{t}.{key}" for t, kind in _KINDS.items() for key in kind.__struct_fields__]
            raise unknown_key(name, "", [*TABLES, *keys])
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
    zip(TABLES, (SolverSettings, TaskSettings, AgentSettings), strict=True)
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
    own = str(written.get("algo", AgentSettings().algo)).lower()
    algo = str(changes.get("algo", own)).lower()

    def settings(table: dict[str, Any], kind: type[AgentSettings]) -> AgentSettings:
        beneath = kind.one_step_defaults if one_step else {}
        return convert(beneath | table | {"algo": algo}, kind, "agent")

    shared_only = {*written, *changes} <= set(AgentSettings.__struct_fields__)
    if not learning and shared_only and algo in agent_names():  # which spares importing torch
        return settings(written | changes, AgentSettings)
    kind = find_agent(algo).Settings
    for name in changes.keys() & set(agent_names()) - {algo}:
        raise Error(f"an override of agent.{name} would have no effect: the algorithm is {algo}")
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


def with_options(overrides: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """`overrides`, and those of a command's or function's options that were given."""
    merged = plain(overrides)
    for name, value in options.items():
        if value is not None:
            key = _SHORTHANDS[name]
            value = _plain(key, value)
            if merged.setdefault(key, value) != value and str(merged[key]) != str(value):
                raise Error(f"{key} is given twice, as {merged[key]} and as {value}: drop one")
    return merged


def plain(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """As a case file could hold them."""
    return {key: _plain(key, value) for key, value in overrides.items()}


def _plain(key: str, value: Any) -> Any:
    """In a notebook, a seed may come from `np.arange` and a folder may be a Path."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist") and not callable(value):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _plain(f"{key}.{name}", item) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(key, item) for item in value]
    if value is None or isinstance(value, int | float | str):
        return value
    if callable(value):
        raise Error(
            f"{key} cannot be a Python object, since a run stores its code as files. Put it in a "
            f"file, and give a text such as 'task.py:{getattr(value, '__name__', 'name')}'."
        )
    raise Error(f"{key} must be a number, a text, a list or a dict; got {value!r:.80}")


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
