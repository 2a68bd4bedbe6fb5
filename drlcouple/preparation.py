"""What is done once before a solver starts: its environment, its adapter and its folder."""

from __future__ import annotations

import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from drlcouple.address import SERVER_VARIABLE
from drlcouple.cache import cached
from drlcouple.case import Case
from drlcouple.commands import run_to_end
from drlcouple.conda import conda_environment
from drlcouple.errors import Error
from drlcouple.folders import fresh_copy
from drlcouple.precice import BRIDGE_VARIABLE, Launch, Orders

_THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")
# Left to itself, Open MPI binds every instance to the same first cores.
_UNBOUND = ("OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    """How to start one instance."""

    command: list[str]
    template: Path | None
    env: dict[str, str]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def solver_count(case: Case) -> int:
    return case.solver.count or max(1, cores() // case.solver.processes)


def check_paths(case: Case) -> None:
    """What can be known to be wrong before anything is started."""
    if not case.words("command"):
        raise Error("the case has no solver.command; for solvers that you start, use `serve`")
    for key, exists in (("dir", Path.is_dir), ("conda", Path.is_file)):
        if (text := getattr(case.solver, key)) and not exists(case.path(text)):
            raise Error(f"solver.{key}: {case.path(text)} does not exist")
    for pattern in case.solver.inputs:
        case.matches("solver.inputs", pattern)
    for name, partner in _partners(case).items():
        try:
            check_paths(replace(partner, solver=replace(partner.solver, precice=None)))
            partner.words("prepare")
        except Error as error:
            raise Error(str(error).replace("solver.", f"solver.precice.partners.{name}.")) from None


def prepare(case: Case, count: int, logs: Path) -> Recipe:
    check_paths(case)
    solver, env = case.solver, _environment(case, count)
    template = case.path(solver.dir) if solver.dir else None
    if solver.prepare:
        template = _prepared(case, template, env, logs / "prepare.log")
    if solver.precice and template:
        return _bridge(case, count, logs, template, env)
    return Recipe(_command(case), template, env)


def _command(case: Case) -> list[str]:
    launch = ["mpiexec", "-n", str(case.solver.ranks)] if case.solver.ranks > 1 else []
    return [*launch, *case.words("command")]


def _partners(case: Case) -> dict[str, Case]:
    """Each preCICE partner as the solver of a case of its own."""
    solver, cases = case.solver, {}
    for name, partner in solver.precice.partners.items() if solver.precice else ():
        keys = msgspec.structs.asdict(partner) | {
            "dir": str(Path(solver.dir, partner.dir)),
            "env": solver.env | partner.env,
            "conda": solver.conda if partner.conda is None else partner.conda,
        }
        cases[name] = replace(case, solver=replace(solver, **keys))
    return cases


def _bridge(case: Case, count: int, logs: Path, template: Path, env: dict[str, str]) -> Recipe:
    """The bridge copies the template itself, once for each episode."""
    settings, launches = case.solver.precice, {}
    assert settings
    for name, partner in _partners(case).items():
        own = _environment(partner, count)
        if partner.solver.prepare:
            inside = settings.partners[name].dir
            template = _prepared(partner, template, own, logs / "prepare.log", inside)
        changes = {key: own.get(key) for key in env | own if own.get(key) != env.get(key)}
        # A placeholder in solver.env is the same for both, and is filled in by the bridge.
        changes |= {key: own[key] for key in partner.solver.env}
        launches[name] = Launch(_command(partner), changes)
    params = case.task.params if isinstance(case.task.params, dict) else {}
    orders = Orders(settings, launches, str(template), str(case.folder), params)
    env = env | {BRIDGE_VARIABLE: msgspec.json.encode(orders).decode()}
    return Recipe(_command(case), None, env)


def _environment(case: Case, count: int) -> dict[str, str]:
    solver, env = case.solver, dict(os.environ)
    env.pop(SERVER_VARIABLE, None)  # left over from some `serve`, it would couple the preparation
    env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    if solver.conda:
        env = conda_environment(case.path(solver.conda), env)
    threads = max(1, cores() // (count * solver.processes))
    for name in (f"{library}_NUM_THREADS" for library in _THREAD_LIMITS):
        env[name] = str(min(threads, int(env[name])) if env.get(name, "").isdigit() else threads)
    env |= dict.fromkeys(_UNBOUND, "none")
    env |= {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    env["DRLCOUPLE_RANKS"] = str(solver.ranks)
    env |= {name: case.expand(str(value)) for name, value in solver.env.items()}
    if solver.build:
        from drlcouple.build import build

        env |= build(solver.build, env)
    return env


def _prepared(
    case: Case, source: Path | None, env: dict[str, str], log_file: Path, inside: str = ""
) -> Path:
    solver, command = case.solver, case.words("prepare")
    inputs: list[str | Path] = [repr((solver.prepare, solver.ranks, solver.env, solver.build))]
    inputs += [source] if source else []
    inputs += [inside] if inside else []
    inputs += [case.path(solver.conda)] if solver.conda else []
    inputs += [path for glob in solver.inputs for path in case.matches("solver.inputs", glob)]
    named = (Path(word) for word in command if word.startswith(f"{case.folder}{os.sep}"))
    inputs += [path for path in named if path.exists()]

    def make(folder: Path) -> None:
        log.info("Preparing the case. This is reused while its inputs are unchanged.")
        fresh_copy(source, folder)
        run_to_end("solver.prepare", command, folder / inside, env, log_file)

    return cached("prepared", inputs, make)
