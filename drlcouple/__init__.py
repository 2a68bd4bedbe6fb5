"""Couple a solver to a reinforcement-learning server, and train controllers on it.

Importing this package loads only numpy, pyzmq and msgpack, so that it runs inside a solver's own
environment. `train`, `evaluate` and the other functions of `api` load the rest when called.
"""

# Importing a submodule binds its name here, so none may be named like one of these functions.
from drlcouple.api import best_design, evaluate, export, load_policy, report, train
from drlcouple.errors import Error, LinkError
from drlcouple.system.cache import cached
from drlcouple.wire.client import Episode, Link, connect
from drlcouple.wire.controls import Box, Choice

__all__ = [
    "Box",
    "Choice",
    "Episode",
    "Error",
    "Link",
    "LinkError",
    "best_design",
    "cached",
    "connect",
    "evaluate",
    "export",
    "load_policy",
    "report",
    "train",
]
