"""The solver's end of the protocol."""

from __future__ import annotations

import os
import socket
import sys
import time
import traceback
from collections.abc import Iterator, Mapping
from types import TracebackType
from typing import Any

from numpy.typing import ArrayLike

from drlcouple.errors import LinkError
from drlcouple.system.arrays import Arrays
from drlcouple.wire import protocol
from drlcouple.wire.address import INSTANCE_VARIABLE, Address
from drlcouple.wire.channel import Channel, SharedChannel
from drlcouple.wire.controls import Control, as_received, describe_controls


class Episode:
    """One episode: reset the solver from `seed` and `params`, then `exchange` until it ends."""

    def __init__(self, link: Link, reset: Mapping[str, Any]) -> None:
        self._link = link
        self.seed: int = reset["seed"]
        self.purpose: str = reset["purpose"]
        self.params: dict[str, Any] = dict(reset["params"])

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
        header = {"type": "signals"}
        if diverged or terminated or truncated:
            header["end"] = "diverged" if diverged else "terminated" if terminated else "truncated"
        controls = self._link._request(header, signals)
        return None if controls is None else as_received(controls)


class Link:
    """A connection to the server. Iterating gives episodes until the server says stop."""

    def __init__(self, channel: Channel | SharedChannel, comm: Any) -> None:
        self._channel: Channel | SharedChannel | None = channel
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
            yield self._episode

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
        header = {"type": "bye"}
        if text := error or reason:
            key = "error" if error else "reason"
            header[key] = text.encode(errors="replace").decode()  # paths need not be UTF-8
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
    comm: Any = None,
    server: str | os.PathLike[str] | None = None,
) -> Link:
    """Greet the server, and wait until it offers the first episode.

    `interval` is the simulated time between controls. With `comm`, an mpi4py communicator, all
    ranks make the same calls, the root's signals count, and every rank gets the controls.
    `server` is the connection file; by default $DRLCOUPLE_SERVER names it.
    """
    hello = {
        "type": "hello",
        "controls": describe_controls(controls),
        "interval": None if interval is None else float(interval),
        "instance": os.environ.get(INSTANCE_VARIABLE, ""),
        "name": f"{socket.gethostname()}:{os.getpid()}",
    }

    def open_channel() -> Channel:
        return Channel(Address.read(server))

    link = Link(open_channel() if comm is None else SharedChannel(open_channel, comm), comm)
    link._request(hello)
    return link
