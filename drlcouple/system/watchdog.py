"""A watchdog that ends a server's child processes if the server dies without doing so.

It runs as a script and reads lines of `+` or `-` and then JSON, for what to watch and to forget:
the number of a process group, or a temporary folder. The end of its input means that the server
is gone.
"""

import contextlib
import json
import os
import shutil
import signal
import sys
import time


def _signal_all(groups: set[int], number: int) -> None:
    for group in list(groups):
        try:
            os.killpg(group, number)
        except OSError:
            groups.discard(group)


def main() -> None:
    watched: set[int | str] = set()
    with contextlib.suppress(OSError, ValueError):
        for line in sys.stdin:
            (watched.add if line[0] == "+" else watched.discard)(json.loads(line[1:]))
    groups = {item for item in watched if isinstance(item, int)}
    _signal_all(groups, signal.SIGTERM)
    _signal_all(groups, signal.SIGCONT)
    deadline = time.monotonic() + 3
    while groups and time.monotonic() < deadline:
        time.sleep(0.05)
        _signal_all(groups, 0)
    _signal_all(groups, signal.SIGKILL)
    for item in watched:
        if isinstance(item, str):
            shutil.rmtree(item, ignore_errors=True)


if __name__ == "__main__":
    main()
