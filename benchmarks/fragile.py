"""A small control problem that fails in whichever way a signal tells it to.

In the folder $LEDGER, `played` lists the episodes that the server has closed, and `failed` those
that it was given cause to call diverged. While a file `hang` is there, the next start hangs.
"""

import contextlib
import os
import signal
import socket
import sys
import time
from pathlib import Path

import numpy as np

import drlcouple

STEPS = 20
NAN, CUT, SPIKE, EXIT = signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGVTALRM

orders: set[int] = set()


def cut_link(*_: object) -> None:
    for descriptor in os.listdir("/dev/fd"):  # noqa: PTH208
        with contextlib.suppress(OSError):
            link = socket.socket(fileno=int(descriptor))
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
            link.detach()


def note(name: str, episode: drlcouple.Episode) -> None:
    if episode.purpose == "train":
        with Path(os.environ["LEDGER"], name).open("a") as file:
            print(episode.seed, file=file)


def play(episode: drlcouple.Episode, seconds: float) -> None:
    x, step, spiking = np.random.default_rng(episode.seed).uniform(-1, 1), 0, False
    while controls := episode.exchange({"x": x, "reward": -abs(x)}):
        if not step:
            Path("running").write_text(str(os.getpid()))
        time.sleep(seconds)
        x, step = 0.98 * x + 0.2 * float(controls["u"]), step + 1
        if SPIKE in orders and step == STEPS - 4:
            spiking = True
            orders.remove(SPIKE)
        if spiking:  # tenfold a step, to 1e4 when the time is up
            x = 10.0 ** (step + 4 - STEPS)
        if EXIT in orders:
            note("failed", episode)
            os._exit(0)
        if NAN in orders:
            x = np.nan
            orders.remove(NAN)
    if np.isnan(x):
        note("failed", episode)
    if step == STEPS or np.isnan(x):
        note("played", episode)


def main() -> None:
    with contextlib.suppress(FileNotFoundError):
        Path(os.environ["LEDGER"], "hang").unlink()
        time.sleep(3600)
    for number in (NAN, SPIKE, EXIT):
        signal.signal(number, lambda number, _: orders.add(number))
    signal.signal(CUT, cut_link)
    with drlcouple.connect({"u": drlcouple.Box(-1, 1)}) as link:
        for episode in link:
            play(episode, float(sys.argv[1]))


if __name__ == "__main__":
    main()
