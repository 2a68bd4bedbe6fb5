"""Couple a solver to a reinforcement-learning server, and train controllers on it.

Importing this package loads only numpy, pyzmq and msgpack, so that it runs inside a solver's own
environment. `train`, `evaluate`, `load_policy`, `report` and `export` load the rest when called.
"""

# Importing a submodule binds its name here, so none may be named like one of these functions.
from drlcouple.api import evaluate, export, load_policy, report, train
from drlcouple.client import Episode, Link, connect
from drlcouple.controls import Box, Choice
from drlcouple.errors import Error, LinkError

__all__ = [
    "Box",
    "Choice",
    "Episode",
    "Error",
    "Link",
    "LinkError",
    "connect",
    "evaluate",
    "export",
    "load_policy",
    "report",
    "train",
]
