"""A real ROUTER socket that a test drives message by message."""

import contextlib
import subprocess
import tempfile
from pathlib import Path

import zmq

from drlcouple.wire import protocol
from drlcouple.wire.address import Address
from running import served_by


class ScriptedServer:
    def __init__(self, curve=False):
        self._folder = tempfile.TemporaryDirectory()
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.rcvtimeo = 120_000
        keys = []
        if curve:
            public, self._socket.curve_secretkey = zmq.curve_keypair()
            self._socket.curve_server = True
            keys = [key.decode() for key in (public, *zmq.curve_keypair())]
        self._socket.bind("tcp://127.0.0.1:*" if curve else f"ipc://{self._folder.name}/socket")
        self.file = Path(self._folder.name, "connection")
        Address(self._socket.last_endpoint.decode(), *keys).write(self.file)
        self.env = served_by(self.file)

    def receive_frame(self):
        self._peer, frame = self._socket.recv_multipart()
        return frame

    def receive(self):
        return protocol.decode(self.receive_frame())

    def send_frame(self, frame):
        self._socket.send_multipart([self._peer, frame])

    def send(self, kind, arrays=None, **header):
        self.send_frame(protocol.encode({"type": kind, **header}, arrays))

    def reset(self, seed=0, purpose="train", **params):
        self.send("reset", seed=seed, purpose=purpose, params=params)

    def close(self):
        self._context.destroy(linger=1000)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        self._folder.cleanup()


@contextlib.contextmanager
def greeted(command, folder, env):
    """Start a solver, and yield its server, which has read the greeting. Then stop it."""
    with ScriptedServer() as server:
        env = served_by(server.file, {**server.env, **env, "OMP_NUM_THREADS": "1"})
        with subprocess.Popen(command, cwd=folder, env=env) as solver:
            try:
                server.hello = server.receive().header
                yield server
                server.send("stop")
                assert solver.wait(120) == 0
            finally:
                solver.terminate()
