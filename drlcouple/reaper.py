"""A watchdog that ends a server's child processes if the server dies without doing so.

It runs as a script and reads lines of `+PID` and `-PID`, the process groups to watch and to
forget. The end of its input means that the server is gone.
"""

import contextlib
import os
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
    groups: set[int] = set()
    with contextlib.suppress(OSError):
        for line in sys.stdin:
            (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    _signal_all(groups, signal.SIGTERM)
    deadline = time.monotonic() + 3
    while groups and time.monotonic() < deadline:
        time.sleep(0.05)
        _signal_all(groups, 0)
    _signal_all(groups, signal.SIGKILL)


if __name__ == "__main__":
    main()
