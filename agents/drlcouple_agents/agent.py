"""What every algorithm shares: its device, its seed, its optimiser and its weights."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from drlcouple.agent import AgentSettings, Problem
from drlcouple.agent.experience import Segment
from drlcouple.errors import Error, MisfitError
from drlcouple.system.arrays import Array, Arrays, under, within
from drlcouple.system.schema import Count, Positive
from drlcouple_agents.adam import Adam
from drlcouple_agents.policy import FrozenPolicy, Policy


class Settings(AgentSettings, frozen=True):
    network: str = "mlp"
    hidden: tuple[Count, ...] = (128, 128)
    channels: tuple[Count, ...] = (16, 16)
    learning_rate: Positive = 1e-3
    threads: Count = 1


def _is_number(value: object) -> bool:
    return type(value) in (int, float) or isinstance(value, np.integer | np.floating)


class Agent(nn.Module):
    """A subclass sets `policy` and implements `learn`.

    Checkpoints hold its networks, the optimisers that it made with `optimizer`, and every number
    that is an attribute of it or of its policy.
    """

    Settings: ClassVar[type[AgentSettings]] = Settings
    networks: ClassVar[tuple[str, ...]] = ("mlp", "conv")
    choices_only: ClassVar[bool] = False
    policy: Policy

    def __init__(self, problem: Problem, settings: Any) -> None:
        super().__init__()
        self.spec, self.scaling, self.settings = problem.spec, problem.scaling, settings
        self.device = torch.device(settings.device)
        self._optimizers: list[Adam] = []
        self.rng = np.random.default_rng(settings.seed)
        torch.manual_seed(int(self.rng.integers(2**63)))
        torch.set_num_threads(settings.threads)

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

    def learn(self, segments: Sequence[Segment], version: int, progress: float) -> dict[str, float]:
        raise NotImplementedError

    def optimizer(self, parameters: Iterable[Any], **options: Any) -> Adam:
        """Moves the agent to its device, since fused Adam needs the parameters in place."""
        self.to(self.device)
        self._optimizers.append(Adam(parameters, **{"lr": self.settings.learning_rate} | options))
        return self._optimizers[-1]

    def tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)

    def freeze(self) -> FrozenPolicy:
        return FrozenPolicy(copy.deepcopy(self.policy).to(self.device), self.device)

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
        state["random/cpu"] = torch.get_rng_state().numpy()
        if self.device.type == "cuda":
            state["random/cuda"] = torch.cuda.get_rng_state(self.device).numpy()
        for index, optimizer in enumerate(self._optimizers):
            state |= under(f"optimizer{index}", optimizer.state())
        return state

    def load_state(self, state: Arrays) -> None:
        numbers, self.rng.bit_generator.state = json.loads(state["numbers"].tobytes())
        for owner, values in zip((self, self.policy), numbers, strict=True):
            vars(owner).update(values)
        torch.set_rng_state(torch.tensor(state["random/cpu"]))
        if self.device.type == "cuda" and "random/cuda" in state:
            torch.cuda.set_rng_state(torch.tensor(state["random/cuda"]), self.device)
        for index, optimizer in enumerate(self._optimizers):
            optimizer.load_state(within(f"optimizer{index}", state))
