"""What the server asks of an algorithm, and how it finds one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import EntryPoints, entry_points
from pkgutil import resolve_name
from typing import Annotated, Any, ClassVar, Literal, Protocol

from msgspec import Meta, Struct
from msgspec.structs import replace

from drlcouple.agent.experience import Segment
from drlcouple.agent.scaling import Scaling
from drlcouple.agent.spec import Spec
from drlcouple.errors import Error
from drlcouple.system.arrays import Array, Arrays
from drlcouple.system.schema import Count, CountOrAuto, Fraction, suggest


class AgentSettings(Struct, frozen=True):
    """The keys of [agent] that the server reads. Each algorithm adds its own."""

    algo: str = "ppo"
    mode: Literal["sync", "async"] = "sync"
    steps: Count = 50_000
    seed: Annotated[int, Meta(ge=0)] = 0
    gamma: Fraction = 0.98
    rollout_steps: CountOrAuto = 0
    max_lag: Count = 2
    noise_correlation: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    scaling: bool = True
    autoencoder: Annotated[int, Meta(ge=0, le=1024)] = 0
    validate_every: Annotated[int, Meta(ge=0)] | None = None
    validate_episodes: Count | None = None
    device: str = "cpu"

    # A change of any other key would change the meaning of what a checkpoint holds.
    free_on_resume: ClassVar[frozenset[str]] = frozenset(
        {"steps", "mode", "max_lag", "device", "rollout_steps", "validate_every"}
    )
    # Named if they differ when another run's weights do not fit.
    shaping: ClassVar[frozenset[str]] = frozenset({"algo", "autoencoder"})
    # Runs that differ only in these are repeats of one experiment.
    incidental: ClassVar[frozenset[str]] = frozenset({"seed", "steps", "device"})
    # Where an episode is one step, that step is a whole solve and a run has a few hundred.
    one_step_defaults: ClassVar[dict[str, Any]] = {
        "steps": 300,
        "gamma": 0.0,  # so that a blow-up costs one bad reward, and not a hundred
        "validate_every": 100,
        "validate_episodes": 2,
    }

    def for_one_step(self, count: int) -> AgentSettings:
        """Comes before `for_solvers` where an episode is one step."""
        return replace(self, rollout_steps=self.rollout_steps or max(10, count))

    def for_solvers(self, count: int) -> AgentSettings:
        """These settings, with those that are 0 chosen for that many solvers."""
        # Advantages need several consecutive steps of each solver.
        return replace(self, rollout_steps=self.rollout_steps or max(400, 8 * count))


@dataclass(frozen=True)
class Problem:
    """What an agent is built for. The server keeps `scaling` up to date between updates.

    `spec` describes what `scaling.observations` gives. Behind an autoencoder, the raw observations
    in segments are wider than that.
    """

    spec: Spec
    scaling: Scaling
    find: Callable[[str], Any]  # loads the user's `file.py:name`


class Policy(Protocol):
    """Weights that never change, and so can act while the agent learns."""

    noise_size: int
    memory_size: int

    def act(self, observation: Array, noise: Array, memory: Array) -> tuple[Array, Array, Array]:
        """Rows of scaled observations to (actions, their log-likelihoods, the new memory).

        `noise` is standard normal and is the only source of chance. Zeros give the best action.
        """


def onnx_of(policy: Policy, observation_size: int) -> bytes:
    """A policy need not have `to_onnx`, and without it cannot be exported."""
    if not hasattr(policy, "to_onnx"):
        raise Error("its policy has no to_onnx method")
    model: bytes = policy.to_onnx(observation_size)
    return model


def restrained_share(policy: Policy) -> float:
    """Of training episodes, to be played with smaller controls. A policy need not ask for any."""
    return float(getattr(policy, "restrained", 0.0))


class Agent(Protocol):
    Settings: ClassVar[type[AgentSettings]]
    choices_only: ClassVar[bool]

    def __init__(self, problem: Problem, settings: Any) -> None: ...

    @classmethod
    def check(cls, settings: Any) -> None:
        """Raise an Error if these settings cannot work here."""

    def learn(self, segments: Sequence[Segment], version: int, progress: float) -> dict[str, float]:
        """Update from new experience. Returns figures to log.

        `version` counts the earlier calls, and `progress` goes from 0 to 1 over the run.
        """

    def freeze(self) -> Policy: ...

    def weights(self) -> Arrays: ...

    def load_weights(self, weights: Arrays) -> None: ...

    def state(self) -> Arrays:
        """All else that learning depends on: optimisers, replay, counters and random states."""

    def load_state(self, state: Arrays) -> None: ...


@functools.cache
def _registered() -> EntryPoints:
    return entry_points(group="drlcouple.agents")


def agent_names() -> list[str]:
    return sorted(_registered().names)


def find_agent(name: str) -> type[Agent]:
    if name not in agent_names():
        raise Error(f"unknown algorithm {name!r}; {suggest(name, agent_names())}")
    agent: type[Agent] = _registered()[name].load()
    return agent


def build_agent(problem: Problem, settings: AgentSettings) -> Agent:
    """The algorithm that the settings name, behind an autoencoder if they ask for one."""
    kind = find_agent(settings.algo)
    if not settings.autoencoder:
        return kind(problem, settings)
    # Found by name, as algorithms are, since it needs torch.
    agent: Agent = resolve_name("drlcouple_agents.encoded:Encoded")(kind, problem, settings)
    return agent
