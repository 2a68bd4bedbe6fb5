"""What is done once before a solver starts: checking its paths, and preparing its folder."""

from __future__ import annotations

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from drlcouple.case.settings import Case
from drlcouple.errors import Error
from drlcouple.launch.cluster.hosts import find_hosts
from drlcouple.launch.dependencies import Job, cached_result
from drlcouple.launch.environment import solver_environment
from drlcouple.launch.partners import bridge_variables, partner_cases, partner_launch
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
        stages, sources = [(case, env, "")], [template] if template else []
        for name, settings in solver.precice.partners.items() if solver.precice else ():
            stages.append((partners[name], own[name], settings.dir))
        for stage, variables, inside in stages:
            if stage.solver.prepare:
                template, read = _prepared(stage, template, variables, log_file, inside)
                sources += [*read, *filter(Path.is_file, [case.folder / case.name])]
        if template and kept:
            fresh_copy(template, partial := kept.with_name(f".{kept.name}.partial"), sources)
            template = partial.rename(kept)
    if not (partners and template):
        return Recipe(case.words("command"), template, env)
    launches = {name: partner_launch(partners[name], own[name], env) for name in partners}
    env |= bridge_variables(case, launches, template)
    return Recipe(case.words("command"), None, env, template)


def _prepared(
    case: Case, source: Path | None, env: dict[str, str], log_file: Path, inside: str = ""
) -> tuple[Path, list[Path]]:
    """The folder, and the user's files that it was made from."""
    solver, command = case.solver, case.words("prepare")
    # The result outlives the run in the cache, so it must not lead into the run's copy.
    env = env | {name: case.original.expand(str(value)) for name, value in solver.env.items()}
    listed = [path for glob in solver.inputs for path in case.matches("solver.inputs", glob)]
    named = (Path(word) for word in command if word.startswith(f"{case.folder}{os.sep}"))
    listed += [path for path in named if path.exists()]
    copied = [source] if source else []
    settings = [solver.prepare, solver.ranks, solver.env, solver.build, inside]
    # An environment and an adapter each lie in a folder that is named after all that made them.
    settings += [env.get("CONDA_PREFIX"), solver.build and env.get("CMAKE_PREFIX_PATH")]
    words = [*command, *map(str, listed), *(env[name] for name in solver.env)]

    def make(folder: Path) -> None:
        log.info("Preparing the case. This is reused while its inputs are unchanged.")
        fresh_copy(source, folder)
        run_to_end("solver.prepare", command, folder / inside, env, log_file)

    job = Job(words, copied, env, case.folder)
    return cached_result("prepared", job, [repr(settings), *copied, *listed], make)
