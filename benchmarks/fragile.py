"""A small control problem whose next signal is NaN after USR1, and whose link USR2 cuts.

It adds a line to the file $NANS for each NaN that the server has answered.
"""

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
                x = 0.98 * x + 0.2 * float(controls["u"])
                if poisoned:
                    x = np.nan
                    poisoned.clear()
            if np.isnan(x):
                with Path(os.environ["NANS"]).open("a") as file:
                    print(episode.seed, file=file)


if __name__ == "__main__":
    main()
