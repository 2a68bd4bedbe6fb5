"""How a solver's frames reach the server: a socket, shared by all ranks of a parallel solver."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zmq
import zmq.backend
from numpy.typing import ArrayLike

from drlcouple.errors import LinkError
from drlcouple.wire import protocol
from drlcouple.wire.address import LINK_CUT_VARIABLE, Address

_REFUSED = (
    zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)
_CONNECT_TIMEOUT_MS = 30_000
# A reconnected socket could be talking to another server. Switching reconnection off would drop
# an unread "stop", so it is put off for longer than any link outlives its server.
_NEVER_MS = 1_000_000_000
# Lending a frame to ZeroMQ wakes a thread to take it back, which costs more than copying this much.
_COPIED_BYTES = 1 << 19
_POLLIN, _DONTWAIT = int(zmq.POLLIN), int(zmq.DONTWAIT)  # pyzmq's enums are slow

_Signals = Mapping[str, ArrayLike]

# Without pyzmq's wrapper for draft options, which is a tenth of what a step costs a solver.
send_frame: Callable[..., object] = zmq.backend.Socket.send


def _mark_link_cut() -> None:
    """Tell the launcher that the exit which follows is no crash of the solver's."""
    if path := os.environ.get(LINK_CUT_VARIABLE):
        with contextlib.suppress(OSError):
            Path(path).touch()


class Channel:
    """One request at a time over a DEALER socket."""

    def __init__(self, address: Address) -> None:
        self._endpoint = address.endpoint
        self._context = zmq.Context()
        self._socket = socket = self._context.socket(zmq.DEALER)
        socket.linger = 1000
        socket.reconnect_ivl = _NEVER_MS
        socket.connect_timeout = _CONNECT_TIMEOUT_MS
        socket.heartbeat_ivl = protocol.HEARTBEAT_MS
        socket.heartbeat_timeout = protocol.HEARTBEAT_TIMEOUT_MS
        self._answers = [(socket, _POLLIN)]
        self._monitor = socket.get_monitor_socket(
            zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED | _REFUSED
        )
        try:
            if address.server_key:
                socket.curve_serverkey = address.server_key.encode()
                socket.curve_publickey = address.public_key.encode()
                socket.curve_secretkey = address.secret_key.encode()
            socket.connect(address.endpoint)
        except zmq.ZMQError as error:
            self.close(None)
            raise LinkError(f"the connection file has a bad endpoint or key: {error}") from None

    def request(self, header: Mapping[str, Any], arrays: _Signals | None) -> bytearray:
        """Send a message and wait, for as long as the server lives, for its answer.

        The answer is the caller's own, so the controls in it can be written to.
        """
        self._send(protocol.encode(header, arrays))
        event = 0
        while True:
            # A receive's own timeout would start again at every signal that the process gets.
            if zmq.zmq_poll(self._answers, 100):
                if reply := self._socket.recv():  # an empty frame only probes the link
                    return bytearray(reply)
            elif event:  # only now, since the server's last words may come after the event
                if event == zmq.EVENT_DISCONNECTED:
                    _mark_link_cut()
                raise LinkError(self._explain(event))
            elif self._monitor.poll(0):
                event = int(np.frombuffer(self._monitor.recv_multipart()[0], "u2", 1)[0])

    def _send(self, frame: bytes) -> None:
        try:
            send_frame(self._socket, frame, _DONTWAIT, len(frame) < _COPIED_BYTES)
        except zmq.Again:  # after a refused handshake, of which the monitor will tell
            return

    def _explain(self, event: int) -> str:
        if event & _REFUSED:
            return f"the server at {self._endpoint} refused the handshake: are the keys its own?"
        if event == zmq.EVENT_CONNECT_RETRIED:
            return f"no server is listening at {self._endpoint}"
        return f"the server at {self._endpoint} is gone"

    def close(self, goodbye: bytes | None) -> None:
        if goodbye:
            self._send(goodbye)
        self._socket.disable_monitor()
        self._monitor.close(0)
        self._socket.close(None if goodbye else 0)
        self._context.term()


class SharedChannel:
    """The root rank talks, and every rank hears the answer or the error."""

    def __init__(self, open_channel: Callable[[], Channel], comm: Any) -> None:
        self._open = open_channel
        self._channel: Channel | None = None
        self._comm = comm.Dup()  # keeps these broadcasts apart from the solver's own

    def request(self, header: Mapping[str, Any], arrays: _Signals | None) -> bytearray:
        reply = bytearray()
        if self._comm.rank == 0:
            try:
                self._channel = self._channel or self._open()
                reply += self._channel.request(header, arrays)
            except (LinkError, TypeError, ValueError) as error:
                reply += protocol.encode({"type": "error", "message": str(error)})
        size = np.array([len(reply)], np.int64)
        _sleep_until_done(self._comm.Ibcast(size))
        reply = reply or bytearray(int(size[0]))
        self._comm.Bcast(reply)
        return reply

    def union(self, names: set[str]) -> set[str]:
        """Of every rank's names. Collective."""
        _sleep_until_done(self._comm.Ibarrier())
        return names.union(*self._comm.allgather(names))

    def close(self, goodbye: bytes | None) -> None:
        if self._channel:
            self._channel.close(goodbye)


def _sleep_until_done(request: Any) -> None:
    """MPI's own wait spins. Sleeping a tenth of the time waited so far adds little delay."""
    start = time.perf_counter()
    while not request.Test():
        time.sleep(min((time.perf_counter() - start) / 10, 0.01))
