"""Couple a DOLFINx script to drlcouple. Under MPI, every rank makes the same calls."""

from drlcouple_fenics.controls import ConstantControl, NodalControl, ProfileControl
from drlcouple_fenics.link import Episode, Link, connect
from drlcouple_fenics.signals import Averaged, Force, Functional, NodalValues, Probes, Signal
from drlcouple_fenics.snapshots import Snapshots

__all__ = [
    "Averaged",
    "ConstantControl",
    "Episode",
    "Force",
    "Functional",
    "Link",
    "NodalControl",
    "NodalValues",
    "Probes",
    "ProfileControl",
    "Signal",
    "Snapshots",
    "connect",
]
