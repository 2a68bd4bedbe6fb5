"""The solver of test_clients.py. solver.c and solver.f90 do the same, and send the same bytes.

The episode's parameter `play` says what to do. Unless it says otherwise, the solver first sends
`step`, and then echoes its controls.
"""

import itertools
import signal
import sys

import numpy as np

import drlcouple

CONTROLS = {
    "jet": drlcouple.Box(-1, np.arange(1, 7).reshape(2, 3)),
    "gain": drlcouple.Box(0, 0.5),
    "mode": drlcouple.Choice(3),
    "valves": drlcouple.Choice(300, shape=(2,)),
}


def arrays():
    field = np.arange(24.0).reshape(2, 3, 4)
    return {
        "field": field,
        "transposed": field[0].T,
        "slice": field[:, ::2, ::-2],
        "single": np.array([0.5, -1.5, 2.25], np.float32),
        "swapped": np.array([1, -2], ">f8"),
        "integers": np.array([-1, 0, 2**31 - 1], np.int32),
        "short": np.array([-300, 300], np.int16),
        "mask": np.array([True, False, True]),
        "empty": np.zeros((0, 3)),
        "count": 2**40,
        "drag": 3.25,
    }


def params(episode):
    return {
        "seed": episode.seed,
        "purpose": list((episode.purpose + episode.params["label"]).encode()),
        "numbers": [float(episode.params.get(name, 7)) for name in ("re", "shift", "on", "absent")],
        "list": np.array(episode.params["list"], float),
    }


def play(episode, what):
    if what == "unsigned":
        largest = {
            code: np.dtype(code).type(np.iinfo(code).max) for code in ("u1", "u2", "u4", "u8")
        }
        episode.exchange(largest | {"i1": np.int8(-128)})
        return
    if what == "starts":
        picks = [episode.pick_start(count) for count in range(1, 10)]
        episode.exchange({"picks": [*picks, episode.pick_start(5, held_out=3)]})
        return
    if what in ("arrays", "params", "large"):
        large = {"large": np.arange(2_000_000.0)} if what == "large" else None
        episode.exchange(large or (arrays() if what == "arrays" else params(episode)))
        return
    controls = episode.exchange({"step": 0})
    if what == "fail":
        raise RuntimeError("the pressure solver stalled")
    if what == "compute":
        sys.stdin.readline()
    ends = {what: True} if what in ("terminated", "truncated", "diverged") else {}
    for step in itertools.count(1):
        if not controls or what in ("leave", "quit"):
            break
        controls = episode.exchange({"step": step, **controls}, **ends)
    if not controls:
        assert episode.exchange({"step": -1}) is None


PARAMS = None
if "declaring" in sys.argv:
    PARAMS = ["play", "re"]
    CONTROLS["gain"] = drlcouple.Box(0, 0.5, neutral=0.25)
    CONTROLS["mode"] = drlcouple.Choice(3, neutral=1)
    CONTROLS["valves"] = drlcouple.Choice(300, shape=(2,), neutral=[7, 299])
if "interrupted" in sys.argv:
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
try:
    with drlcouple.connect(CONTROLS, interval=0.025, params=PARAMS) as link:
        for episode in link:
            if episode.params.get("play") == "restart":
                link.close(reason="the mesh moves")
                break
            play(episode, episode.params.get("play", "echo"))
            if episode.params.get("play") == "quit":
                break
except drlcouple.LinkError as error:
    sys.exit(str(error))
finally:
    signal.setitimer(signal.ITIMER_REAL, 0)
