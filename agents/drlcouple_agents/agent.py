"""What every algorithm shares: its device, its seed, its optimiser and its weights."""

from __future__ import annotations

import copy
import functools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn

from drlcouple.agent import AgentSettings, Problem, Segment
from drlcouple.errors import Error, MisfitError
from drlcouple.system.arrays import Array, Arrays, under, within
from drlcouple.system.schema import Count, Positive
from drlcouple_agents.isolation import Isolation
from drlcouple_agents.optimizers import Factory, Optimizer, load_optimizer_state, optimizer_state
from drlcouple_agents.policy import FrozenPolicy, Policy

Method = TypeVar("Method", bound=Callable[..., Any])
_ADAM = functools.partial(torch.optim.Adam, fused=True)


class Settings(AgentSettings, frozen=True):
    network: str = "mlp"
    hidden: tuple[Count, ...] = (128, 128)
    channels: tuple[Count, ...] = (16, 16)
    learning_rate: Positive = 1e-3
    threads: Count = 1

    free_on_resume = AgentSettings.free_on_resume | {"learning_rate", "threads"}
    shaping = AgentSettings.shaping | {"network", "hidden", "channels"}
    incidental = AgentSettings.incidental | {"threads"}


def _is_number(value: object) -> bool:
    return type(value) in (int, float) or isinstance(value, np.integer | np.floating)


def _isolated(method: Method) -> Method:
    @functools.wraps(method)
    def call(agent: Agent, *arguments: Any, **options: Any) -> Any:
        with agent.isolation.active():
            return method(agent, *arguments, **options)

    return cast(Method, call)


class Agent(nn.Module):
    """A subclass sets `policy` and implements `learn`.

    Checkpoints hold its networks, its optimisers, and every number that is an attribute of it or of
    its policy. While it is built and while it learns, torch's random state is its own.
    """

    Settings: ClassVar[type[AgentSettings]] = Settings
    networks: ClassVar[tuple[str, ...]] = ("mlp", "conv")
    choices_only: ClassVar[bool] = False
    policy: Policy
    isolation: Isolation

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in vars(cls).keys() & {"__init__", "learn", "freeze"}:
            setattr(cls, name, _isolated(getattr(cls, name)))

    def __new__(cls, problem: Problem, settings: Any) -> Any:
        agent = super().__new__(cls)
        agent.isolation = Isolation(settings.device, settings.threads)
        return agent

    @_isolated
    def __init__(self, problem: Problem, settings: Any) -> None:
        super().__init__()
        self.spec, self.scaling, self.settings = problem.spec, problem.scaling, settings
        self.device = torch.device(settings.device)
        self._optimizers: list[Optimizer] = []
        self.rng = np.random.default_rng(settings.seed)
        self.isolation.seed(int(self.rng.integers(2**63)))

    @classmethod
    def check(cls, settings: Any) -> None:
        if settings.network not in cls.networks and ".py:" not in settings.network:
            raise Error(
                f"agent.network = {settings.network!r}: {settings.algo} takes "
                f"{', '.join(cls.networks)}, or a module of your own such as 'network.py:Net'"
            )
        if settings.autoencoder and settings.network == "conv":
            raise Error("agent.autoencoder leaves no field for agent.network = 'conv': choose one")
        try:
            torch.zeros(1, device=settings.device).item()
        except (AssertionError, ImportError, RuntimeError) as error:
            reason = str(error).splitlines()[0]
            raise Error(f"agent.device = {settings.device!r} cannot be used: {reason}") from None
        _ADAM([torch.zeros(1)])  # imports torch's compiler now, and not while solvers wait

    def learn(self, segments: Sequence[Segment], version: int, progress: float) -> dict[str, float]:
        raise NotImplementedError

    def optimizer(
        self, parameters: Iterable[Any], kind: Factory = _ADAM, **options: Any
    ) -> Optimizer:
        """`kind` is a class of `torch.optim`, and `options` are its own."""
        self.to(self.device)
        options.setdefault("lr", self.settings.learning_rate)
        self._optimizers.append(Optimizer(parameters, functools.partial(kind, **options)))
        return self._optimizers[-1]

    def _torch_optimizers(self) -> list[torch.optim.Optimizer]:
        attributes = [v for v in vars(self).values() if isinstance(v, torch.optim.Optimizer)]
        return [optimizer.built for optimizer in self._optimizers] + attributes

    def tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)

    @_isolated
    def freeze(self) -> FrozenPolicy:
        policy = copy.deepcopy(self.policy).to(self.device)
        return FrozenPolicy(policy, self.device, self.settings.threads)

    def weights(self) -> Arrays:
        return {name: t.cpu().numpy().copy() for name, t in self.state_dict().items()}

    def load_weights(self, weights: Arrays) -> None:
        own = {name: tuple(tensor.shape) for name, tensor in self.state_dict().items()}
        given = {name: array.shape for name, array in weights.items()}
        for name in sorted(own.keys() | given.keys()):
            if own.get(name) != given.get(name):
                raise MisfitError(
                    f"the saved networks are not this agent's: {name} has shape {given.get(name)} "
                    f"there and {own.get(name)} here. Use the same algorithm, agent.network, "
                    "agent.hidden and agent.autoencoder."
                )
        self.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})

    def state(self) -> Arrays:
        numbers = [
            {name: value for name, value in vars(owner).items() if _is_number(value)}
            for owner in (self, self.policy)
        ]
        text = json.dumps([numbers, self.rng.bit_generator.state], default=np.generic.item)
        state = {"numbers": np.frombuffer(text.encode(), np.uint8)}
        state |= under("random", {kind: t.numpy() for kind, t in self.isolation.random.items()})
        for index, optimizer in enumerate(self._torch_optimizers()):
            state |= under(f"optimizer{index}", optimizer_state(optimizer))
        return state

    def load_state(self, state: Arrays) -> None:
        numbers, self.rng.bit_generator.state = json.loads(state["numbers"].tobytes())
        for owner, values in zip((self, self.policy), numbers, strict=True):
            vars(owner).update(values)
        for kind, array in within("random", state).items():
            self.isolation.random[kind] = torch.tensor(array)
        for index, optimizer in enumerate(self._torch_optimizers()):
            load_optimizer_state(optimizer, within(f"optimizer{index}", state))
