"""The Python ends of roundtrip.py: `sender.py VALUES` is a solver that does no work, like those
in native/, and `sender.py VALUES ENDPOINT` sends the same bytes over a bare socket."""

import sys

import numpy as np
import zmq

import drlcouple
from drlcouple.system.arrays import Arrays
from drlcouple.wire import protocol


def solve(signals: Arrays) -> None:
    with drlcouple.connect({"jet": drlcouple.Box(-1, 1)}) as link:
        for episode in link:
            while episode.exchange(signals):
                pass


def echo(frame: bytes, endpoint: str) -> None:
    """An empty answer ends it."""
    copy = len(frame) < zmq.COPY_THRESHOLD
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.connect(endpoint)
        socket.send(frame, 0, copy)
        while len(socket.recv(0, copy)):
            socket.send(frame, 0, copy)


if __name__ == "__main__":
    sent: Arrays = {"values": np.arange(float(sys.argv[1])), "reward": np.array(1.0)}
    if sys.argv[2:]:
        echo(protocol.encode({"type": "signals"}, sent), sys.argv[2])
    else:
        solve(sent)
