"""The Python, C and Fortran clients pass one set of vectors and behaviour tests.

Each runs in a solver of this folder. The native ones are built with the address and
undefined-behaviour sanitizers, and any report of theirs fails the test.
"""

import random
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq
from zmq.auth.thread import ThreadAuthenticator

from drlcouple.wire import protocol
from drlcouple.wire.address import Address
from needs import require
from vectors import ARRAYS, FRAMES, HEADERS, MALFORMED

SOLVERS = Path(__file__).parent
native = pytest.mark.parametrize("language", ["c", "fortran"], indirect=True)
only_c = pytest.mark.parametrize("language", ["c"], indirect=True)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    require(shutil.which("cmake") and shutil.which("gfortran"), "needs cmake and gfortran")
    folder = tmp_path_factory.mktemp("solvers")
    subprocess.run(["cmake", SOLVERS], cwd=folder, check=True)
    subprocess.run(["cmake", "--build", folder], check=True)
    return folder


@pytest.fixture(params=["python", "c", "fortran"])
def language(request):
    return request.param


class Session:
    """A solver process, and the server's side of its conversation."""

    def __init__(self, command, server, log):
        self.command, self.server, self.log, self.process = command, server, log, None
        self.cut_mark = log.with_name("cut")

    def start(self, *arguments):
        env = {**self.server.env, "DRLCOUPLE_INSTANCE": "7", "OPENBLAS_NUM_THREADS": "1"}
        env["DRLCOUPLE_LINK_CUT"] = str(self.cut_mark)
        with self.log.open("w") as log:
            command = [*self.command, *arguments]
            self.process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stderr=log)

    def greet(self, *arguments):
        self.start(*arguments)
        assert self.server.receive().header["type"] == "hello"

    def begin(self, play, *arguments):
        self.greet(*arguments)
        self.server.reset(play=play)
        self.expect("first signals")

    def send(self, name):
        self.server.send_frame(FRAMES[name])

    def expect(self, name):
        assert self.server.receive_frame() == FRAMES[name]

    def finish(self):
        self.process.communicate(b"\n", timeout=120)
        errors = self.log.read_text(errors="replace")
        assert "Sanitizer" not in errors and "runtime error" not in errors, errors
        assert self.process.returncode >= 0, errors
        return errors

    def succeeds(self):
        assert (self.finish(), self.process.returncode) == ("", 0)
        assert not self.cut_mark.exists()

    def stops(self):
        self.send("stop")
        self.succeeds()

    def fails(self, message, link_cut=False):
        assert message in self.finish()
        assert self.process.returncode
        assert self.cut_mark.exists() == link_cut


@pytest.fixture
def solver(request, language, server, tmp_path):
    if language == "python":
        command = [sys.executable, SOLVERS / "solver.py"]
    else:
        command = [request.getfixturevalue("programs") / language]
    session = Session(command, server, tmp_path / "solver.log")
    yield session
    if session.process:
        session.process.kill()
        session.process.wait()
        print(session.log.read_text(errors="replace")[-4000:])  # shown if the test fails


@pytest.mark.parametrize("server", ["ipc", "curve"], indirect=True)
def test_a_whole_conversation_matches_the_vectors(solver, server):
    solver.start()
    hello = server.receive_frame()
    name = protocol.decode(hello).header["name"]
    assert name.endswith(f":{solver.process.pid}")
    assert hello == protocol.encode({**HEADERS["hello"], "name": name})
    for sent, expected in [
        ("reset", "first signals"),
        ("act", "echo"),
        ("reset with params", "params echo"),
    ]:
        solver.send(sent)
        solver.expect(expected)
    server.reset(play="arrays")
    solver.expect("arrays")
    for end in ("terminated", "truncated", "diverged"):
        server.reset(play=end)
        solver.expect("first signals")
        solver.send("act")
        solver.expect(end)
    solver.stops()


