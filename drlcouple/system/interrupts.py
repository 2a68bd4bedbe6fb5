"""Signals that ask the server to save and stop."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator

# Slurm can send USR1 ahead of a job's time limit.
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)


class Stopped(BaseException):
    """Raised by a signal, so that a run saves and stops its solvers as after any error."""

    def __init__(self, number: int) -> None:
        self.number = number


def _stop(number: int, frame: object) -> None:
    raise Stopped(number)


def stop_on_signals() -> None:
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop)


def die_on_signals() -> None:
    """Undo `stop_on_signals`."""
    for number in _SIGNALS:
        if signal.getsignal(number) is _stop:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def postponed() -> Iterator[list[int]]:
    """Lists the signals that come, and lets the first take effect when the block ends.

    An update that is cut short cannot be saved. A second Ctrl-C takes effect at once.
    """
    caught: list[int] = []

    def note(number: int, frame: object) -> None:
        caught.append(number)
        if number == signal.SIGINT:
            signal.signal(number, previous[number])

    ours = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    handled = [n for n in ours if signal.getsignal(n) not in (signal.SIG_IGN, None)]
    previous = {int(number): signal.signal(number, note) for number in handled}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])
