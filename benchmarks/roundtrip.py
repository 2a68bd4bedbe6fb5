"""A round trip from each client, against a bare ZeroMQ echo of the same bytes.

Every contestant is two processes on a Unix socket, timed at the server. The echo sends the whole
frame back, and copies only small frames. drlcouple answers with one control: either from the hub
alone, which decodes and encodes, or by the whole path of a step but for the policy. That checks
every value, and makes an observation of them all.
"""

from __future__ import annotations

import contextlib
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import zmq

from benchmarks.baseline import Baseline
from benchmarks.figures import ratio, spread, table
from drlcouple.case.reading import build_case
from drlcouple.case.usercode import UserCode
from drlcouple.launch.preparation import prepare
from drlcouple.server.hub import Hub
from drlcouple.server.startup import collecting
from drlcouple.task.task import Task
from drlcouple.wire.address import SERVER_VARIABLE
from drlcouple.wire.protocol import Message

_HERE = Path(__file__).absolute().parent
# The values in a message, and the round trips that are timed after a quarter as many to warm up
_SIZES = {"151 values": (151, 2000), "166 KB": (20_750, 600), "16 MB": (2_000_000, 12)}
_PATIENCE_SECONDS = 30

Trips = Callable[[int], None]  # makes that many round trips
Server = tuple[Trips, list[str], dict[str, str]]  # with its client's arguments and variables


@contextlib.contextmanager
def _echo(folder: Path, values: int) -> Iterator[Server]:
    copy, more = 8 * values < zmq.COPY_THRESHOLD, int(zmq.SNDMORE)
    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.rcvtimeo = 1000 * _PATIENCE_SECONDS

        def trips(count: int) -> None:
            for _ in range(count):
                peer, frame = socket.recv(), socket.recv(0, copy)
                socket.send(peer, more)
                socket.send(frame)

        socket.bind(endpoint := f"ipc://{folder}/echo")
        yield trips, [endpoint], {}
        socket.send_multipart([socket.recv_multipart()[0], b""])


@contextlib.contextmanager
def _hub(folder: Path, values: int) -> Iterator[Server]:
    reset = {"type": "reset", "seed": 0, "purpose": "test", "params": {}}
    controls = {"jet": np.array(0.0)}
    with contextlib.closing(Hub()) as hub:

        def trips(count: int) -> None:
            for _ in range(count):
                [(peer, message)] = hub.poll(_PATIENCE_SECONDS)
                assert isinstance(message, Message)
                if message.arrays:
                    hub.send(peer, {"type": "act"}, controls)
                else:
                    hub.send(peer, reset)

        yield trips, [], {SERVER_VARIABLE: str(hub.file)}
        hub.send(hub.poll(_PATIENCE_SECONDS)[0].peer, {"type": "stop"})


@contextlib.contextmanager
def _whole(folder: Path, values: int) -> Iterator[Server]:
    case, file = build_case({}, folder, learning=False), folder / "connection"
    with collecting(case, Task(case, UserCode(case)), 1, None, file=file) as collector:
        yield Baseline(collector, None).play, [], {SERVER_VARIABLE: str(file)}


def _microseconds(
    server: contextlib.AbstractContextManager[Server],
    client: list[str],
    env: dict[str, str],
    count: int,
) -> float:
    with contextlib.ExitStack() as stack:
        with server as (trips, arguments, variables):
            process = subprocess.Popen([*client, *arguments], env=env | variables)
            stack.callback(process.kill)
            trips(2 + count // 4)
            start = time.perf_counter()
            trips(count)
            seconds = time.perf_counter() - start
        if status := process.wait(_PATIENCE_SECONDS):
            raise subprocess.CalledProcessError(status, client)
    return 1e6 * seconds / count


def run(repeats: int) -> str:
    solver = {"command": "./c", "dir": "native", "build": "c", "prepare": "make"}
    times: dict[tuple[str, str, object], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="drlcouple-") as name:
        folder = Path(name)
        recipe = prepare(build_case({"solver": solver}, _HERE, learning=False), 2, folder)
        clients = {
            "Python": [sys.executable, str(_HERE / "sender.py")],
            "C": [f"{recipe.template}/c"],
            "Fortran": [f"{recipe.template}/fortran"],
        }
        contestants = [("Python", _echo), *((c, s) for c in clients for s in (_hub, _whole))]
        for _ in range(repeats):
            for size, (values, count) in _SIZES.items():
                for client, server in contestants:
                    command = [*clients[client], str(values)]
                    took = _microseconds(server(folder, values), command, recipe.env, count)
                    times[size, client, server].append(took)
    rows = []
    for size in _SIZES:
        echo = times[size, "Python", _echo]
        for client in clients:
            hub, whole = times[size, client, _hub], times[size, client, _whole]
            rows.append([size, client, *map(spread, (echo, hub, whole)), ratio(whole, echo)])
    header = ["Bare echo, µs", "Hub alone, µs", "Whole server, µs", "Whole server / echo"]
    return table(["Signals", "Client", *header], rows)
