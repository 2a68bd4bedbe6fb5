"""The environment variables under which a solver and its preparation run."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from drlcouple.case.settings import Case
from drlcouple.launch.cluster.hosts import find_hosts, place
from drlcouple.launch.conda import conda_environment
from drlcouple.wire.address import SERVER_VARIABLE

CASE_VARIABLE = "DRLCOUPLE_CASE"  # what {case} expands to

_THREAD_LIMITS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")
# Left to themselves, Open MPI and Intel MPI bind every instance to the same first cores.
_UNBOUND = {
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "I_MPI_PIN": "0",
}
# Left by some `serve`, or by an srun that started the server, these would tie solvers to that.
_FOREIGN = re.compile(rf"{SERVER_VARIABLE}$|PMIX?_(FD|PORT|ID|RANK|SIZE|NAMESPACE|SERVER_\w+)$")


def solver_environment(case: Case, count: int) -> dict[str, str]:
    solver = case.solver
    env = {name: text for name, text in os.environ.items() if not _FOREIGN.match(name)}
    env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    if solver.conda:
        env = conda_environment(case.path(solver.conda), env)
    hosts = find_hosts(case)
    places = place(hosts, count, solver.processes, whole=solver.ranks == 1)
    threads = max(1, min(hosts[part.host] // part.total for parts in places for part in parts))
    if "OMP_NUM_THREADS" not in env.keys() | solver.env.keys():
        # BLIS would take our limit as a request for threads, which spin on small matrices.
        env.setdefault("BLIS_NUM_THREADS", "1")
    for name in (f"{library}_NUM_THREADS" for library in _THREAD_LIMITS):
        env[name] = str(min(threads, int(env[name])) if env.get(name, "").isdigit() else threads)
    env |= _UNBOUND | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    env["DRLCOUPLE_RANKS"] = str(solver.ranks)
    env[CASE_VARIABLE] = case.expand("{case}")
    env |= {name: case.expand(str(value)) for name, value in solver.env.items()}
    if solver.build:
        from drlcouple.launch.build import build

        env |= build(solver.build, env)
    return env
