"""Learning algorithms in PyTorch, and the parts from which to build another."""

from drlcouple_agents.agent import Agent, Settings
from drlcouple_agents.networks import Network
from drlcouple_agents.policy import Policy

__all__ = ["Agent", "Network", "Policy", "Settings"]
