"""Past a limit a client is refused with a reason, and no bytes make the server allocate freely."""

import contextlib
import resource
import struct
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st

import drlcouple
from drlcouple.case.reading import load_case
from drlcouple.errors import SolverError
from drlcouple.server.hub import Hub
from drlcouple.training.train import train
from drlcouple.wire import protocol
from drlcouple.wire.address import Address
from drlcouple.wire.controls import read_controls
from running import rows, wait_until

quick = settings(max_examples=200, derandomize=True, database=None, deadline=None)
BOX = {"name": "u", "kind": "box", "shape": [], "low": [-1], "high": [1]}


def framed(header):
    packed = header if isinstance(header, bytes) else msgpack.packb(header)
    return struct.pack("<3sBI", b"DRL", 1, len(packed)) + packed + bytes(-len(packed) % 8)


def hello(*controls):
    return framed({"type": "hello", "controls": controls})


def listing(*arrays):
    return framed({"type": "signals", "arrays": arrays})


def with_value(packed):
    """A header whose key `arrays` has these bytes as its value."""
    return framed(msgpack.packb({"type": "signals", "arrays": None})[:-1] + packed)


def over_a_gibibyte():
    start = listing(["field", "u1", [1 << 30]])
    frame = np.zeros(len(start) + (1 << 30), "u1")
    frame[: len(start)] = list(start)
    return frame


def test_past_each_limit_the_client_is_refused_and_a_256_mb_field_still_passes(tmp_path):
    (tmp_path / "task.py").write_text(
        "def reward(signals, controls):\n    return signals['field'][-1, -1, -1]"
    )
    keys = {"task.observe": "p", "task.reward": f"{tmp_path}/task.py:reward", "agent.steps": 2}
    keys |= {"task.episode_steps": 2, "agent.rollout_steps": 2, "agent.validate_every": 0}
    file = tmp_path / "run/connection"
    greeting = hello(BOX)
    conversations = [
        ("over the limit of 1 GiB", greeting, over_a_gibibyte()),
        ("over the limit of 16 MiB", framed({"type": "hello", "name": "x" * (1 << 24)})),
        ("at most 4096 arrays", greeting, listing(*([str(n), "u1", [0]] for n in range(4097)))),
        ("16 axes; the limit is 15", greeting, listing(["p", "u1", [0] * 16])),
        ("1025 characters; the limit is 1024", greeting, listing(["p" * 1025, "u1", [0]])),
        ("nest at most 16 deep", with_value(b"\x91" * 1000 + b"\x90")),
        ("at most 65536 lists and maps", listing(*[[]] * 65536)),
        ("1 to 4096 controls", hello(*(BOX | {"name": str(n)} for n in range(4097)))),
        ("1 to 16777216 values", hello(BOX | {"shape": [4097, 4096]})),
        ("16777216 values in all", hello(BOX, BOX | {"name": "v", "shape": [4096, 4096]})),
        ("2 to 65536 options", hello(BOX | {"kind": "choice", "n": 65537})),
        ("finite bounds", hello(BOX | {"low": [-1e308], "high": [1e308]})),
    ]
    with ThreadPoolExecutor() as pool, zmq.Context() as context:
        served = pool.submit(train, load_case(None, keys), tmp_path / "run", launch=False)
        wait_until(lambda: file.exists() or served.done())
        reasons = []
        for _, *frames in conversations:
            with context.socket(zmq.DEALER) as socket:
                socket.rcvtimeo = 120_000
                socket.connect(Address.read(file).endpoint)
                for frame in frames:
                    socket.send(frame, copy=False)
                    while not (reply := socket.recv()):
                        pass
                reasons.append(protocol.decode(reply).header.get("message", ""))
        field = np.zeros((512, 256, 256))
        field[-1, -1, -1] = 21.0
        with drlcouple.connect({"u": drlcouple.Box(-1, 1)}, server=file) as link:
            for episode in link:
                signals = {"p": 1.0}
                while episode.exchange(signals):
                    signals = {"p": 1.0, "field": field}
        served.result()
    assert field.nbytes == 256 << 20
    assert [float(row["return"]) for row in rows(tmp_path / "run")] == [42]
    for (expected, *_), reason in zip(conversations, reasons, strict=True):
        assert reason.startswith("refused: ") and expected in reason


