"""Torch has one random state and one thread count for a whole process. An agent borrows them."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

import torch
from torch import Tensor

_BORROWING = threading.RLock()  # agents in different threads take turns


@contextlib.contextmanager
def thread_count(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    if before == count:
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Isolation:
    """An agent's own random states and thread count, which are torch's while it is `active`."""

    def __init__(self, device: str, threads: int) -> None:
        self._device, self._threads = torch.device(device), threads
        self._active = False
        self.random: dict[str, Tensor] = {}  # by type of device

    def seed(self, seed: int) -> None:
        """Only while active."""
        kinds = {"cpu", self._device.type}
        self._install({kind: torch.Generator(kind).manual_seed(seed).get_state() for kind in kinds})

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with _BORROWING, thread_count(self._threads):
            if self._active:
                yield
                return
            callers, self._active = self._installed(), True
            self._install(self.random)
            try:
                yield
            finally:
                self.random, self._active = self._installed(), False
                self._install(callers)

    def _installed(self) -> dict[str, Tensor]:
        states, device = {"cpu": torch.get_rng_state()}, self._device
        if device.type != "cpu":
            states[device.type] = torch.get_device_module(device).get_rng_state(device)
        return states

    def _install(self, states: dict[str, Tensor]) -> None:
        """A checkpoint may hold the state of a device that is no longer used."""
        for kind, state in states.items():
            if kind == "cpu":
                torch.set_rng_state(state)
            elif kind == self._device.type:
                torch.get_device_module(self._device).set_rng_state(state, self._device)
