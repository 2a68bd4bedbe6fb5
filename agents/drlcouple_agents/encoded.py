"""Any agent behind an autoencoder.

The agent is built for the code, and is handed raw segments as ever. It is its scaling that
encodes them, so whatever it has kept for replay is always seen through the present encoder.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, cast

import torch

from drlcouple.agent import Agent, AgentSettings, Policy, Problem, Scaling, Segment, onnx_of
from drlcouple.agent.algorithm import restrained_share
from drlcouple.errors import MisfitError
from drlcouple.system.arrays import Array, Arrays, under, within
from drlcouple_agents.agent import Settings
from drlcouple_agents.autoencoder import Autoencoder
from drlcouple_agents.encoder import Encoder, coded_spec
from drlcouple_agents.policy import FrozenPolicy

_NAME = "autoencoder"


class _EncodingScaling:
    """The run's scaling, except that its observations come out encoded."""

    standardisation = None

    def __init__(self, scaling: Scaling, encoder: Encoder) -> None:
        self._scaling, self._encoder = scaling, encoder

    def __getattr__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_scaling"), name)

    def observations(self, raw: Array) -> Array:
        scaled = self._scaling.observations(raw.reshape(-1, raw.shape[-1]))
        with torch.no_grad():
            coded: Array = self._encoder.encode(torch.from_numpy(scaled)).numpy()
        return coded.reshape(*raw.shape[:-1], coded.shape[1])


class EncodedPolicy:
    def __init__(self, encoder: FrozenPolicy, policy: Policy, coded_size: int) -> None:
        self._encoder, self._policy, self._coded_size = encoder, policy, coded_size
        self.noise_size, self.memory_size = policy.noise_size, policy.memory_size
        self.restrained = restrained_share(policy)

    def act(self, observation: Array, noise: Array, memory: Array) -> tuple[Array, Array, Array]:
        return self._policy.act(self._encoder.act(observation, noise, memory)[0], noise, memory)

    def to_onnx(self, observation_size: int) -> bytes:
        from drlcouple_agents.tracing import chain

        policy = onnx_of(self._policy, self._coded_size)
        encoder = self._encoder.to_onnx(observation_size)
        return chain(encoder, policy, observation_size, self.memory_size)


class Encoded:
    """Has the methods of the `Agent` protocol."""

    def __init__(self, kind: type[Agent], problem: Problem, settings: AgentSettings) -> None:
        own = Settings(
            seed=settings.seed,
            autoencoder=settings.autoencoder,
            threads=getattr(settings, "threads", 1),
        )
        self._autoencoder = Autoencoder(problem, own)
        self._spec = coded_spec(problem.spec, settings.autoencoder)
        scaling = cast(Scaling, _EncodingScaling(problem.scaling, self._autoencoder.policy))
        self._agent = kind(dataclasses.replace(problem, spec=self._spec, scaling=scaling), settings)

    def learn(self, segments: Sequence[Segment], version: int, progress: float) -> dict[str, float]:
        """The agent goes first, and so sees the very codes on which its policy acted."""
        with self._autoencoder.isolation.active():
            self._autoencoder.follow_scaling()
        figures = self._agent.learn(segments, version, progress)
        return figures | self._autoencoder.learn(segments, version, progress)

    def freeze(self) -> EncodedPolicy:
        size = self._spec.observation_size
        return EncodedPolicy(self._autoencoder.freeze(), self._agent.freeze(), size)

    def weights(self) -> Arrays:
        return self._agent.weights() | under(_NAME, self._autoencoder.weights())

    def load_weights(self, weights: Arrays) -> None:
        own, size = within(_NAME, weights), self._autoencoder.policy.size
        if (saved := len(own.get("policy.middle", ()))) != size:
            raise MisfitError(f"the saved networks have agent.autoencoder = {saved}, not {size}")
        self._autoencoder.load_weights(own)
        self._agent.load_weights(_the_agents(weights))

    def state(self) -> Arrays:
        return self._agent.state() | under(_NAME, self._autoencoder.state())

    def load_state(self, state: Arrays) -> None:
        self._autoencoder.load_state(within(_NAME, state))
        self._agent.load_state(_the_agents(state))


def _the_agents(arrays: Arrays) -> Arrays:
    return {name: array for name, array in arrays.items() if not name.startswith(f"{_NAME}/")}
