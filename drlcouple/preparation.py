"""What is done once before a solver starts: its environment, its adapter and its folder."""

from __future__ import annotations

import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from drlcouple.address import SERVER_VARIABLE
from drlcouple.cache import cached
from drlcouple.case import Case
from drlcouple.commands import run_to_end
from drlcouple.conda import conda_environment
from drlcouple.errors import Error
from drlcouple.folders import fresh_copy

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
    return case.solver.count or max(1, cores() // case.solver.ranks)


def check_paths(case: Case) -> None:
    """What can be known to be wrong before anything is started."""
    if not case.words("command"):
        raise Error("the case has no solver.command; for solvers that you start, use `serve`")
    for key, exists in (("dir", Path.is_dir), ("conda", Path.is_file)):
        if (text := getattr(case.solver, key)) and not exists(case.path(text)):
            raise Error(f"solver.{key}: {case.path(text)} does not exist")
    for pattern in case.solver.inputs:
        case.matches("solver.inputs", pattern)


def prepare(case: Case, count: int, logs: Path) -> Recipe:
    check_paths(case)
    solver, env = case.solver, _environment(case, count)
    template = case.path(solver.dir) if solver.dir else None
    if solver.prepare:
        template = _prepared(case, template, env, logs / "prepare.log")
    launch = ["mpiexec", "-n", str(solver.ranks)] if solver.ranks > 1 else []
    return Recipe([*launch, *case.words("command")], template, env)


def _environment(case: Case, count: int) -> dict[str, str]:
    solver, env = case.solver, dict(os.environ)
    env.pop(SERVER_VARIABLE, None)  # left over from some `serve`, it would couple the preparation
    env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    if solver.conda:
        env = conda_environment(case.path(solver.conda), env)
    threads = max(1, cores() // (count * solver.ranks))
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


def _prepared(case: Case, source: Path | None, env: dict[str, str], log_file: Path) -> Path:
    solver, command = case.solver, case.words("prepare")
    inputs: list[str | Path] = [repr((solver.prepare, solver.ranks, solver.env, solver.build))]
    inputs += [source] if source else []
    inputs += [case.path(solver.conda)] if solver.conda else []
    inputs += [path for glob in solver.inputs for path in case.matches("solver.inputs", glob)]
    named = (Path(word) for word in command if word.startswith(f"{case.folder}{os.sep}"))
    inputs += [path for path in named if path.exists()]

    def make(folder: Path) -> None:
        log.info("Preparing the case. This is reused while its inputs are unchanged.")
        fresh_copy(source, folder)
        run_to_end("solver.prepare", command, folder, env, log_file)

    return cached("prepared", inputs, make)