def read_within_bounds(frame):
    """Only the two errors that refuse a client may come, and memory is in step with the bytes."""
    tracemalloc.start()
    try:
        with contextlib.suppress(protocol.MalformedError, SolverError):
            header = protocol.decode(frame).header
            repr(header)
            read_controls(header.get("controls"))
        assert tracemalloc.get_traced_memory()[1] < 100 * len(frame) + (2 << 20)
    finally:
        tracemalloc.stop()


def claim(code, count):
    return struct.pack(">BI", code, count)


@pytest.mark.parametrize(
    "frame",
    [
        with_value(claim(0xDD, 100_000) * 1000 + bytes(100_000)),
        with_value(claim(0xDD, 100_000) + b"\x80" * 100_000),
        with_value(claim(0xDD, 50_000) + b"\xd4\x01\x00" * 50_000),
        with_value(b"\x91" * 1020 + b"\x90"),
        hello(BOX | {"shape": [10_001], "low": ["1"] * 10_000 + ["0" * 50_000]}),
        hello(*(BOX | {"name": str(n), "shape": [4096, 4096]} for n in range(100))),
    ],
    ids=["claims", "maps", "extensions", "depth", "texts as bounds", "large controls"],
)
def test_headers_that_would_multiply_in_memory_do_not(frame):
    read_within_bounds(frame)


# Pieces of msgpack that need not add up: lengths of lists, maps, texts, bytes and extensions.
counts = st.integers(0, 3) | st.integers(0, 5000) | st.integers(0, 2**32 - 1)
pieces = (
    st.builds(claim, st.sampled_from([0xDD, 0xDF, 0xDB, 0xC6, 0xC9]), counts)
    | st.sampled_from([b"\x91", b"\x81\xa1k", b"\x90", b"\xc0", b"\xe0", b"\xd7\xff", b"\xa1\xff"])
    | st.binary(max_size=8)
)


@quick
@given(st.lists(st.tuples(pieces, st.sampled_from([1, 2, 20, 1000])), max_size=5))
def test_any_msgpack_is_read_within_bounds(repeated):
    read_within_bounds(with_value(b"".join(piece * times for piece, times in repeated)))


def test_the_limits_themselves_are_allowed():
    arrays = {f"{n:01024}": np.zeros((1,) * 15) for n in range(4096)}
    deep = []
    for _ in range(14):
        deep = [deep]
    message = protocol.decode(protocol.encode({"type": "signals", "deep": deep}, arrays))
    assert list(message.arrays) == list(arrays)
    declared = protocol.decode(hello(*(BOX | {"name": str(n)} for n in range(4096))))
    assert len(read_controls(declared.header["controls"])) == 4096


def test_the_open_file_limit_is_raised_or_the_error_says_what_to_set():
    script = """if True:
        import os, resource
        from drlcouple.server.hub import Hub
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 1000))
        Hub(solvers=500).close()
        print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
        if not os.getuid():
            os.setuid(65534)  # root may raise any limit
        Hub(solvers=1024)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "1000\n"
    assert "1024 solvers need 1280 open files" in done.stderr and "`nofile` set to" in done.stderr


def test_near_the_open_file_limit_newcomers_are_turned_away(monkeypatch):
    """The limit is only said to be low, so that this process can go on opening files."""
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (200, 200))
    with contextlib.ExitStack() as stack:
        hub = stack.enter_context(contextlib.closing(Hub()))
        for _ in range(200):
            stack.enter_context(hub.file.open())
        pool = stack.enter_context(ThreadPoolExecutor())
        joining = pool.submit(drlcouple.connect, {"u": drlcouple.Choice(2)}, server=hub.file)
        events = []
        wait_until(lambda: events.extend(hub.poll(0)) or joining.done())
    assert "its limit of 200 open files" in str(joining.exception())
    assert not any(event.content for event in events)
