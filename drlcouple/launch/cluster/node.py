"""Runs beside each rank, on its node: gives it cores, GPUs and a folder, and sees to its end.

It is started as a script, with nothing but the standard library, so that it is quick and small.
Without orders it only removes the staged folders that are no longer in use.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

ORDERS_VARIABLE = "DRLCOUPLE_NODE"
_AMD = "ROCR_VISIBLE_DEVICES"
GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", _AMD)
# By these an mpiexec notices an allocation, and spreads over it.
ALLOCATION_VARIABLES = ("SLURM_JOBID", "SLURM_NODELIST", "PBS_NODEFILE", "PBS_ENVIRONMENT")
MPI_VARIABLES = re.compile(r"(PMI|PMIX|OMPI|ORTE|PRTE|HYDI)_|MPI_LOCAL")
_STAGED = "drlcouple-stage-"
_GRACE_SECONDS = 2

T = TypeVar("T")


class Orders(NamedTuple):
    command: list[str]
    folder: str
    parts: list[tuple[int, int, int]]  # for each host in turn: first, size, total
    ranks: int
    rank_variables: Sequence[str]
    bind: bool
    gpus: dict[str, str]  # the server's variables, which hold only on `gpu_host`, if one is named
    gpu_host: str
    mpi_settings: list[str]  # those of the MPI_VARIABLES that no launcher has set
    stage: str
    template: str | None
    name: str  # of this start alone
    failure: str  # where the first rank to fail leaves its status
    tracked: bool


def share(items: Sequence[T], first: int, size: int, total: int) -> Sequence[T]:
    """The items of `size` out of `total` users, from the `first` on. None goes without."""
    start = first * len(items) // total
    return items[start : max(start + 1, (first + size) * len(items) // total)]


def own_gpus(
    env: Mapping[str, str], first: int, size: int, total: int, devices: Path = Path("/dev")
) -> dict[str, str]:
    """The variables that narrow the visible GPUs to an instance's share."""
    listed = {name: env[name].split(",") for name in GPU_VARIABLES if name in env}
    nvidia = [str(index) for index, _ in enumerate(devices.glob("nvidia[0-9]*"))]
    if nvidia:
        listed.setdefault("CUDA_VISIBLE_DEVICES", nvidia)
    own = {name: share(gpus, first, size, total) for name, gpus in listed.items() if len(gpus) > 1}
    # Slurm sets all of them, whatever the make. On AMD's, the others count within this one.
    if _AMD in own and not nvidia and (devices / "kfd").exists():
        own = dict.fromkeys(listed, tuple(map(str, range(len(own[_AMD]))))) | {_AMD: own[_AMD]}
    return {name: ",".join(gpus) for name, gpus in own.items()}


def _core_of(cpu: int) -> tuple[int, ...]:
    topology = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology")
    try:
        return (*(int((topology / f).read_text()) for f in ("physical_package_id", "core_id")), cpu)
    except OSError:
        return (0, cpu)


def _bind(first: int, size: int, total: int) -> None:
    """Neighbours get neighbouring cores, and a core's hardware threads stay together."""
    if sys.platform == "linux" and total <= len(allowed := os.sched_getaffinity(0)):
        os.sched_setaffinity(0, share(sorted(allowed, key=_core_of), first, size, total))


def _position(orders: Orders) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
    """The instance's part of this host, and this rank's."""
    ranks = [int(os.environ[name]) for name in orders.rank_variables if name in os.environ]
    if orders.ranks == 1 or not ranks:
        return orders.parts[0], orders.parts[0]
    places = [(part, index) for part in orders.parts for index in range(part[1])]
    part, index = places[ranks[0]]
    return part, (part[0] + index, 1, part[2])


def _stage_root(text: str) -> Path:
    root = Path(os.path.expandvars(text))
    if "$" in str(root) or not root.is_dir():
        raise OSError(f"solver.stage: there is no folder {root}")
    return root


def _remove_unused(root: Path) -> None:
    """A staged folder is in use while some rank holds its lock, which no death can leave behind."""
    for home in root.glob(f"{_STAGED}*"):
        with contextlib.suppress(OSError), _locked(home, fcntl.LOCK_EX | fcntl.LOCK_NB) as lock:
            if os.fstat(lock).st_uid == os.getuid():
                shutil.rmtree(home)


@contextlib.contextmanager
def _locked(path: Path, how: int, flags: int = os.O_DIRECTORY) -> Iterator[int]:
    descriptor = os.open(path, flags | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, how)
        yield descriptor
    finally:
        os.close(descriptor)


