"""Child processes that write to a log and never outlive the server."""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import psutil

from drlcouple.errors import Error
from drlcouple.system.wording import printable

_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
# Ends that are not the process's own doing. A shell reports signal n as 128 + n.
OUTSIDE_STATUSES = {status for n in _OUTSIDE for status in (-n, 128 + n)}
_GRACE_SECONDS = 3
_NO_INTERPRETER = "the program in its first line was not found. Has it Windows line endings?"
_STACK_FRAME = re.compile(r"\s*#?\d+\s+\S.*(\[0x[0-9a-f]+\]$| in [/~]| addr2line failed)")
_watchdog_lock = threading.Lock()


@functools.cache
def _watchdog(owner: int) -> subprocess.Popen[bytes]:
    script = Path(__file__).with_name("watchdog.py")
    watchdog = subprocess.Popen(
        [sys.executable, "-I", "-S", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )

    @atexit.register
    def dismiss() -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            watchdog.communicate(timeout=2 * _GRACE_SECONDS)

    return watchdog


def _tell_watchdog(sign: str, group_or_folder: int | str) -> None:
    with _watchdog_lock, contextlib.suppress(BrokenPipeError, ValueError):
        pipe = _watchdog(os.getpid()).stdin
        assert pipe
        pipe.write(f"{sign}{json.dumps(group_or_folder)}\n".encode())


@contextlib.contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder that is removed even if the server is killed."""
    with tempfile.TemporaryDirectory("", "drlcouple-", parent, ignore_cleanup_errors=True) as name:
        folder = Path(name).absolute()
        _tell_watchdog("+", str(folder))
        try:
            yield folder
        finally:
            _tell_watchdog("-", str(folder))


class Child:
    """A command in a process group of its own, with its output appended to `log`."""

    def __init__(
        self, what: str, command: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path
    ) -> None:
        self.log, self.ended = log, False
        log.parent.mkdir(parents=True, exist_ok=True)
        try:
            with log.open("ab") as output:
                self.process = subprocess.Popen(
                    command,
                    cwd=cwd,
                    env={**env, "PWD": str(cwd.absolute())},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
        except OSError as error:
            program = cwd / command[0] if os.sep in command[0] else command[0]
            script = isinstance(error, FileNotFoundError) and shutil.which(
                program, path=env.get("PATH")
            )
            reason = _NO_INTERPRETER if script else error.strerror
            raise Error(f"cannot start {what}: {command[0]!r}: {reason}") from None
        _tell_watchdog("+", self.process.pid)


def end_children(children: Iterable[Child]) -> None:
    """Ask with TERM, insist with KILL. MPI ranks leave the group, so descendants count too."""
    children = [child for child in children if not child.ended]  # or their ids may be others' now
    family = _descendants([child.process.pid for child in children if child.process.poll() is None])
    for number in (signal.SIGTERM, signal.SIGKILL):
        for child in children:
            with contextlib.suppress(OSError):
                os.killpg(child.process.pid, number)
                os.killpg(child.process.pid, signal.SIGCONT)
        for member in family:
            with contextlib.suppress(psutil.Error):
                member.send_signal(number)
        wait_for(children, _GRACE_SECONDS)
    for child in children:
        child.ended = True
        _tell_watchdog("-", child.process.pid)


def _descendants(pids: list[int]) -> list[psutil.Process]:
    """From one pass over all processes. psutil would make one for each of a thousand solvers."""
    offspring = defaultdict(list)
    for pid in psutil.pids() if pids else ():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            offspring[process.ppid()].append(process)
    found = [process for pid in pids for process in offspring.pop(pid, ())]
    for process in found:
        found += offspring.pop(process.pid, ())
    return found


def wait_for(children: Iterable[Child], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for child in children:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.process.wait(max(0, deadline - time.monotonic()))


def describe_exit(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


def log_tail(log: Path, lines: int = 25) -> str:
    tail = []
    with contextlib.suppress(FileNotFoundError), log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - 40_000))
        tail = stream.read().decode(errors="replace").strip().splitlines()
    # A crash's stack would push out the lines that tell its cause.
    tail = [printable(line[:500]) for line in tail if not _STACK_FRAME.match(line)][-lines:]
    if not tail:
        return f"Its log, {log}, is empty."
    return "\n".join([f"The end of {log}:", *(f"  | {line}" for line in tail)])


def trim_log(log: Path, limit: int) -> None:
    """Empty a log of more than `limit` bytes. The last eighth of that is kept as NAME.log.1."""
    with contextlib.suppress(OSError):  # such as a full disk, which truncating will ease
        if log.stat().st_size > limit:
            with log.open("rb") as stream:
                stream.seek(-limit // 8, os.SEEK_END)
                latest = stream.read()
            os.truncate(log, 0)
            log.with_suffix(".log.1").write_bytes(latest)


def output_of(
    command: Sequence[str], env: Mapping[str, str] | None = None, check: bool = True
) -> str:
    """What a short command prints."""
    try:
        done = subprocess.run(
            command, env=env, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
    except OSError as error:
        raise Error(f"cannot run {command[0]}: {error.strerror}") from None
    if check and done.returncode:
        raise Error(f"{command[0]} {describe_exit(done.returncode)}: {done.stderr.strip()}")
    return done.stdout


def run_to_end(
    what: str, command: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path
) -> None:
    child = Child(what, command, cwd, env, log)
    try:
        status = child.process.wait()
    finally:
        end_children([child])
    if status:
        raise Error(f"{what} {describe_exit(status)}. {log_tail(log)}")
