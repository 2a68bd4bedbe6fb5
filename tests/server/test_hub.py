"""What the short cuts on a step's path must keep."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zmq

import drlcouple
from drlcouple.server.hub import Hub
from drlcouple.wire import protocol
from drlcouple.wire.address import Address
from scripted import ScriptedServer

SECONDS = 10  # for what takes milliseconds


@pytest.fixture
def hub():
    with contextlib.closing(Hub()) as hub:
        yield hub


@pytest.fixture
def dial(hub):
    """Connects a new peer, which sends these signals."""

    def dial(**signals):
        sockets.append(socket := context.socket(zmq.DEALER))
        socket.connect(Address.read(hub.file).endpoint)
        socket.send(protocol.encode({"type": "signals"}, signals))
        return socket

    context, sockets = zmq.Context(), []
    yield dial
    context.destroy(0)


def news(hub, count):
    events, deadline = [], time.monotonic() + SECONDS
    while len(events) < count:
        assert time.monotonic() < deadline, f"the hub gave {len(events)} of {count} events"
        events += hub.poll(1)
    return events


def test_a_remembered_header_serves_only_its_own_message():
    six = np.arange(6.0)
    messages = [
        ({"type": "signals"}, {"u": six}),
        ({"type": "signals"}, {"v": six}),
        ({"type": "signals"}, {"u": six.reshape(2, 3)}),
        ({"type": "signals"}, {"u": six.astype("i8")}),
        ({"type": "signals", "end": "truncated"}, {"u": six}),
        ({"type": "act"}, {"u": six}),
    ]
    for header, arrays in 2 * messages:
        received = protocol.decode(protocol.encode(header, arrays))
        assert (received.header, received.arrays.keys()) == (header, arrays.keys())
        for name, array in arrays.items():
            np.testing.assert_array_equal(received.arrays[name], array, strict=True)


@pytest.mark.parametrize("size", [1, 151, 1000, 1020, 100_000])
def test_signals_arrive_aligned(hub, dial, size):
    dial(u=np.arange(float(size)))
    [(_, message)] = news(hub, 1)
    assert message.arrays["u"].flags.aligned
    np.testing.assert_array_equal(message.arrays["u"], np.arange(size))


def test_each_peer_that_leaves_is_noticed_while_another_keeps_talking(hub, dial):
    talker = dial()
    news(hub, 1)
    for _ in range(3):
        leaver = dial()
        [(peer, _)] = news(hub, 1)
        leaver.close(0)
        gone, deadline = [], time.monotonic() + SECONDS
        while not gone and time.monotonic() < deadline:
            talker.send(protocol.encode({"type": "next"}))
            events = news(hub, 1)
            if not any(event.content for event in events):
                events += news(hub, 1)  # the talker waits to be heard, as a solver does
            gone = [event.peer for event in events if event.content is None]
        assert gone == [peer]


def test_controls_are_the_solvers_own():
    def solve():
        controls = {"jet": drlcouple.Box(-9, 9, shape=(2,)), "gain": drlcouple.Box(0, 9)}
        with drlcouple.connect(controls, server=server.file) as link:
            episode = next(iter(link))
            first = episode.exchange({"step": 0})
            first["jet"] *= 2
            return first, episode.exchange({"step": 1})

    with ThreadPoolExecutor() as pool, ScriptedServer() as server:
        solving = pool.submit(solve)
        server.receive()
        server.reset()
        for gain in (3.0, 4.0):
            server.receive()
            server.send("act", {"jet": [1.0, gain], "gain": gain})
        first, second = solving.result()
    assert (first["jet"].tolist(), first["gain"]) == ([2, 6], 3)
    assert (second["jet"].tolist(), second["gain"]) == ([1, 4], 4)