def _remove_after_use(home: Path) -> None:
    """An mpiexec may kill all ranks at once, so this is left to a process that it cannot find."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.setsid()
        os.closerange(0, max(map(int, os.listdir("/dev/fd"))) + 1)  # noqa: PTH208
        if not os.fork():
            with _locked(home, fcntl.LOCK_EX):
                shutil.rmtree(home)
    finally:
        os._exit(0)


@contextlib.contextmanager
def _staged(orders: Orders) -> Iterator[Path]:
    """The instance's first rank on this node makes the copy, which goes with its last."""
    root = _stage_root(orders.stage)
    home = root / f"{_STAGED}{orders.name}"
    folder = home / Path(orders.folder).name
    _remove_unused(root)
    with contextlib.ExitStack() as stack:
        stack.callback(_remove_unused, root)
        while True:  # another rank may remove it before it is locked
            home.mkdir(0o700, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                lock = stack.enter_context(_locked(home, fcntl.LOCK_SH))
                if os.path.samestat(os.fstat(lock), home.stat()):
                    break
        if os.fstat(lock).st_uid != os.getuid():
            raise OSError(f"solver.stage: {home} belongs to another user")
        with _locked(home / "copying", fcntl.LOCK_EX, os.O_RDWR | os.O_CREAT):
            if not folder.exists():
                _remove_after_use(home)
                # Importing the package would load NumPy.
                copy = runpy.run_path(str(Path(__file__).parents[2] / "system/folders.py"))[
                    "fresh_copy"
                ]
                copy(Path(orders.template) if orders.template else None, home / "partial")
                (home / "partial").rename(folder)
        yield folder


def _environment(orders: Orders, part: tuple[int, int, int]) -> dict[str, str]:
    env = dict(os.environ)
    if orders.gpu_host in ("", os.uname().nodename):
        env |= orders.gpus
    if orders.ranks == 1:
        # As on the server's machine, it is free to start MPI programs, or an mpiexec of its own.
        for name in set(filter(MPI_VARIABLES.match, env)).difference(orders.mpi_settings):
            del env[name]
        env = {name: text for name, text in env.items() if name not in ALLOCATION_VARIABLES}
    return env | own_gpus(env, *part)


class _Watch:
    """Ends the rank when told to, or when whatever started it is gone."""

    def __init__(self) -> None:
        self.deadline: float | None = None
        self._parent = os.getppid()
        self._rank: subprocess.Popen[bytes] | None = None
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._stop)
        for number in (signal.SIGUSR1, signal.SIGUSR2):  # engines send these to the rank as well
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGALRM, self._check)
        signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)

    def _stop(self, *_: object) -> None:
        self.deadline = self.deadline or time.monotonic() + _GRACE_SECONDS
        if not self._rank:
            sys.exit(128 + signal.SIGTERM)
        self._rank.terminate()

    def _check(self, *_: object) -> None:
        if not self.deadline and os.getppid() != self._parent:
            self._stop()
        if self._rank and self.deadline and time.monotonic() > self.deadline:
            self._rank.kill()

    def run(self, orders: Orders, folder: Path, env: dict[str, str]) -> int:
        env["PWD"] = str(folder)
        # A rank of MPICH reaches its launcher through an inherited descriptor.
        self._rank = subprocess.Popen(
            orders.command, cwd=folder, env=env, close_fds=orders.ranks == 1
        )
        status = self._rank.wait()
        # Ended from outside, whatever status it chose for that.
        return -signal.SIGTERM if self.deadline else status


def _start_canary() -> subprocess.Popen[bytes]:
    """An idle process that ends with its input, and whose KILL shows that the whole step got one.

    Slurm answers MPI_Abort by killing a step's processes one after another, so this script may
    live to see its rank die. Of two siblings the older goes first, so the canary has had its KILL
    by then. A KILL from outside, as for lack of memory, strikes the rank alone.
    """
    return subprocess.Popen(["/bin/sh", "-c", "trap '' USR1 USR2; read _"], stdin=subprocess.PIPE)


def _was_killed(canary: subprocess.Popen[bytes]) -> bool:
    canary.communicate()
    return canary.returncode == -signal.SIGKILL


def _record(orders: Orders, status: int) -> None:
    """A link is made and filled in one step, and only once, on a network's file system too."""
    if status:
        with contextlib.suppress(OSError):
            Path(orders.failure).symlink_to(str(status))


def main() -> int:
    if ORDERS_VARIABLE not in os.environ:
        _remove_unused(Path(os.path.expandvars(sys.argv[1])))
        return 0
    orders, watch = Orders(*json.loads(os.environ.pop(ORDERS_VARIABLE))), _Watch()
    part, own = _position(orders)
    try:
        if orders.bind:
            _bind(*own)
        with _staged(orders) if orders.stage else contextlib.nullcontext(orders.folder) as folder:
            canary = _start_canary() if orders.tracked and orders.ranks > 1 else None
            status = watch.run(orders, Path(folder), _environment(orders, part))
            if not (canary and status == -signal.SIGKILL and _was_killed(canary)):
                _record(orders, status)
    except OSError as error:
        print(f"cannot start the solver on {os.uname().nodename}: {error}", file=sys.stderr)
        status = 127
        _record(orders, status)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if watch.deadline and not orders.tracked and os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)  # on another host nobody else ends what the rank started
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
