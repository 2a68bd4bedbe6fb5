"""Why a coupling broke, from the exit statuses of its participants."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path
from subprocess import Popen
from typing import NamedTuple

from drlcouple.errors import Error
from drlcouple.system.processes import OUTSIDE_STATUSES, describe_exit, log_tail

_STATUS_SECONDS = 5
_LINES = 22  # the server shows the last 25 of the bridge's log
_OWN_LINES = 2


class Member(NamedTuple):
    process: Popen[bytes]
    log: Path

    @property
    def status(self) -> int | None:
        return self.process.poll()

    @property
    def killed(self) -> bool:
        return self.status in OUTSIDE_STATUSES

    @property
    def ending(self) -> str:
        return "stopped answering" if self.status is None else describe_exit(self.status)


class Killed(KeyboardInterrupt):
    """From outside. A link that an interrupt ends says no goodbye, so the episode is lost."""


def diagnose(members: Mapping[str, Member], own: str, coupled: bool) -> BaseException:
    """Logs the ends of the logs that may tell the cause, and returns what to raise.

    A participant whose peer has gone fails with preCICE's error. So a KILL or a status of 0 is
    the cause. Among failures the statuses cannot tell which was first, and all are named.
    """
    partners = {name: member for name, member in members.items() if name != own}
    deadline = time.monotonic() + _STATUS_SECONDS
    while True:
        exited = {name: member for name, member in partners.items() if member.status is not None}
        killed = {name: member for name, member in members.items() if member.killed}
        finished = {name: member for name, member in exited.items() if member.status == 0}
        if killed or finished or exited == partners or time.monotonic() > deadline:
            break
        time.sleep(0.02)

    if killed:
        return Killed(_report(killed))
    if finished and coupled:
        return Error(f"{_report(finished)} before the end of the coupling")
    if finished:
        cause = _report(finished)
        return Error(f"{cause} without ever coupling, so its preCICE adapter was not loaded")
    if members[own].status is None:
        return Error(_report(exited or members))
    if not exited:
        return Error(_report({own: members[own]}))
    # The bridge's participant has most likely only followed, so it gets little of the space.
    print(log_tail(members[own].log, _OWN_LINES), flush=True)
    return Error(_report(exited, _LINES - _OWN_LINES - 1))


def _report(members: Mapping[str, Member], lines: int = _LINES) -> str:
    """Shows their logs, and says how they ended."""
    _show(members, lines)
    return "; ".join(f"participant {name} {member.ending}" for name, member in members.items())


def stalled(members: Mapping[str, Member], seconds: float) -> Error:
    _show(members, _LINES)
    return Error(
        f"the participants have not coupled within solver.precice.start_timeout, {seconds:g} s. "
        "Raise it if a partner is slow to start. Otherwise see that each partner reads preCICE's "
        "configuration by a relative path, from the copy of solver.dir in which it runs"
    )


def _show(members: Mapping[str, Member], lines: int) -> None:
    for member in members.values():
        print(log_tail(member.log, max(lines // len(members) - 1, 3)), flush=True)
