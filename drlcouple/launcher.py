"""Starts and stops solver processes on this machine, one for each slot."""

from __future__ import annotations

import os
import secrets
from pathlib import Path

from drlcouple.address import INSTANCE_VARIABLE, SERVER_VARIABLE
from drlcouple.case import Case
from drlcouple.commands import Child, end_children, log_tail, wait_for
from drlcouple.folders import fresh_copy
from drlcouple.preparation import Recipe, prepare

_LOG_BYTES = 64 << 20


def make_launcher(
    case: Case, count: int, folders: Path, logs: Path, name: str = "solver"
) -> Launcher:
    """Prepare the case, for `count` instances that run in `folders` and write to `logs`."""
    return Launcher(prepare(case, count, logs), folders, logs, name)


class Launcher:
    def __init__(self, recipe: Recipe, folders: Path, logs: Path, name: str = "solver") -> None:
        self._recipe, self._folders, self._logs, self._name = recipe, folders, logs, name
        self._children: dict[int, Child] = {}

    def start(self, slot: int, server: Path) -> str:
        """Start an instance in a fresh folder. Returns the token by which it will greet."""
        self.stop(slot)
        folder, token = self._folders / str(slot), secrets.token_hex(8)
        fresh_copy(self._recipe.template, folder)
        env = self._recipe.env | {SERVER_VARIABLE: str(server), INSTANCE_VARIABLE: token}
        self._children[slot] = Child(
            "the solver", self._recipe.command, folder, env, self._log(slot)
        )
        return token

    def _log(self, slot: int) -> Path:
        return self._logs / f"{self._name}-{slot}.log"

    def status(self, slot: int) -> int | None:
        """The exit status, or None while it runs."""
        return self._children[slot].process.poll()

    def tail(self, slot: int) -> str:
        return log_tail(self._log(slot))

    def trim_logs(self) -> None:
        """A week of a talkative solver would fill the disk, so only the latest output is kept."""
        for child in self._children.values():
            if child.log.exists() and child.log.stat().st_size > _LOG_BYTES:
                with child.log.open("rb") as stream:
                    stream.seek(-_LOG_BYTES // 8, os.SEEK_END)
                    child.log.with_suffix(".log.1").write_bytes(stream.read())
                os.truncate(child.log, 0)

    def stop(self, slot: int) -> None:
        if slot in self._children:
            end_children([self._children.pop(slot)])

    def close(self, leaving: list[int], seconds: float) -> None:
        """End everything. The slots in `leaving` have been told to go, and get time to do so."""
        try:
            wait_for([self._children[s] for s in leaving if s in self._children], seconds)
        finally:
            end_children(self._children.values())
            self._children.clear()
