"""One episode's processes, in a folder of their own: the partners, and the bridge's participant."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from drlcouple.case.precice import BRIDGE_VARIABLE, Launch, Orders
from drlcouple.errors import Error
from drlcouple.launch.cluster.node import ALLOCATION_VARIABLES
from drlcouple.system.arrays import Arrays
from drlcouple.system.folders import fresh_copy
from drlcouple.system.processes import Child, end_children, wait_for
from drlcouple.wire import protocol
from drlcouple.wire.address import INSTANCE_VARIABLE, LINK_CUT_VARIABLE, SERVER_VARIABLE
from drlcouple_precice.configuration import Configuration
from drlcouple_precice.failures import Member, diagnose, stalled
from drlcouple_precice.network import Network

_PLACEHOLDER = re.compile(r"\{(episode|seed|purpose|params\.[^{}]+)\}")
_PRIVATE = (SERVER_VARIABLE, INSTANCE_VARIABLE, LINK_CUT_VARIABLE, BRIDGE_VARIABLE)
# By these an mpiexec would start its ranks through a scheduler, which is on another network.
_SCHEDULER = (*ALLOCATION_VARIABLES, "HYDRA_BOOTSTRAP", "I_MPI_HYDRA_BOOTSTRAP")
_EXIT_SECONDS = 2
# MPI libraries open ports of their own, even in a serial participant.
_MPI_INTERFACES = ("UCX_NET_DEVICES", "FI_TCP_IFACE", "FI_SOCKETS_IFACE")
_NO_NETWORK = (
    "If a partner needs the machine's network, as for a licence, set solver.precice.isolate = false"
)


def _placeholders(launch: Launch) -> set[str]:
    texts = [*launch.command, *filter(None, launch.env.values())]
    return {name for text in texts for name in _PLACEHOLDER.findall(text)}


def params_handed_on(orders: Orders) -> list[str] | None:
    """The names of those that reach a partner, or None if {episode} hands on every one."""
    wanted = {name for launch in orders.launches.values() for name in _placeholders(launch)}
    if "episode" in wanted:
        return None
    return sorted(name.removeprefix("params.") for name in wanted if name.startswith("params."))


class Coupling:
    """Starts as much as can be started before the episode is known; `begin` does the rest."""

    def __init__(
        self,
        orders: Orders,
        config: Configuration,
        network: Network,
        setup: Arrays,
        folder: Path,
        keep: bool = False,
    ) -> None:
        self._orders, self._config, self._network, self._setup = orders, config, network, setup
        self._folder, self._keep = folder.absolute(), keep
        self._partners: dict[str, Child] = {}
        self._members: dict[str, Member] = {}
        self._coupled = self.over = False
        self._time = 0.0
        local = sys.platform == "linux" and not orders.settings.network
        self._env = dict.fromkeys(_MPI_INTERFACES if local else (), "lo")
        hidden = _PRIVATE + (_SCHEDULER if orders.settings.isolate else ())
        self._env |= {name: text for name, text in os.environ.items() if name not in hidden}
        wanted = {name: _placeholders(launch) for name, launch in orders.launches.items()}
        self._wanted = set[str]().union(*wanted.values())
        early = [name for name in wanted if wanted[name] <= {"episode"}]

        fresh_copy(Path(orders.template), self._folder)
        # A new name, so that address files that came with the template are never looked at.
        self._own = Path(tempfile.mkdtemp(prefix="precice-", dir=self._folder))
        config.write(self._folder, self._own, early if self._wanted else ())
        self._start_participant()
        try:
            for name in early:
                self._start_partner(name, {})
            if not self._wanted:
                self._initialize()
        except BaseException:
            self.close()
            raise

    def _start_participant(self) -> None:
        """It stays in the bridge's process group, and so ends with it."""
        (orders, self._to), (self._from, answers) = Pipe(duplex=False), Pipe(duplex=False)
        pipes, log = (orders.fileno(), answers.fileno()), self._log(self._config.name)
        command = [sys.executable, "-m", "drlcouple_precice.participant", *map(str, pipes)]
        with orders, answers, log.open("wb") as output:
            process = self._network.run(
                subprocess.Popen,
                command,
                cwd=self._folder,
                env=self._env,
                stdout=output,
                stderr=output,
                pass_fds=pipes,
            )
        self._members[self._config.name] = Member(process, log)

    def _log(self, name: str) -> Path:
        log = self._folder / f"{name}.log"
        log.unlink(missing_ok=True)  # the template may hold that of a run by hand
        return log

    def _start_partner(self, name: str, episode: Mapping[str, Any]) -> None:
        launch, key = self._orders.launches[name], f"solver.precice.partners.{name}"
        params = {f"params.{param}": value for param, value in episode.get("params", {}).items()}
        values = {**episode, **params, "episode": str(self._own / "episode.json")}

        def replacement(match: re.Match[str]) -> str:
            if match[1] not in values:
                raise Error(f"{key} uses {match[0]}, which task.params does not give")
            value = values[match[1]]
            return value if isinstance(value, str) else json.dumps(value)

        env = dict(self._env)
        for variable, text in launch.env.items():
            if text is None:
                env.pop(variable, None)
            else:
                env[variable] = _PLACEHOLDER.sub(replacement, text)
        command = [_PLACEHOLDER.sub(replacement, word) for word in launch.command]
        for path in (Path(word.rpartition("=")[2]) for word in command):
            if path.is_absolute() and path.name == Path(self._config.file).name:
                raise Error(
                    f"{key}.command names {path}. Give a relative path: the partner runs in a "
                    "copy of solver.dir, and must read the episode's own configuration there"
                )
        folder = self._folder / self._orders.settings.partners[name].dir
        child = self._network.run(Child, key, command, folder, env, self._log(name))
        self._partners[name] = child
        self._members[name] = Member(child.process, child.log)

    def _initialize(self) -> None:
        config = self._config
        known = ("name", "provided", "accessed", "reads", "writes", "interval")
        header = {key: getattr(config, key) for key in known}
        # Meshes would fill the pipe, which a participant that hangs at its start never empties.
        file = self._own / "setup"
        header |= {"type": "setup", "config": config.file}
        file.write_bytes(protocol.encode(header, self._setup))
        self._send({"type": "start", "setup": str(file)}, {})

    @property
    def intact(self) -> bool:
        return all(member.status is None for member in self._members.values())

    def begin(self, episode: Mapping[str, Any]) -> Arrays:
        """The state at the start. No partner's `initialize` returns before the file is written."""
        if self._wanted:
            (self._own / "episode.json").write_text(json.dumps(episode))
            for name in self._orders.launches:
                if name not in self._partners:
                    self._start_partner(name, episode)
            self._initialize()
        return self._receive()

    def advance(self, ramp: Arrays) -> Arrays:
        self._time += self._config.interval
        self._send({"type": "advance"}, ramp)
        return self._receive()

    def _send(self, header: Mapping[str, Any], arrays: Arrays) -> None:
        with contextlib.suppress(BrokenPipeError):  # the missing answer will be explained
            self._to.send_bytes(protocol.encode(header, arrays))

    def _receive(self) -> Arrays:
        """A healthy step may take hours, so the limit on one is left to the server."""
        limit, began = self._orders.settings.start_timeout, time.monotonic()
        while not self._from.poll(0.05) and not (grace := self._grace()):
            if not self._coupled and time.monotonic() - began > limit:
                raise stalled(self._members, limit)
        with contextlib.suppress(EOFError, OSError):
            if self._from.poll() or self._from.poll(grace):
                message = protocol.decode(self._from.recv_bytes())
                self._coupled, self.over = True, message.header["type"] == "over"
                return message.arrays
        cause = diagnose(self._members, self._config.name, self._coupled)
        if isinstance(cause, Error) and not self._coupled and self._orders.settings.isolate:
            raise Error(f"{cause}. {_NO_NETWORK}")
        raise cause

    def _grace(self) -> float:
        """Zero while all is well, and else how long to wait for what was sent before an exit.

        preCICE does not always notice a closed connection, not even one that was finalized.
        """
        statuses = {child.process.poll() for child in self._partners.values()}
        if statuses == {None}:
            return 0
        if self._coupled and self._time >= self._config.closing_time and statuses <= {None, 0}:
            return 0 if None in statuses else 30
        return 1

    def close(self) -> None:
        if self._keep and self.over:
            wait_for(self._partners.values(), _EXIT_SECONDS)  # they may have results to write
        end_children(self._partners.values())
        own = self._members[self._config.name].process
        own.kill()
        own.wait()
        self._to.close()
        self._from.close()
        shutil.rmtree(self._own if self._keep else self._folder, ignore_errors=True)
