"""Signals that ask the server to save and stop."""

from __future__ import annotations

import signal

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
