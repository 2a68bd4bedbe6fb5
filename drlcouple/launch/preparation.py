"""What is done once before a solver starts: checking its paths, and preparing its folder."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from drlcouple.case.lookup import is_log_in
from drlcouple.case.settings import Case
from drlcouple.errors import Error
from drlcouple.launch.cluster.hosts import find_hosts
from drlcouple.launch.dependencies import Job, cached_result, users_files
from drlcouple.launch.environment import CASE_VARIABLE, solver_environment
from drlcouple.launch.partners import bridge_variables, partner_cases, partner_launch
from drlcouple.system.cache import fingerprint
from drlcouple.system.folders import check_links, entries, fresh_copy
from drlcouple.system.processes import run_to_end

_PREPARED_FROM = ("dir", "prepare", "inputs", "ranks", "env", "conda", "build", "precice")
_MOVED = ". If the case has moved, name its new file: to `train`, or to `eval` with --case."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    """How to start one rank of an instance."""

    command: list[str]
    template: Path | None
    env: dict[str, str]
    bridged: Path | None = None  # a template that the preCICE bridge copies, once for each episode


def capacity(case: Case) -> int:
    """How many instances the launcher's hosts have cores for."""
    room, size = find_hosts(case).values(), case.solver.processes
    return max(1, sum(n // size for n in room) if case.solver.precice else sum(room) // size)


def solver_count(case: Case) -> int:
    return case.solver.count or capacity(case)


def check_paths(case: Case, prepared: bool = False) -> None:
    """What can be known to be wrong before anything is started."""
    if prepared:
        case = replace(case, solver=replace(case.solver, dir="", inputs=[], precice=None))
    _check_names(case)
    try:
        check_links(entries(case.path(case.solver.dir)) if case.solver.dir else ())
    except OSError as error:
        raise Error(f"solver.dir: {error}") from None


def _check_names(case: Case) -> None:
    if not case.words("command"):
        raise Error("the case has no solver.command; for solvers that you start, use `serve`")
    hint = "" if case.folder.exists() else _MOVED
    if not case.home.exists() and any(str(case.home) in word for word in case.words("command")):
        raise Error(f"solver.command names {case.home}, which does not exist{hint}")
    for key, exists in (("dir", Path.is_dir), ("conda", Path.is_file), ("hosts", Path.is_file)):
        if (text := getattr(case.solver, key)) and not exists(case.path(text)):
            raise Error(f"solver.{key}: {case.path(text)} does not exist{hint}")
    for pattern in case.solver.inputs:
        case.matches("solver.inputs", pattern)
    for name, partner in partner_cases(case).items():
        try:
            _check_names(replace(partner, solver=replace(partner.solver, precice=None)))
            partner.words("prepare")
        except Error as error:
            raise Error(str(error).replace("solver.", f"solver.precice.partners.{name}.")) from None


def prepares_alike(one: Case, other: Case) -> bool:
    only_copied = not any(case.solver.prepare or case.solver.precice for case in (one, other))
    keys = ("dir",) if only_copied else _PREPARED_FROM
    return all(getattr(one.solver, key) == getattr(other.solver, key) for key in keys)


def prepare(case: Case, count: int, logs: Path, kept: Path | None = None) -> Recipe:
    """`kept` is a run's own copy of the prepared folder. It is made once, and then stands."""
    template = kept if kept and kept.is_dir() else None
    check_paths(case, prepared=bool(template))
    env, partners = solver_environment(case, count), partner_cases(case)
    own = {name: solver_environment(partner, count) for name, partner in partners.items()}
    if not template:
        solver, log_file = case.solver, logs / "prepare.log"
        template = case.path(solver.dir) if solver.dir else None
        if solver.prepare:
            template = _prepared(case, template, env, log_file)
        for name, settings in solver.precice.partners.items() if solver.precice else ():
            if settings.prepare:
                template = _prepared(partners[name], template, own[name], log_file, settings.dir)
        if template and kept:
            sources = [case.path(solver.dir)] if solver.dir else []
            if read := read_in_preparing(case):  # from any of which it may have made public files
                sources += [*read, *filter(Path.is_file, [case.folder / case.name])]
            fresh_copy(template, unfinished := kept.with_name(f".{kept.name}.partial"), sources)
            template = unfinished.rename(kept)
    if not (partners and template):
        return Recipe(case.words("command"), template, env)
    launches = {name: partner_launch(partners[name], own[name], env) for name in partners}
    env |= bridge_variables(case, launches, template)
    return Recipe(case.words("command"), None, env, template)


def read_in_preparing(case: Case) -> list[Path]:
    """The user's files that `prepare` depends on, a partner's included."""
    source = case.path(case.solver.dir) if case.solver.dir else None
    stages = (stage for stage in (case, *partner_cases(case).values()) if stage.solver.prepare)
    return [file for stage in stages for file in users_files(_job(stage, source, os.environ))]


def _job(case: Case, source: Path | None, env: Mapping[str, str]) -> Job:
    # The result outlives the run in the cache, so it must not lead into the run's copy.
    own = {name: case.original.expand(str(value)) for name, value in case.solver.env.items()}
    listed = (str(path) for glob in case.solver.inputs for path in case.found(glob))
    words = [*case.words("prepare"), *listed, *own.values()]
    env = {**env, CASE_VARIABLE: str(case.folder), **own}
    return Job(words, [source] if source else [], env, case.folder)


def _prepared(
    case: Case, source: Path | None, env: dict[str, str], log_file: Path, inside: str = ""
) -> Path:
    solver, command, job = case.solver, case.words("prepare"), _job(case, source, env)
    settings = solver.prepare, solver.ranks, solver.env, solver.build, inside
    # An environment and an adapter each lie in a folder that is named after all that made them.
    tools = env.get("CONDA_PREFIX"), solver.build and env.get("CMAKE_PREFIX_PATH")
    named = (Path(word) for word in command if word.startswith(f"{case.folder}{os.sep}"))
    given = [*job.copied, *filter(Path.exists, named)]
    inputs: list[str | Path] = [repr((settings, tools))]
    inputs += [fingerprint(given, ignored=partial(is_log_in, case.folder))]
    inputs += [path for glob in solver.inputs for path in case.matches("solver.inputs", glob)]

    def make(folder: Path) -> None:
        log.info("Preparing the case. This is reused while its inputs are unchanged.")
        fresh_copy(source, folder)
        run_to_end("solver.prepare", command, folder / inside, job.env, log_file)

    return cached_result("prepared", job, inputs, make)
