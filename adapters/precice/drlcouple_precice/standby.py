"""Couplings that start ahead of their episodes, and are taken down behind them."""

from __future__ import annotations

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from drlcouple_precice.coupling import Coupling


class Standby:
    """Copying, starting and removing happen on one thread, beside the running episode."""

    def __init__(self, start: Callable[[Path], Coupling], ahead: int) -> None:
        self._start, self._ahead = start, ahead
        self._thread = ThreadPoolExecutor(1)
        self._waiting: deque[Future[Coupling]] = deque()
        self._numbers = itertools.count()
        self._fill(ahead)

    def _fill(self, count: int) -> None:
        while len(self._waiting) < count:
            folder = Path(f"coupling-{next(self._numbers)}")
            self._waiting.append(self._thread.submit(self._start, folder))

    def _next(self) -> Coupling:
        """One that broke while it waited costs no episode. A new one is taken as it comes."""
        while self._waiting:
            coupling = self._waiting.popleft().result()
            if coupling.intact:
                return coupling
            self._thread.submit(coupling.close)
        self._fill(1)
        return self._waiting.popleft().result()

    @contextlib.contextmanager
    def take(self) -> Iterator[Coupling]:
        coupling = self._next()
        self._fill(self._ahead)
        try:
            yield coupling
        finally:
            self._thread.submit(coupling.close)

    def close(self) -> None:
        for future in self._waiting:
            if not future.cancel() and not future.exception():
                future.result().close()
        self._thread.shutdown()
