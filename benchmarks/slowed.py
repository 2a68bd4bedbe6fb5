"""Runs a Python solver with each step made longer: from 15 ms in slot 0 to 60 ms in slot 7."""

import runpy
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

import drlcouple


def main() -> None:
    exchange, seconds = drlcouple.Episode.exchange, 0.015 * 4 ** (int(Path.cwd().name) / 7)
    due = 0.0

    def slow(*arguments: Any) -> Any:
        nonlocal due
        time.sleep(max(due - time.monotonic(), 0))
        controls = exchange(*arguments)
        due = time.monotonic() + seconds
        return controls

    sys.argv = sys.argv[1:]
    sys.path[0] = str(Path(sys.argv[0]).parent)
    with mock.patch.object(drlcouple.Episode, "exchange", slow):
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
