"""What an algorithm is given, and what it must provide."""

from drlcouple.agent.algorithm import (
    Agent,
    AgentSettings,
    Policy,
    Problem,
    agent_names,
    build_agent,
    find_agent,
    onnx_of,
)
from drlcouple.agent.experience import Segment
from drlcouple.agent.scaling import Scaling
from drlcouple.agent.spec import Part, Shuffle, Spec, Symmetry
from drlcouple.system.arrays import Array, Arrays

__all__ = [
    "Agent",
    "AgentSettings",
    "Array",
    "Arrays",
    "Part",
    "Policy",
    "Problem",
    "Scaling",
    "Segment",
    "Shuffle",
    "Spec",
    "Symmetry",
    "agent_names",
    "build_agent",
    "find_agent",
    "onnx_of",
]
