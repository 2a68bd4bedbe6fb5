"""Networks: an encoder that suits the observation, under a multilayer perceptron."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from drlcouple.agent import Part, Problem, Spec
from drlcouple.errors import Error
from drlcouple_agents.symmetry import Images, Mean, Rule

_CONVOLUTIONS = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}
_WIDEST_UNSTRIDED = 8
_MANY_VALUES = 16384


class Tanh(nn.Module):
    """On AMD's processors torch's own tanh takes nine times as long as its sigmoid."""

    def forward(self, values: Tensor) -> Tensor:
        if torch.compiler.is_exporting() or values.numel() < _MANY_VALUES:
            return values.tanh()
        return values.new_full((), -1).add((values + values).sigmoid_(), alpha=2)


def mlp(
    sizes: Sequence[int], activation: Callable[[], nn.Module], norm: bool = False
) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes[:-1]):
        layers.append(nn.Linear(inputs, outputs))
        if norm:
            layers.append(nn.LayerNorm(outputs))
        layers.append(activation())
    return nn.Sequential(*layers, nn.Linear(sizes[-2], sizes[-1]))


def _split(spec: Spec, observation: Tensor) -> Sequence[Tensor]:
    """Each part as (row, history, values)."""
    frames = observation.unflatten(1, (spec.history, -1))
    return torch.split(frames, [part.size for part in spec.parts], 2)


def _grid(part: Part) -> tuple[int, ...]:
    return part.shape[:-1] or part.shape


class Convolutional(nn.Module):
    """Convolutions over each field, halving long axes. Other signals pass straight through."""

    def __init__(self, spec: Spec, channels: Sequence[int]) -> None:
        super().__init__()
        self._spec = spec
        if not any(part.field for part in spec.parts):
            raise Error("agent.network = 'conv' needs a field: name its signal in task.fields")
        self.stacks = nn.ModuleList(
            self._stack(part, channels) if part.field else nn.Identity() for part in spec.parts
        )

    def _stack(self, part: Part, channels: Sequence[int]) -> nn.Module:
        grid, layers = list(_grid(part)), nn.Sequential()
        if len(grid) not in _CONVOLUTIONS:
            raise Error(
                f"the field {part.name!r}, {part.shape}, needs 1 to 3 axes before its channels"
            )
        for inputs, outputs in itertools.pairwise([part.channels * self._spec.history, *channels]):
            stride: Any = tuple(2 if n > _WIDEST_UNSTRIDED else 1 for n in grid)
            layers.extend([_CONVOLUTIONS[len(grid)](inputs, outputs, 3, stride, 1), nn.ReLU()])
            grid = [-(-n // step) for n, step in zip(grid, stride, strict=True)]
        return layers

    def forward(self, observation: Tensor) -> Tensor:
        features = []
        pieces = _split(self._spec, observation)
        for part, stack, piece in zip(self._spec.parts, self.stacks, pieces, strict=True):
            if part.field:  # frames and channels alike become the convolution's channels
                piece = piece.unflatten(2, (*_grid(part), -1)).movedim(-1, 2).flatten(1, 2)
            features.append(stack(piece).flatten(1))
        return torch.cat(features, 1)


class UserEncoder(nn.Module):
    """The user's module: built from {name: shape}, called with {name: tensor}, giving features."""

    def __init__(self, spec: Spec, kind: Callable[..., nn.Module]) -> None:
        super().__init__()
        self._spec = spec
        frames = (spec.history,) if spec.history > 1 else ()
        self._shapes = {part.name: (*frames, *part.shape) for part in spec.parts}
        self.module = kind(dict(self._shapes))

    def forward(self, observation: Tensor) -> Tensor:
        pairs = zip(self._shapes.items(), _split(self._spec, observation), strict=True)
        signals = {name: piece.reshape(piece.shape[0], *shape) for (name, shape), piece in pairs}
        features: Tensor = self.module(signals)
        return features.reshape(observation.shape[0], -1)


def encoder(problem: Problem, settings: Any) -> tuple[nn.Module, int]:
    """The encoder that `agent.network` names, and how many features it gives."""
    spec, module = problem.spec, nn.Module()
    if settings.network == "conv":
        module = Convolutional(spec, settings.channels)
    elif ".py:" in settings.network:
        module = UserEncoder(spec, problem.find(settings.network))
    else:
        return nn.Identity(), spec.observation_size
    with torch.no_grad():
        size = module.eval()(torch.zeros(2, spec.observation_size)).shape[1]
    return module.train(), size


class Network(nn.Module):
    """From observations, and `extra` further inputs, to `outputs` values.

    With `start`, the outputs begin close to those values whatever is observed. With `symmetry`,
    they follow the task's symmetries by that rule, and `extra` inputs have a row for each image.
    """

    def __init__(
        self,
        problem: Problem,
        settings: Any,
        outputs: int,
        *,
        extra: int = 0,
        start: Sequence[float] | None = None,
        activation: Callable[[], nn.Module] = nn.ReLU,
        norm: bool = False,
        symmetry: Rule | None = None,
    ) -> None:
        super().__init__()
        self.images = Images.of_observations(problem.spec)
        self.mean = Mean(symmetry, problem.spec) if symmetry and problem.spec.symmetries else None
        self.encoder, features = encoder(problem, settings)
        self.layers = mlp([features + extra, *settings.hidden, outputs], activation, norm)
        if start is not None:
            weight, bias = self.layers[-1].parameters()
            weight.detach().mul_(0.01)
            bias.detach().copy_(torch.tensor(start))

    def forward(self, observation: Tensor, *extra: Tensor) -> Tensor:
        mean = self.mean
        values: Tensor = self.encoder(self.images.forward(observation) if mean else observation)
        if extra:
            values = torch.cat([values, *extra], 1)
        for layer in self.layers:
            values = layer.forward(values)  # skips the hooks, which cost as much as a small layer
        return mean.forward(values) if mean else values


def gentle_start(spec: Spec, noise: float) -> list[float]:
    """The neutral action, moved far enough off a bound that exploration can go both ways."""
    reach = 1 - min(max(1.25 * noise, 0.02), 0.5)
    return [min(max(value, -reach), reach) for value in spec.neutral]