def test_neutral_values_and_parameters_are_declared(solver, server):
    solver.start("declaring")
    hello = server.receive_frame()
    name = protocol.decode(hello).header["name"]
    assert hello == protocol.encode({**HEADERS["hello with neutrals and params"], "name": name})
    solver.stops()


@pytest.mark.parametrize("language", ["python", "c"], indirect=True)
def test_unsigned_integers_keep_their_type(solver, server):
    solver.greet()
    server.reset(play="unsigned")
    solver.expect("unsigned")
    solver.stops()


def test_an_unread_parameter_is_reported_once_its_episode_is_over(solver, server):
    solver.greet()
    server.reset(play="echo", typo=1)
    solver.expect("first signals")
    server.reset(play="quit", typo=1)
    solver.expect("first signals with unread")
    solver.send("act")
    solver.expect("bye with unread")
    solver.succeeds()


def test_tests_play_starts_of_their_own_in_turn(solver, server):
    def picks(purpose, seed, **turn):
        server.send("reset", seed=seed, purpose=purpose, params={"play": "starts"}, **turn)
        return server.receive().arrays["picks"].tolist()

    solver.greet()
    seen = [picks(purpose, seed) for purpose in ("train", "validate") for seed in range(6)]
    # Of 1 to 9 starts, and of 5 with 3 held out.
    assert [set(column) for column in zip(*seen, strict=True)] == [
        set(range(count)) for count in (1, 1, 2, 3, 3, 4, 5, 6, 6, 2)
    ]
    assert [picks("test", 5, turn=turn) for turn in range(3)] == [
        [0, 1, 2, 3, 3, 4, 5, 6, 6, 2],
        [0, 1, 2, 3, 4, 5, 6, 7, 7, 3],
        [0, 1, 2, 3, 3, 4, 5, 6, 8, 4],
    ]
    solver.stops()


def test_what_a_reader_must_tolerate(solver, server):
    """Probes, unknown keys, keys and controls in another order, and floats in 32 bits."""
    solver.greet()
    server.send_frame(b"")
    unknown = [None, b"x" * 300, "y" * 70_000, {"a": [0.5, -200, 2**40]}, msgpack.ExtType(1, b"z")]
    header = {"later": unknown, **dict(reversed(HEADERS["reset with params"].items()))}
    packed = msgpack.packb(header, use_single_float=True)
    padding = bytes(-len(packed) % 8)
    server.send_frame(b"DRL\x01" + len(packed).to_bytes(4, "little") + packed + padding)
    solver.expect("params echo")
    solver.send("reset")
    solver.expect("first signals")
    server.send_frame(b"")
    server.send("act", dict(reversed(ARRAYS["act"].items())), later=1)
    echo = server.receive().arrays
    for name, control in ARRAYS["act"].items():
        np.testing.assert_array_equal(echo[name], control, strict=True)
    solver.stops()


def test_a_large_field(solver, server):
    solver.greet()
    server.reset(play="large")
    np.testing.assert_array_equal(server.receive().arrays["large"], np.arange(2e6))
    solver.send("reset")
    solver.expect("first signals")
    solver.stops()


def test_leaving_an_episode_and_saying_goodbye(solver, server):
    solver.begin("leave")
    solver.send("act")
    solver.expect("next")
    server.reset(play="quit")
    solver.expect("first signals")
    solver.send("act")
    solver.expect("bye")
    solver.succeeds()


def test_a_solver_that_cannot_reset_says_why(solver, server):
    solver.begin("echo")
    server.reset(play="restart")
    solver.expect("bye with reason")
    solver.succeeds()


def test_a_solver_that_fails_says_why(solver, server):
    solver.begin("fail")
    solver.send("act")
    goodbye = server.receive().header
    assert goodbye["type"] == "bye"
    assert HEADERS["bye with error"]["error"] in goodbye["error"]
    solver.fails("")


def test_stop_can_answer_the_greeting(solver):
    solver.greet()
    solver.stops()


