"""Why a coupling broke. When one participant dies the others follow, so the first is sought."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import Popen
from typing import NamedTuple

from drlcouple.errors import Error
from drlcouple.system.processes import OUTSIDE_STATUSES, describe_exit, log_tail

_BEREAVED = "the other participant exited"  # what preCICE says when a connection breaks
_STATUS_SECONDS = 5
_LINES = 22  # the server shows the last 25 of the bridge's log


class Member(NamedTuple):
    process: Popen[bytes]
    log: Path

    @property
    def killed(self) -> bool:
        return self.process.poll() in OUTSIDE_STATUSES

    @property
    def suspect(self) -> bool:
        return self.process.poll() is not None and _BEREAVED not in log_tail(self.log, 100)


class Killed(KeyboardInterrupt):
    """From outside. A link that an interrupt ends says no goodbye, so the episode is lost."""


class FinishedError(Exception):
    """A partner came to an orderly end before preCICE's."""


def diagnose(members: Mapping[str, Member], own: str, coupled: bool) -> BaseException:
    """Logs the ends of the culprits' logs, and returns what to raise."""
    deadline = time.monotonic() + _STATUS_SECONDS
    while True:
        killed = [name for name, member in members.items() if member.killed]
        suspects = [name for name, member in members.items() if member.suspect and name != own]
        ended = all(member.process.poll() is not None for member in members.values())
        if killed or suspects or ended or time.monotonic() > deadline:
            break
        time.sleep(0.02)
    culprits = killed or suspects or ([own] if members[own].suspect else list(members))
    statuses = [members[name].process.poll() for name in culprits]
    orderly = all(status == 0 for status in statuses)
    if orderly and coupled:
        return FinishedError()
    _show([members[name] for name in culprits])
    cause = "; ".join(
        f"participant {name} {'stopped answering' if status is None else describe_exit(status)}"
        for name, status in zip(culprits, statuses, strict=True)
    )
    if orderly:
        cause += " without ever coupling, so its preCICE adapter was not loaded"
    return Killed(cause) if killed else Error(cause)


def stalled(members: Mapping[str, Member], seconds: float) -> Error:
    _show(list(members.values()))
    return Error(
        f"the participants have not coupled within solver.precice.start_timeout, {seconds:g} s. "
        "Raise it if a partner is slow to start. Otherwise see that each partner reads preCICE's "
        "configuration by a relative path, from the copy of solver.dir in which it runs"
    )


def _show(members: Sequence[Member]) -> None:
    for member in members:
        print(log_tail(member.log, max(_LINES // len(members) - 1, 3)), flush=True)
