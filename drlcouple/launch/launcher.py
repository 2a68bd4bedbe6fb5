"""Starts and stops a solver instance for each slot, without ever holding up the server's loop."""

from __future__ import annotations

import contextlib
import glob
import json
import logging
import os
import secrets
import sys
import tempfile
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from drlcouple.case.settings import Case
from drlcouple.launch.cluster import node
from drlcouple.launch.cluster.engines import choose_engine
from drlcouple.launch.cluster.hosts import Portion, find_hosts, place
from drlcouple.launch.preparation import Recipe, prepare
from drlcouple.system.cache import cached
from drlcouple.system.folders import fresh_copy, remove_unchanged
from drlcouple.system.processes import (
    Child,
    end_children,
    log_tail,
    scratch_folder,
    trim_log,
    wait_for,
)
from drlcouple.wire.address import INSTANCE_VARIABLE, LINK_CUT_VARIABLE, SERVER_VARIABLE

_LOG_BYTES = 64 << 20
_AT_ONCE = 32
_CLEANUP_SECONDS = 10
_STRAGGLER_SECONDS = 3  # from a rank's failure to the end of the others, at least
_NODE = [sys.executable, "-I", "-S", node.__file__]

log = logging.getLogger(__name__)


def _use_batch_scheduling() -> None:
    """Solvers inherit this. One that wakes then lets the server finish answering the others."""
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def make_launcher(
    case: Case,
    count: int,
    folders: Path,
    logs: Path,
    name: str = "solver",
    kept: Path | None = None,
) -> Launcher:
    """Prepare the case, for `count` instances that run in `folders` and write to `logs`."""
    return Launcher(case, prepare(case, count, logs, kept), count, folders, logs, name)


@dataclass
class _Instance:
    failure: Path  # where the first rank to fail leaves its status
    cut_mark: Path  # which the solver creates if its link is cut
    child: Child | None = None
    status: int | None = None
    link_cut: bool = False

    def first_failure(self) -> int | None:
        try:
            os.close(os.open(self.failure.parent, os.O_RDONLY))  # makes NFS ask its server again
            return int(str(self.failure.readlink()))
        except OSError:
            return None


