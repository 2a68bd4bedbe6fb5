"""The solver's end of the protocol."""

from __future__ import annotations

import os
import socket
import sys
import time
import traceback
from collections.abc import Iterable, Iterator, Mapping
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drlcouple.errors import LinkError
from drlcouple.system.arrays import Arrays
from drlcouple.wire import protocol
from drlcouple.wire.address import INSTANCE_VARIABLE, Address
from drlcouple.wire.channel import Channel, SharedChannel
from drlcouple.wire.controls import Control, as_received, describe_controls
from drlcouple.wire.params import Params

_ENDS = ("truncated", "terminated", "diverged")  # of several, the last counts


def is_set(name: str, flag: Any) -> bool:
    """Whether a flag for an episode's end is true. It may be any single value."""
    if type(flag) in (bool, np.bool_):
        return bool(flag)
    if (array := np.asarray(flag)).size != 1:
        raise TypeError(
            f"{name}= takes one boolean, since an episode ends for all agents at once; got shape "
            f"{array.shape}. Use np.any() or np.all()."
        )
    return bool(array.item())


class Episode:
    """One episode: reset the solver from `seed` and `params`, then `exchange` until it ends."""

    def __init__(self, link: Link, reset: Mapping[str, Any]) -> None:
        self._link = link
        self.seed: int = reset["seed"]
        self.purpose: str = reset["purpose"]
        self._turn: int = reset.get("turn", self.seed)
        self._given: list[str] = list(reset["params"])
        self._read: set[str] = set()
        self._begun = False
        self.params: dict[str, Any] = Params(reset["params"], self._read)

    def pick_start(self, count: int, held_out: int | None = None) -> int:
        """Which of `count` stored start states to play, from 0.

        Test episodes play the last `held_out` in turn, by default a quarter rounded up. For other
        episodes the seed picks one of the rest. A single start serves all.
        """
        held_out = (count + 3) // 4 if held_out is None else held_out
        if not 0 < held_out <= count:
            raise ValueError(f"cannot hold out {held_out} of {count} start states")
        if self.purpose == "test":
            return count - held_out + self._turn % held_out
        return self.seed % max(count - held_out, 1)

    def exchange(
        self,
        signals: Mapping[str, ArrayLike],
        terminated: bool = False,
        truncated: bool = False,
        diverged: bool = False,
    ) -> dict[str, Any] | None:
        """Publish the signals. Returns the next controls, or None when the episode is over.

        A `Box` arrives as a float64 array, a single `Choice` as an int.
        """
        if self._link._episode is not self:
            return None
        header: dict[str, Any] = {"type": "signals"}
        if not (terminated is truncated is diverged is False):
            for end, flag in zip(_ENDS, (truncated, terminated, diverged), strict=True):
                if flag is not False and is_set(end, flag):
                    header["end"] = end
        if not self._begun:
            self._begun = True
            header |= self._link._take_unread()
        controls = self._link._request(header, signals)
        return None if controls is None else as_received(controls)


class Link:
    """A connection to the server. Iterating gives episodes until the server says stop."""

    def __init__(self, channel: Channel | SharedChannel, comm: Any) -> None:
        self._channel: Channel | SharedChannel | None = channel
        self._played: Episode | None = None  # the last that was handed out
        self._unread: list[str] = []
        self._comm = comm
        self._episode: Episode | None = None
        self._offered: Episode | None = None

    def __iter__(self) -> Iterator[Episode]:
        while True:
            if self._episode:  # the solver left the last episode before it was over
                self._request({"type": "next"})
            self._episode, self._offered = self._offered, None
            if not self._episode:
                return
            self._note_unread()
            self._played = self._episode
            yield self._episode

    def _note_unread(self) -> None:
        """Once the solver is done with an episode, it can read none of its parameters."""
        if (episode := self._played) and episode._begun and episode._given:
            read = episode._read
            if isinstance(self._channel, SharedChannel):
                read = self._channel.union(read)
            self._unread = [name for name in episode._given if name not in read]

    def _take_unread(self) -> dict[str, Any]:
        unread, self._unread = self._unread, []
        return {"unread": unread} if unread else {}

    def _request(
        self, header: Mapping[str, Any], arrays: Mapping[str, ArrayLike] | None = None
    ) -> Arrays | None:
        """The controls, if that is what the server answers."""
        assert self._channel
        try:
            reply = protocol.decode(self._channel.request(header, arrays))
            if reply.header["type"] == "act" and header["type"] == "signals":
                return reply.arrays
            match reply.header:
                case {"type": "reset", "seed": int(), "purpose": str(), "params": dict()}:
                    self._episode, self._offered = None, Episode(self, reply.header)
                case {"type": "stop"}:
                    self._close(None)
                case {"type": "error", "message": message}:
                    raise LinkError(message)
                case _:
                    raise protocol.MalformedError(f"unexpected {reply.header['type']!r} message")
        except protocol.MalformedError as error:
            self._close(None)
            raise LinkError(f"bad answer from the server: {error}") from None
        except LinkError:
            self._close(None)
            raise
        return None

    def _close(self, goodbye: bytes | None) -> None:
        channel, self._channel = self._channel, None
        self._episode = self._offered = None
        if channel:
            channel.close(goodbye)

    def close(self, error: str | None = None, *, reason: str | None = None) -> None:
        """Say goodbye. With `error`, the running episode counts as diverged.

        `reason` says why the solver leaves though nothing has failed, such as why it cannot reset.
        """
        header: dict[str, Any] = {"type": "bye"}
        if text := error or reason:
            key = "error" if error else "reason"
            header[key] = text.encode(errors="replace").decode()  # paths need not be UTF-8
        if not error:
            if self._comm is None:  # other ranks cannot be asked: closing is not collective
                self._note_unread()
            header |= self._take_unread()
        self._close(protocol.encode(header))

    def __enter__(self) -> Link:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.close()
        elif isinstance(error, KeyboardInterrupt | GeneratorExit):
            self._close(None)  # an outside cause, for which the policy is not to blame
        elif self._channel:
            report = "".join(traceback.format_exception(error))
            self.close(report[-4000:])
            if self._comm is not None and self._comm.size > 1:
                # The other ranks may be waiting for this one, inside the solver, for ever.
                print(report, end="", file=sys.stderr, flush=True)
                time.sleep(1)  # an abort drops what mpiexec has not yet passed on to the log
                self._comm.Abort(1)


def connect(
    controls: Mapping[str, Control],
    *,
    interval: float | None = None,
    params: Iterable[str] | None = None,
    comm: Any = None,
    server: str | os.PathLike[str] | None = None,
) -> Link:
    """Greet the server, and wait until it offers the first episode.

    `interval` is the simulated time between controls. With `comm`, an mpi4py communicator, all
    ranks make the same calls, the root's signals count, and every rank gets the controls.
    `server` is the connection file; by default $DRLCOUPLE_SERVER names it.

    A parameter that the solver does not read is an error. If it reads some in rare episodes only,
    give `params`, the names of all that it can read.
    """
    if isinstance(params, str):
        raise TypeError(f"params is a list of names, such as [{params!r}]")
    hello = {
        "type": "hello",
        "controls": describe_controls(controls),
        "interval": None if interval is None else float(interval),
        **({} if params is None else {"params": list(params)}),
        "instance": os.environ.get(INSTANCE_VARIABLE, ""),
        "name": f"{socket.gethostname()}:{os.getpid()}",
    }

    def open_channel() -> Channel:
        return Channel(Address.read(server))

    link = Link(open_channel() if comm is None else SharedChannel(open_channel, comm), comm)
    link._request(hello)
    return link
