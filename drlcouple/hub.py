"""The server's socket: who is connected, what they have sent, and who is gone."""

from __future__ import annotations

import contextlib
import resource
import shutil
import socket
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zmq

from drlcouple import protocol
from drlcouple.address import Address
from drlcouple.errors import Error

_BATCH = 512  # messages read before the caller gets its turn
_SUSPECT_SECONDS, _PROBE_SECONDS = 1.0, 0.01
_NOBLOCK, _MORE = int(zmq.NOBLOCK), int(zmq.SNDMORE | zmq.NOBLOCK)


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

    def __init__(self, listen: str = "", file: Path | None = None) -> None:
        _raise_file_limit()
        with contextlib.ExitStack() as stack:
            folder = Path(tempfile.mkdtemp(prefix="drlcouple-"))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            self._context = zmq.Context()
            stack.callback(self._context.destroy)
            self._socket = router = self._context.socket(zmq.ROUTER)
            router.linger = 1000
            router.router_mandatory = True
            router.backlog = 4096
            router.maxmsgsize = protocol.MAX_MESSAGE_BYTES + 1024  # CURVE wraps each frame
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
        self._poller = zmq.Poller()
        self._poller.register(router, zmq.POLLIN)
        self._poller.register(self._monitor, zmq.POLLIN)
        self._descriptors: dict[bytes, int] = {}
        self._closed: dict[int, float] = {}
        self._gone: set[bytes] = set()
        self._drained = self._probed = self.arrival = time.monotonic()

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
        authenticator = ThreadAuthenticator(self._context)
        authenticator.start()
        stack.callback(authenticator.stop)
        authenticator.configure_curve_callback("*", _OneKey(client_keys[0]))
        host, _, port = listen.partition(":")
        try:
            self._socket.bind(f"tcp://{socket.gethostbyname(host)}:{port or '*'}")
        except (OSError, zmq.ZMQError) as error:
            raise Error(f"cannot listen on {listen}: {error}") from None
        endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        endpoint = endpoint.replace("//0.0.0.0:", f"//{socket.gethostname()}:")
        return Address(endpoint, *(key.decode() for key in (server_key, *client_keys)))

    def poll(self, seconds: float) -> list[Event]:
        """Wait for news, then read all there is. A peer's messages come before its going.

        Afterwards `arrival` is the earliest time at which these messages can have come.
        """
        start = time.monotonic()
        if self._closed or self._gone:
            seconds = min(seconds, _PROBE_SECONDS)
        ready = dict(self._poller.poll(round(1000 * seconds)))
        now = time.monotonic()
        self.arrival = now if now - start > 2e-4 else self._drained
        if self._monitor in ready or (self._closed and now - self._probed > _PROBE_SECONDS):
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
        return events

    def _read(self, peer: bytes) -> protocol.Message | protocol.MalformedError:
        frame = self._socket.recv(copy=False)
        if peer not in self._descriptors:
            self._descriptors[peer] = int(frame.get(zmq.SRCFD))
        if frame.more:
            self._socket.recv_multipart(copy=False)
            return protocol.MalformedError("a message must be one frame")
        try:
            return protocol.decode(frame.buffer)
        except protocol.MalformedError as error:
            return error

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

    def send(
        self, peer: bytes, header: Mapping[str, Any], arrays: protocol.Arrays | None = None
    ) -> None:
        """Never blocks or fails. If the peer is gone, `poll` will say so."""
        self._send(peer, protocol.encode(header, arrays))

    def _send(self, peer: bytes, frame: bytes) -> None:
        try:
            self._socket.send(peer, _MORE)
            self._socket.send(frame, _NOBLOCK, copy=False)
        except zmq.ZMQError:
            self._gone.add(peer)

    def forget(self, peer: bytes) -> None:
        self._descriptors.pop(peer, None)

    def close(self) -> None:
        self._cleanup.close()


def _raise_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 1 << 16 if hard == resource.RLIM_INFINITY else min(hard, 1 << 16)
    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
