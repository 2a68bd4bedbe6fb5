"""What an algorithm is given, and what it must provide."""

from drlcouple.agent.algorithm import (
    Agent,
    AgentSettings,
    Policy,
    Problem,
    agent_names,
    find_agent,
    onnx_of,
)

__all__ = ["Agent", "AgentSettings", "Policy", "Problem", "agent_names", "find_agent", "onnx_of"]
