"""Small design problems, as a real solver process."""

import sys

import numpy as np

import drlcouple
from drlcouple import Box, Choice

ODD = ["=1+1", 'a,"b"\n[/c]', "value", "u[0]"]


def cliff(episode):
    """The further the better, until it blows up."""
    episode.params.get("inflow")
    if controls := episode.exchange({}):
        x = controls["x"][0]
        episode.exchange({"reward": 100 + x}, diverged=x > 4)


def skipper(episode):
    """All values are negative, and some designs get none."""
    if (controls := episode.exchange({})) and controls["x"][0] < 4:
        episode.exchange({"reward": controls["x"][0] - 100})


def needle(episode):
    """Few designs can be solved."""
    if controls := episode.exchange({"Re": 40}):
        x = controls["x"]
        episode.exchange({"reward": x.sum() if np.abs(x).max() < float(sys.argv[2]) else np.nan})


def tuned(episode):
    """The best design depends on Re, which only the first exchange holds."""
    re, _ = episode.params["Re"], episode.params.get("note")
    if controls := episode.exchange({"Re": re}):
        episode.exchange({"reward": re - (controls["x"][0] - re / 10) ** 2})


def moves(episode):
    """Every other episode ends in a blow-up that first promises a fortune."""
    at, step, values = np.zeros(2), 0, [1e3, 1e5, np.nan] if episode.seed % 2 else []
    signals = {"at": at}
    while controls := episode.exchange(signals):
        at, step = at + controls["x"] / 10, step + 1
        signals = {"at": at, "reward": values[step - 3] if values and step > 2 else 10 + at[0]}


def odd(episode):
    if controls := episode.exchange({}):
        episode.exchange({"reward": controls["=1+1"] - abs(controls["u[0]"])})


def flock(episode):
    if controls := episode.exchange({"place": [0, 1]}):
        episode.exchange({"reward": controls["x"]})


def wide(episode):
    if episode.exchange({}):
        episode.exchange({"field": np.zeros(257), "reward": 0})


CONTROLS = dict(zip(ODD, [Choice(3), Choice(2, (2, 2)), Box(0, 1, (1,)), Box(-1, 1)], strict=True))

if __name__ == "__main__":
    play = globals()[sys.argv[1]]
    with drlcouple.connect(CONTROLS if play is odd else {"x": Box(-10, 10, (2,))}) as link:
        for episode in link:
            play(episode)
