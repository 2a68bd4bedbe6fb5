"""The server's socket: who is connected, what they have sent, and who is gone."""

from __future__ import annotations

import contextlib
import logging
import resource
import socket
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zmq

from drlcouple.errors import Error
from drlcouple.system.arrays import Arrays
from drlcouple.system.messages import FewWarnings
from drlcouple.system.processes import scratch_folder
from drlcouple.wire import protocol
from drlcouple.wire.address import Address
from drlcouple.wire.channel import send_frame

_BATCH = 512  # messages read before the caller gets its turn
_SUSPECT_SECONDS, _PROBE_SECONDS = 1.0, 0.01
_UNALIGNED_BYTES = 8192  # such frames lie anywhere in ZeroMQ's read buffer, which slows NumPy
_POLLIN, _NOBLOCK, _MORE = int(zmq.POLLIN), int(zmq.NOBLOCK), int(zmq.SNDMORE | zmq.NOBLOCK)
_OWN_FILES, _SPARE_FILES = 128, 32  # what the server opens itself: at most, and later on

log = logging.getLogger(__name__)


class Event(NamedTuple):
    """A peer's message, the reason why it is not one, or None when the peer is gone."""

    peer: bytes
    content: protocol.Message | protocol.MalformedError | None


class _OneKey:
    """CURVE alone admits anyone who knows the server's public key. This admits one client key."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    def callback(self, domain: str, key: bytes) -> bool:
        return key == self._key


class Hub:
    """Listens on a socket in a private folder, or with CURVE on the TCP address `listen`."""

    def __init__(self, listen: str = "", file: Path | None = None, solvers: int = 1) -> None:
        self._warnings = FewWarnings(log, 10)
        self._file_limit = _raise_file_limit(solvers)
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(scratch_folder())
            self._context = zmq.Context()
            stack.callback(self._context.destroy)
            self._socket = router = self._context.socket(zmq.ROUTER)
            router.linger = 1000
            router.router_mandatory = True
            router.backlog = 4096
            # Past this ZeroMQ drops the sender without a word. Below it, the sender is told why.
            router.maxmsgsize = 2 * protocol.MAX_MESSAGE_BYTES
            router.heartbeat_ivl = protocol.HEARTBEAT_MS
            router.heartbeat_timeout = protocol.HEARTBEAT_TIMEOUT_MS
            self._monitor = router.get_monitor_socket(zmq.EVENT_DISCONNECTED)
            stack.callback(router.disable_monitor)
            address = None if listen else self._bind_private(folder / "socket")
            address = address or self._bind_curve(listen or "127.0.0.1", stack)
            self.file = (file or folder / "connection").absolute()
            address.write(self.file)
            stack.callback(self.file.unlink, missing_ok=True)
            self._cleanup = stack.pop_all()
        # Polling the monitor's descriptor spares system calls. It wakes only for what comes after
        # the monitor was last found empty, as `_find_gone` leaves it.
        self._disconnections: tuple[Any, int] = (self._monitor.fileno(), _POLLIN)
        self._watched: list[tuple[Any, int]] = [(router, _POLLIN), self._disconnections]
        self._descriptors: dict[bytes, int] = {}
        self._closed: dict[int, float] = {}
        self._gone: set[bytes] = set()
        self._drained = self._probed = self.arrival = time.monotonic()
        self._find_gone(self._probed)

    def _bind_private(self, path: Path) -> Address | None:
        """None if the path is too long for a Unix socket, or its file system has none."""
        with contextlib.suppress(zmq.ZMQError):
            self._socket.bind(f"ipc://{path}")
            return Address(f"ipc://{path}")
        return None

    def _bind_curve(self, listen: str, stack: contextlib.ExitStack) -> Address:
        from zmq.auth.thread import ThreadAuthenticator  # loads asyncio

        server_key, self._socket.curve_secretkey = zmq.curve_keypair()
        client_keys = zmq.curve_keypair()
        self._socket.curve_server = True
        silent = logging.Logger("authenticator", logging.WARNING)  # below that it logs keys
        authenticator = ThreadAuthenticator(self._context, log=silent)
        authenticator.start()
        stack.callback(authenticator.stop)
        authenticator.configure_curve_callback("*", _OneKey(client_keys[0]))
        host, _, port = listen.partition(":")
        if port and not (port.isdecimal() and int(port) < 1 << 16):
            raise Error(
                f"cannot listen on {listen}: give HOST or HOST:PORT, with a port below 65536"
            )
        try:
            self._socket.bind(f"tcp://{socket.gethostbyname(host)}:{port or '*'}")
        except (OSError, zmq.ZMQError) as error:
            raise Error(f"cannot listen on {listen}: {error}") from None
        endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        endpoint = endpoint.replace("//0.0.0.0:", f"//{socket.gethostname()}:")
        return Address(endpoint, *(key.decode() for key in (server_key, *client_keys)))

    def poll(self, seconds: float) -> list[Event]:
        """Wait for news, then read it. A peer's messages come before its going.

        A newcomer may be left for the next call, unless `seconds` is 0.
        Afterwards `arrival` is the earliest time at which these messages can have come.
        """
        start = time.monotonic()
        if self._closed or self._gone:
            seconds = min(seconds, _PROBE_SECONDS)
        ready = zmq.zmq_poll(self._watched, round(1000 * seconds))
        now = time.monotonic()
        self.arrival = now if now - start > 2e-4 else self._drained
        if self._disconnections in ready or (self._closed and now - self._probed > _PROBE_SECONDS):
            self._find_gone(now)
        events: list[Event] = []
        while len(events) < _BATCH:
            try:
                peer = self._socket.recv(_NOBLOCK)
            except zmq.Again:
                self._drained = time.monotonic()
                events += [Event(peer, None) for peer in self._gone if peer in self._descriptors]
                for peer in self._gone:
                    self.forget(peer)
                self._gone.clear()
                break
            events.append(Event(peer, self._read(peer)))
            # Each peer sends one message at a time, and a receive that finds none is slow.
            if seconds and len(events) == len(self._descriptors) and not self._gone:
                self._drained = time.monotonic()
                break
        return events

    def _read(self, peer: bytes) -> protocol.Message | protocol.MalformedError | None:
        frame = self._socket.recv(0, False)
        more = frame.more
        if more:
            self._socket.recv_multipart(copy=False)
        if peer not in self._descriptors and not self._admit(peer, int(frame.get(zmq.SRCFD))):
            return None
        if more:
            return protocol.MalformedError("a message must be one frame")
        view = frame.buffer
        try:
            return protocol.decode(view if len(view) > _UNALIGNED_BYTES else bytearray(view))
        except protocol.MalformedError as error:
            return error

    def _admit(self, peer: bytes, descriptor: int) -> bool:
        """At the open-file limit ZeroMQ aborts or spins, so newcomers are turned away before it."""
        if descriptor < self._file_limit - _SPARE_FILES:
            self._descriptors[peer] = descriptor
            return True
        reason = f"the server is at its limit of {self._file_limit} open files (ulimit -n)"
        self._warnings.warn(f"A solver was refused: {reason}")
        self.send(peer, {"type": "error", "message": f"refused: {reason}"})
        return False

    def _find_gone(self, now: float) -> None:
        """A disconnection names only a descriptor, which a new peer may have reused by now.

        So those who have it are probed for a while, and one who cannot be reached is gone.
        """
        self._probed = now
        while self._monitor.poll(0):
            descriptor = np.frombuffer(self._monitor.recv_multipart()[0], "u4", 1, 2)[0]
            self._closed[int(descriptor)] = now
        for peer, descriptor in self._descriptors.items():
            if descriptor in self._closed:
                self._send(peer, b"")
        self._closed = {d: at for d, at in self._closed.items() if now - at < _SUSPECT_SECONDS}

    def send(self, peer: bytes, header: Mapping[str, Any], arrays: Arrays | None = None) -> None:
        """Never blocks or fails. If the peer is gone, `poll` will say so."""
        self._send(peer, protocol.encode(header, arrays))

    def _send(self, peer: bytes, frame: bytes) -> None:
        try:
            send_frame(self._socket, peer, _MORE)
            send_frame(self._socket, frame, _NOBLOCK)
        except zmq.ZMQError:
            self._gone.add(peer)

    def forget(self, peer: bytes) -> None:
        self._descriptors.pop(peer, None)

    def close(self) -> None:
        self._cleanup.close()


def _raise_file_limit(solvers: int) -> int:
    """Each solver takes one file, and for a moment two when it is replaced. Returns the limit."""
    soft, hard = (
        sys.maxsize if limit == resource.RLIM_INFINITY else limit
        for limit in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    needed = solvers + solvers // 8 + _OWN_FILES
    for wanted in (max(needed, min(hard, 1 << 16)), needed):
        if wanted > soft:
            with contextlib.suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, max(wanted, hard)))
                soft = wanted
    if soft < needed:
        raise Error(
            f"{solvers} solvers need {needed} open files, and the limit of {soft} is fixed. "
            f"Have `nofile` set to {needed} or more in /etc/security/limits.conf, or LimitNOFILE "
            "for the service that starts the server, and check it with `ulimit -Hn`."
        )
    return soft
