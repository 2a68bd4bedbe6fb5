"""Which launcher a case gets, on which hosts, and where each instance goes."""

from __future__ import annotations

import os
import re
import shutil
import socket
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from drlcouple.case.settings import Case
from drlcouple.errors import Error
from drlcouple.launch.cluster import slurm

# A name, then MPICH's `:4` or Open MPI's `slots=4`, among other settings that are theirs alone.
_HOST_LINE = re.compile(r"(\w[\w.@-]*)(?::(\d+))?((?:\s+[\w-]+=\S+)*)")
_HERE = "localhost"


class Portion(NamedTuple):
    """On `host`, an instance has `size` of the `total` processes there, from the `first` on."""

    host: str
    first: int
    size: int
    total: int


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def launcher_kind(case: Case) -> str:
    solver = case.solver
    if solver.hosts and solver.launcher in ("local", "slurm"):
        raise Error(f"solver.hosts is for the launcher 'mpi', not for {solver.launcher!r}")
    if solver.launcher != "auto":
        return solver.launcher
    if solver.hosts or "PBS_NODEFILE" in os.environ:
        return "mpi"
    return "slurm" if slurm.inside_job() and shutil.which("srun") else "local"


def find_hosts(case: Case) -> dict[str, int]:
    """How many processes each host has room for."""
    kind = launcher_kind(case)
    if kind == "mpi" and case.solver.hosts:
        return read_host_file(case.path(case.solver.hosts), "solver.hosts")
    if kind == "mpi" and "PBS_NODEFILE" in os.environ:
        return read_host_file(Path(os.environ["PBS_NODEFILE"]), "$PBS_NODEFILE")
    if kind == "slurm" or (kind == "mpi" and slurm.inside_job()):
        return slurm.job_cpus()
    return {_HERE: cores()}


def is_here(host: str) -> bool:
    name = socket.gethostname()
    return host in (_HERE, "127.0.0.1", name, name.partition(".")[0])


def read_host_file(file: Path, what: str) -> dict[str, int]:
    try:
        lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise Error(f"{what}: cannot read {file}: {error.strerror}") from None
    hosts: Counter[str] = Counter()
    for number, line in enumerate(lines, 1):
        if not (text := line.partition("#")[0].strip()):
            continue
        match, slots = _HOST_LINE.fullmatch(text), ""
        if match:
            settings = dict(word.split("=", 1) for word in match[3].split())
            slots = match[2] or settings.get("slots", "1")
        if not match or not slots.isdecimal() or not int(slots):
            raise Error(
                f"{what}: line {number} of {file} is not HOST, HOST:N or HOST slots=N: {text!r:.80}"
            )
        hosts[match[1]] += int(slots)
    if not hosts:
        raise Error(f"{what}: {file} names no host")
    return dict(hosts)


def place(hosts: dict[str, int], count: int, size: int, whole: bool = False) -> list[list[Portion]]:
    """Deal `count` instances of `size` processes out, each to the emptiest host that has room.

    One that fits on no host is spread over several, unless it must stay `whole`. When the hosts
    are full, they are filled once more.
    """
    used, free, spans = dict.fromkeys(hosts, 0), dict(hosts), []
    for _ in range(count):
        span: Counter[str] = Counter()
        while missing := size - span.total():
            room = max(free.values()) if whole else sum(free.values())
            if not room or (room < missing and not span):
                free = dict(hosts)
            roomy = [host for host in hosts if free[host] >= missing]
            if roomy or whole:
                host = min(roomy or hosts, key=lambda host: used[host] / hosts[host])
                span[host] += missing
                free[host] = max(0, free[host] - missing)
            else:
                host = max(hosts, key=free.__getitem__)
                span[host] += free[host]
                free[host] = 0
        spans.append([(host, used[host], span[host]) for host in span])
        for host in span:
            used[host] += span[host]
    return [[Portion(host, first, n, used[host]) for host, first, n in span] for span in spans]
