"""A small control problem whose next signal is NaN after USR1, and whose link USR2 cuts."""

import contextlib
import os
import signal
import socket
import time
from pathlib import Path

import numpy as np

import drlcouple

poisoned: list[int] = []


def cut_link(*_: object) -> None:
    for descriptor in os.listdir("/dev/fd"):  # noqa: PTH208
        with contextlib.suppress(OSError):
            link = socket.socket(fileno=int(descriptor))
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
            link.detach()


def main() -> None:
    signal.signal(signal.SIGUSR1, lambda number, _: poisoned.append(number))
    signal.signal(signal.SIGUSR2, cut_link)
    with drlcouple.connect({"u": drlcouple.Box(-1, 1)}) as link:
        for episode in link:
            x = np.random.default_rng(episode.seed).uniform(-1, 1)
            while controls := episode.exchange({"x": x, "reward": -(x**2)}):
                Path("running").write_text(str(os.getpid()))
                time.sleep(0.004)
                x = np.nan if poisoned else 0.98 * x + 0.2 * float(controls["u"])
                poisoned.clear()


if __name__ == "__main__":
    main()
