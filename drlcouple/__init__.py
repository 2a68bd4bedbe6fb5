"""Couple a solver to a reinforcement-learning server.

Importing this package loads only numpy, pyzmq and msgpack, so that it runs inside a solver's own
environment.
"""

from drlcouple.client import Episode, Link, connect
from drlcouple.controls import Box, Choice
from drlcouple.errors import Error, LinkError

__all__ = ["Box", "Choice", "Episode", "Error", "Link", "LinkError", "connect"]