@pytest.mark.parametrize("greeting", [True, False])
def test_the_servers_error_is_shown(solver, greeting):
    solver.greet() if greeting else solver.begin("echo")
    solver.send("error")
    solver.fails(HEADERS["error"]["message"])


@pytest.mark.parametrize("server", ["ipc", "curve"], indirect=True)
def test_stop_is_heard_though_the_server_left_during_a_step(solver, server):
    solver.begin("compute")
    solver.send("act")
    solver.send("stop")
    server.close()
    time.sleep(0.1)  # so that the solver's socket sees the disconnection before the step ends
    solver.succeeds()


@pytest.mark.parametrize("play", ["echo", "compute"])
def test_a_dead_server_is_noticed(solver, server, play):
    solver.begin(play)
    if play == "compute":
        solver.send("act")
    server.close()
    solver.fails("is gone", link_cut=True)


@pytest.mark.parametrize("server", ["ipc", "curve"], indirect=True)
def test_no_server(solver, server):
    server.close()
    solver.start()
    solver.fails("no server is listening at")


def test_faults_in_finding_the_server_are_named(solver, server):
    def fails(message):
        solver.start()
        solver.fails(message)

    server.file.write_text(server.file.read_text() + "server_key=short\n")
    fails("bad endpoint or key")
    server.file.write_text("endpoint=nowhere\n")
    fails("bad endpoint or key")
    server.file.write_text("[solver]\n")
    fails("names no endpoint")
    server.file.unlink()
    fails("cannot read the connection file")
    del server.env["DRLCOUPLE_SERVER"]
    fails("DRLCOUPLE_SERVER is not set")


@pytest.mark.parametrize("server", ["curve"], indirect=True)
@pytest.mark.parametrize("keys", ["none", "another server's"])
def test_wrong_keys_are_refused(solver, server, keys):
    right = Address.read(server.file)
    other = replace(right, server_key=zmq.curve_keypair()[0].decode())
    (Address(right.endpoint) if keys == "none" else other).write(server.file)
    solver.start()
    errors = solver.finish()
    assert "refused the handshake" in errors and solver.process.returncode
    assert right.secret_key not in errors


def test_an_unknown_client_key_is_refused(solver, server, tmp_path):
    with zmq.Context() as context, context.socket(zmq.ROUTER) as guarded:
        authenticator = ThreadAuthenticator(context)
        authenticator.start()
        try:
            authenticator.configure_curve(location=tmp_path)  # a folder with no keys in it
            public, guarded.curve_secretkey = zmq.curve_keypair()
            guarded.curve_server = True
            guarded.bind("tcp://127.0.0.1:*")
            address = (guarded.last_endpoint, public, *zmq.curve_keypair())
            Address(*(part.decode() for part in address)).write(server.file)
            solver.start()
            solver.fails("refused the handshake")
        finally:
            authenticator.stop()


def test_signals_neither_break_a_wait_nor_hide_a_dead_server(solver, server):
    solver.begin("echo", "interrupted")
    time.sleep(0.2)  # some 200 signals arrive
    solver.send("act")
    solver.expect("echo")
    server.close()
    solver.fails("is gone", link_cut=True)


@pytest.mark.parametrize("name", [*MALFORMED, "act", "hello"])
def test_a_malformed_or_untimely_answer_ends_the_link(solver, server, name):
    solver.greet()
    server.send_frame((MALFORMED | FRAMES)[name])
    solver.fails("bad answer from the server")


def answer_each_exchange(solver, frames):
    """The solver connects again whenever its link ends. Returns the frames that did not end it."""
    server, survived = solver.server, []
    solver.begin("echo", "again")
    for frame in frames:
        server.send_frame(frame)
        if server.receive().header["type"] == "hello":
            solver.send("reset")
            solver.expect("first signals")
        else:
            survived.append(frame)
    server.reset(play="quit")
    solver.expect("first signals")
    solver.send("stop")
    errors = solver.finish()
    assert solver.process.returncode == 0
    return survived, errors.count("bad answer from the server")


