"""Where a user is shown what is logged."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from typing import TextIO

from drlcouple.system.wording import printable


class _Messages(logging.Handler):
    """Looks its stream up each time, since the live display swaps it."""

    def __init__(self, stream: Callable[[], TextIO]) -> None:
        super().__init__()
        self._stream = stream

    def emit(self, record: logging.LogRecord) -> None:
        stream = sys.stderr if record.levelno > logging.INFO else self._stream()
        print(printable(record.getMessage()), file=stream, flush=True)


def show_messages(stdout_is_data: bool = False) -> None:
    logger = logging.getLogger("drlcouple")
    logger.handlers = [_Messages(lambda: sys.stderr if stdout_is_data else sys.stdout)]
    logger.setLevel(logging.INFO)


class FewWarnings:
    """For what a solver, or anyone who can connect, could repeat without end."""

    def __init__(self, log: logging.Logger, most: int) -> None:
        self._log, self.left = log, most

    def warn(self, text: str) -> None:
        if self.left:
            self.left -= 1
            text += "" if self.left else "\nFurther ones are not shown."
            self._log.warning("%s", printable(text))
