"""Conv3D policies that see one element's momentum, and are shared by all elements."""

import itertools
from collections.abc import Mapping

import numpy as np
import torch
from elements import Field, derivative, to_modes
from torch import Tensor, nn

Shapes = Mapping[str, tuple[int, ...]]

# By the nodes along an element's edge. The first convolution is padded and each other one trims a
# layer of nodes, which leaves 2³.
_CHANNELS = {6: (8, 8, 4), 8: (8, 8, 4, 4)}
_DEGREE = 2  # the highest polynomial degree of the large scales
_TYPICAL_GRADIENT = 4.5
_GAIN = 3.0  # brings the differences between elements to about 1


def _stack(kind: type[nn.Conv3d], inputs: int, nodes: int, activation: nn.Module) -> nn.Sequential:
    layers = nn.Sequential()
    for before, after in itertools.pairwise([inputs, *_CHANNELS[nodes]]):
        layers.extend([kind(before, after, 3, padding=0 if layers else 1), activation])
    return layers


class Published(nn.Module):
    """The network of Kurz et al. Its one output is Cs = sigmoid / 2, as an action in [−1, 1]."""

    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        [(nodes, *_)] = shapes.values()
        self.layers = _stack(nn.Conv3d, 3, nodes, nn.ReLU())
        self.layers.append(nn.Conv3d(_CHANNELS[nodes][-1], 1, 2))

    def forward(self, signals: Mapping[str, Tensor]) -> Tensor:
        [momentum] = signals.values()
        return 2 * torch.sigmoid(self.layers(momentum.movedim(-1, 1))) - 1


class IsotropicConv3d(nn.Conv3d):
    """A 3³ kernel with one weight each for the centre, the faces, the edges and the corners."""

    def __init__(self, inputs: int, outputs: int, size: int, padding: int) -> None:
        super().__init__(inputs, outputs, size, padding=padding)
        distance = (torch.tensor(list(np.ndindex(3, 3, 3))) - 1).abs().sum(1)
        members = nn.functional.one_hot(distance).T.float()
        self.register_buffer("orbits", members / members.sum(1, keepdim=True), persistent=False)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 4) * 0.75 / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, input: Tensor) -> Tensor:
        kernel = (self.weight @ self.get_buffer("orbits")).unflatten(2, (3, 3, 3))
        return nn.functional.conv3d(input, kernel, self.bias, padding=self.padding)


def _operators(nodes: int) -> Field:
    """Matrices on an element's nodes: ∂x, ∂y, ∂z of the large scales, then each degree's part."""

    def product(z: Field, y: Field, x: Field) -> Field:
        return np.kron(z, np.kron(y, x)).astype(np.float64)

    modes = to_modes(nodes)
    up_to = [np.linalg.inv(modes)[:, : n + 1] @ modes[: n + 1] for n in range(_DEGREE + 1)]
    large = up_to[-1]
    slope = derivative(nodes) @ large / _TYPICAL_GRADIENT
    gradient = [product(*np.roll([large, large, slope], -axis, 0)) for axis in range(3)]
    bands = np.diff([product(m, m, m) for m in up_to], axis=0)
    # The energy in degree n falls about as 1 / n, so all parts come out of much the same size.
    return np.concatenate([gradient, bands * np.sqrt(np.arange(1, _DEGREE + 1))[:, None, None]])


class Symmetric(nn.Module):
    """The same stack, blind to the cube's 48 rotations and reflections and to uniform motion.

    It starts from scalars that turn with the flow (the sizes of strain, of rotation and of the
    momentum in each polynomial degree) and convolves them with isotropic kernels.

    It sees only the large scales, on which Cs has little effect. The elements most worth damping
    are the smooth ones, so a policy that sees the small scales learns to damp less as the flow
    grows rougher, and runs away.
    """

    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        [(nodes, *_)] = shapes.values()
        operators = torch.tensor(_operators(nodes), dtype=torch.float32).flatten(0, 1)
        self.register_buffer("operators", operators.T.contiguous(), persistent=False)
        self.layers = _stack(IsotropicConv3d, 2 + _DEGREE, nodes, nn.ELU())[:-1]

    def forward(self, signals: Mapping[str, Tensor]) -> Tensor:
        [momentum] = signals.values()
        grid = momentum.shape[1:4]
        parts = momentum.flatten(1, 3).mT.contiguous() @ self.get_buffer("operators")
        parts = parts.unflatten(2, (-1, grid.numel()))  # (element, component, operator, node)
        gradient, bands = parts[:, :, :3], parts[:, :, 3:]
        tensors = [gradient + gradient.transpose(1, 2), gradient - gradient.transpose(1, 2)]
        squares = [tensor.square().sum((1, 2))[:, None] / 2 for tensor in tensors]
        scalars = torch.cat([*squares, bands.square().sum(1)], 1)
        features: Tensor = self.layers(_GAIN * (scalars + 0.01).log().unflatten(2, grid))
        return features.mean((2, 3, 4))