@only_c
def test_truncated_and_malformed_answers_are_refused(solver):
    act, reset = ARRAYS["act"], HEADERS["reset"]
    wrong_controls = [{"jet": act["jet"].T}, {"gain": 0}, {"mode": 3}, {"valves": [0, -1]}]
    wrong_resets = [{"seed": 2**31}, {"seed": -1}, {"params": {"a": ["b"]}}, {"params": {1: 1}}]
    frames = [
        *(FRAMES[name][:n] for name in ("act", "reset") for n in range(1, len(FRAMES[name]))),
        *(protocol.encode({"type": "act"}, act | wrong) for wrong in wrong_controls),
        *(protocol.encode(reset | wrong) for wrong in wrong_resets),
        *(protocol.encode({"type": bare}) for bare in ("act", "reset", "error")),
    ]
    assert answer_each_exchange(solver, frames) == ([], len(frames))


@only_c
def test_damaged_answers_do_no_harm(solver):
    reset = HEADERS["reset with params"]
    whole = [FRAMES["act"], protocol.encode(reset | {"params": reset["params"] | {"play": "echo"}})]
    rng, frames = random.Random(0), []
    for _ in range(1500):
        frame = bytearray(rng.choice(whole))
        for _ in range(rng.randint(1, 3)):
            frame[rng.randrange(len(frame))] = rng.randrange(256)
        frames.append(bytes(frame))
    survived, refused = answer_each_exchange(solver, frames)
    assert survived and refused and len(survived) + refused == len(frames)


@native
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("no-mesh", "no mesh in caf?/"),
        ("unfit-bounds", "'jet' needs one pair of bounds, or a pair for each of its 6 values"),
        ("open-bound", "'gain' needs finite bounds"),
        ("same-control", "'jet' is declared twice"),
        ("one-option", "'mode' needs 2 to 65536 options"),
        ("unfit-neutral", "'mode' cannot take the neutral value 3"),
        ("early-exchange", "begin an episode before exchanging"),
    ],
)
def test_a_fault_in_the_set_up_reaches_the_server(solver, server, mistake, message):
    solver.start(mistake)
    goodbye = server.receive().header
    assert (goodbye["type"], goodbye["instance"]) == ("bye", "7")
    assert message in goodbye["error"]
    solver.fails("")


@native
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("unknown-control", "'jets' was not declared"),
        ("transposed-control", "'jet' has shape [2, 3], but is read as [3, 2]"),
        ("integer-box", "'gain' is a box"),
        ("same-signal", "'step' is given twice"),
        ("huge-signal", "'huge' takes the message over the limit"),
        ("late-control", "declare controls before connecting"),
    ],
)
def test_nothing_is_exchanged_after_a_mistake(solver, server, mistake, message):
    solver.begin(mistake)
    solver.send("act")
    assert message in server.receive().header["error"]
    solver.fails(message)


@native
def test_a_warm_step_allocates_nothing(solver, server):
    solver.greet()
    server.reset(play="allocations")
    counts = []
    for _ in range(20):
        counts.append(int(server.receive().arrays["allocations"]))
        solver.send("act")
    assert 0 < counts[2] == counts[-1]


@pytest.mark.parametrize("language", ["fortran"], indirect=True)
def test_fortrans_other_kinds_and_parameter_checks(solver, server):
    solver.greet()
    server.reset(play="kinds")
    arrays = server.receive().arrays
    assert (arrays["bytes"].tolist(), arrays["flag"]) == ([[1, 3], [-4, -6]], 1)
    assert (arrays["bytes"].dtype, arrays["flag"].dtype) == (np.int8, bool)
    assert arrays["deep"].shape == (1,) * 14 + (2,)
    server.reset(play="params", label="", re="high")
    solver.fails("parameter 're' is a text, not a number")