class Launcher:
    """Copying a folder and waiting for an end take time, so threads do a slot's jobs in turn."""

    def __init__(
        self, case: Case, recipe: Recipe, count: int, folders: Path, logs: Path, name: str
    ) -> None:
        self._settings = solver = case.solver
        self._recipe, self._logs, self._name = recipe, logs, name
        hosts = find_hosts(case)
        self._engine = choose_engine(case, hosts, recipe.env)
        self._places = place(hosts, count, solver.processes, whole=solver.ranks == 1)
        self._stage = solver.stage
        if solver.stage and not solver.stage.startswith("$"):
            self._stage = str(case.path(solver.stage))
        self._cleanup = contextlib.ExitStack()
        self._folders = folders.absolute()
        if self._engine.remote:
            if self._folders.match(f"{glob.escape(tempfile.gettempdir())}/drlcouple-*"):
                # A temporary folder, as of an evaluation, which no other host would see.
                shared = cached("instances", [], lambda folder: None)
                self._folders = self._cleanup.enter_context(scratch_folder(shared))
            used = {part.host for parts in self._places for part in parts}
            log.info("The solvers run on %d of %d hosts.", len(used), len(hosts))
        self._folders.mkdir(parents=True, exist_ok=True)
        self._instances: dict[int, _Instance] = {}
        self._jobs: dict[int, Future[None]] = {}
        self._turns: dict[str, float] = {}
        self._closing = threading.Event()
        self._pool = ThreadPoolExecutor(_AT_ONCE, "launcher", _use_batch_scheduling)

    @property
    def connection_file(self) -> Path | None:
        """Where solvers on other hosts can read it. None if all run on this one."""
        return self._folders / "connection" if self._engine.remote else None

    def start(self, slot: int, server: Path) -> str:
        """Start an instance in a fresh folder. Returns the token by which it will greet."""
        self.stop(slot)
        token, host = secrets.token_hex(8), self._places[slot][0].host
        name = secrets.token_hex(8)
        instance = _Instance(self._folders / f"failed-{name}", self._folders / f"cut-{name}")
        turn = max(time.monotonic(), self._turns.get(host, 0.0))
        self._turns[host] = turn + self._engine.spacing
        if self._settings.ranks > 1 and not self._instances:
            threading.Thread(target=self._end_stragglers, daemon=True).start()
        before = self._jobs.get(slot)

        def job() -> None:
            if before:
                before.exception()
            if not self._closing.wait(turn - time.monotonic()):
                env = {
                    SERVER_VARIABLE: str(server),
                    INSTANCE_VARIABLE: token,
                    LINK_CUT_VARIABLE: str(instance.cut_mark),
                }
                instance.child = self._spawn(slot, instance, self._recipe.env | env)

        self._instances[slot] = instance
        self._jobs[slot] = self._pool.submit(job)
        return token

    def _spawn(self, slot: int, instance: _Instance, env: dict[str, str]) -> Child:
        recipe, parts, folder = self._recipe, self._places[slot], self._folders / str(slot)
        if not self._stage:
            fresh_copy(recipe.template, folder)
        if not self._stage and not self._engine.rank_variables:
            env |= node.own_gpus(env, *parts[0][1:])
            return Child("the solver", recipe.command, folder, env, self._log(slot))
        # What the server sees of its own host's GPUs says nothing of another's.
        gpus = {name: env.pop(name) for name in node.GPU_VARIABLES if name in env}
        everywhere = not gpus.keys().isdisjoint(self._settings.env)
        orders = node.Orders(
            command=recipe.command,
            folder=str(folder),
            parts=[part[1:] for part in parts],
            ranks=self._settings.ranks,
            rank_variables=self._engine.rank_variables,
            bind=self._settings.bind and bool(self._engine.rank_variables),
            gpus=gpus if everywhere or not self._engine.tracks else {},
            gpu_host="" if everywhere else os.uname().nodename,
            mpi_settings=list(filter(node.MPI_VARIABLES.match, env)),
            stage=self._stage,
            template=str(recipe.template) if recipe.template else None,
            name=secrets.token_hex(8),
            failure=str(instance.failure),
            tracked=self._engine.tracks,
        )
        env[node.ORDERS_VARIABLE] = json.dumps(orders)
        if self._settings.ranks == 1:  # a preCICE bridge is one process with its partners' cores
            parts = [parts[0]._replace(size=1)]
        words, env = self._engine.launch(parts, env)
        return Child("the solver", [*words, *_NODE], self._folders, env, self._log(slot))

    def _log(self, slot: int) -> Path:
        return self._logs / f"{self._name}-{slot}.log"

    def status(self, slot: int) -> int | None:
        """The exit status, negative for a signal, or None while it runs.

        Raises if the instance could not be started.
        """
        instance, job = self._instances[slot], self._jobs[slot]
        if instance.status is None and job.done():
            job.result()
            if instance.child and (own := instance.child.process.poll()) is not None:
                first = instance.first_failure()
                instance.status = self._engine.status(own, first, self._settings.ranks)
                instance.link_cut = instance.cut_mark.exists()
        return instance.status

    def link_was_cut(self, slot: int) -> bool:
        """Whether the slot's latest instance has exited after losing its link to the server."""
        return self.status(slot) is not None and self._instances[slot].link_cut

    def _end_stragglers(self) -> None:
        """MPICH leaves ranks waiting for one that failed on another host, or before MPI_Init."""
        before: set[Path] = set()
        while not self._closing.wait(_STRAGGLER_SECONDS):
            with contextlib.suppress(OSError):
                failed = set(self._folders.glob("failed-*"))
                late = [i.child for i in list(self._instances.values()) if i.failure in before]
                end_children(filter(None, late))
                before = failed

    def tail(self, slot: int) -> str:
        return log_tail(self._log(slot))

    def trim_logs(self) -> None:
        """A week of a talkative solver would fill the disk, so only the latest output is kept."""
        for slot in self._instances:
            trim_log(self._log(slot), _LOG_BYTES)

    def stop(self, slot: int) -> None:
        """Returns at once. The slot's next instance starts when this one is gone."""
        if instance := self._instances.get(slot):
            before = self._jobs[slot]

            def job() -> None:
                before.exception()
                self._end([instance])

            self._jobs[slot] = self._pool.submit(job)

    @staticmethod
    def _end(instances: list[_Instance]) -> None:
        end_children(instance.child for instance in instances if instance.child)
        for instance in instances:
            instance.failure.unlink(missing_ok=True)
            instance.cut_mark.unlink(missing_ok=True)

    def close(self, leaving: list[int], seconds: float) -> None:
        """End everything. The slots in `leaving` have been told to go, and get time to do so."""
        self._closing.set()
        with self._cleanup:
            try:
                self._pool.shutdown()
                going = [self._instances[s].child for s in leaving if s in self._instances]
                wait_for(filter(None, going), seconds)
            finally:
                self._end(list(self._instances.values()))
            if self._stage and self._engine.tracks and self._instances:
                self._remove_staged_folders()
            self._instances.clear()
        self._remove_copies()

    def _remove_copies(self) -> None:
        """What the solvers wrote stays. So does the template, which holds the rest."""
        template, pattern = self._recipe.template, "[0-9]*"
        if self._recipe.bridged:
            template, pattern = self._recipe.bridged, "[0-9]*/coupling-*"
        if template:
            with ThreadPoolExecutor(_AT_ONCE) as pool:
                pool.map(lambda copy: remove_unchanged(copy, template), self._folders.glob(pattern))

    def _remove_staged_folders(self) -> None:
        """With a step, Slurm also kills the process that would remove its staged folder."""
        removers, file = [], self._logs / f"{self._name}-cleanup.log"
        try:
            for host in {part.host for parts in self._places for part in parts}:
                words, env = self._engine.launch([Portion(host, 0, 1, 1)], self._recipe.env)
                command = [*words, *_NODE, self._stage]
                removers.append(Child("the clean-up", command, self._folders, env, file))
            wait_for(removers, _CLEANUP_SECONDS)
        finally:
            end_children(removers)
