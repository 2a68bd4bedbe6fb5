"""The half of an autoencoder that acts: it puts a code in the place of an observation's fields."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn

from drlcouple.agent import Part, Shuffle, Spec, Symmetry
from drlcouple.errors import Error
from drlcouple.system.arrays import Array
from drlcouple_agents.networks import mlp
from drlcouple_agents.policy import Policy
from drlcouple_agents.symmetry import Images

_FURTHER_MODES = 32
_HIDDEN = 128
_CLIP = 10.0


def correction(inputs: int, outputs: int) -> nn.Module:
    """A small network that starts at zero."""
    network = mlp([inputs, _HIDDEN, outputs], nn.SiLU)
    for parameter in network[-1].parameters():
        nn.init.zeros_(parameter)
    return network


def coded_spec(spec: Spec, size: int) -> Spec:
    """A coded frame is a code for each mirror image of the fields, then the other signals.

    So a symmetry only reorders the codes, whatever the encoder has learned.
    """
    name = next(part.name for part in spec.parts if part.field)
    code = Part(name, (max(len(spec.symmetries), 1) * size,))
    return replace(
        spec,
        parts=(code, *(part for part in spec.parts if not part.field)),
        symmetries=_coded_symmetries(spec.symmetries, ~_in_field(spec), size),
    )


class Encoder(Policy):
    """From scaled observations of `spec` to those of `coded_spec`."""

    ratio: Tensor
    shift: Tensor
    modes: Tensor  # orthonormal rows
    reach: Tensor  # the amplitude of the modes that a linear code leaves out
    middle: Tensor
    whitening: Tensor

    def __init__(self, spec: Spec, size: int) -> None:
        super().__init__()
        self._parts, self._history, self.size = spec.parts, spec.history, size
        in_field = _in_field(spec)
        values = int(in_field.sum())
        if not values:
            names = ", ".join(f"{part.name!r} {part.shape}" for part in spec.parts)
            raise Error(
                f"agent.autoencoder needs a field: name its signal in task.fields. The task "
                f"observes {names}"
            )
        if size >= values:
            raise Error(f"agent.autoencoder = {size} must be less than the fields' {values} values")
        on_fields = [_restricted(symmetry.frame, in_field) for symmetry in spec.symmetries]
        self.images = Images([(index.tolist(), sign.tolist()) for index, sign in on_fields])
        modes = min(size + _FURTHER_MODES, values)
        self.correction = correction(modes, size)
        for name in ("ratio", "shift"):
            self.register_buffer(name, torch.zeros(values), persistent=False)
        self.register_buffer("modes", torch.zeros(modes, values))
        self.register_buffer("reach", torch.zeros(()))
        self.register_buffer("middle", torch.zeros(size))
        self.register_buffer("whitening", torch.zeros(size, size))

    def split(self, observation: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The fields side by side, and each other signal, with a row for each frame."""
        parts = self._parts
        sizes = [part.size for part in parts]
        pieces = list(zip(parts, observation.reshape(-1, sum(sizes)).split(sizes, 1), strict=True))
        fields = [piece for part, piece in pieces if part.field]
        others = [piece for part, piece in pieces if not part.field]
        return torch.cat(fields, 1) if fields[1:] else fields[0], others

    def centred(self, fields: Tensor) -> Tensor:
        return torch.addcmul(self.shift, fields, self.ratio)

    def compress(self, amplitudes: Tensor) -> Tensor:
        return torch.addcmul(amplitudes[:, : self.size], self.reach, self.correction(amplitudes))

    def encode(self, observation: Tensor) -> Tensor:
        fields, others = self.split(observation)
        code = self.compress(self.centred(self.images.forward(fields)) @ self.modes.T)
        code = ((code - self.middle) @ self.whitening).clamp(-_CLIP, _CLIP)
        frames = torch.cat([code.reshape(-1, self.images.count * self.size), *others], 1)
        return frames.reshape(-1, self._history * frames.shape[1])

    def forward(
        self, observation: Tensor, noise: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        return self.encode(observation), observation.new_zeros(observation.shape[0]), memory


def _in_field(spec: Spec) -> Array:
    return np.repeat([part.field for part in spec.parts], [part.size for part in spec.parts])


def _restricted(shuffle: Shuffle, kept: Array) -> tuple[Array, Array]:
    """The index and sign of a shuffle, among the values that are kept."""
    index = np.array(shuffle.index)[kept]
    if not kept[index].all():
        raise Error(
            "task.symmetries exchanges values of a field with those of a signal that is none, so "
            "agent.autoencoder cannot follow it: name both in task.fields"
        )
    return (kept.cumsum() - 1)[index], np.array(shuffle.sign)[kept]


def _coded_symmetries(group: Sequence[Symmetry], others: Array, size: int) -> tuple[Symmetry, ...]:
    """Image g of the frame's image h is the frame's image gh, so code g becomes code gh."""
    arrays = [(np.array(member.frame.index), np.array(member.frame.sign)) for member in group]
    number = {(sign * (1 + index)).tobytes(): n for n, (index, sign) in enumerate(arrays)}
    coded = []
    for member, (inner, inner_sign) in zip(group, arrays, strict=True):
        sources = [number[(s * (inner_sign * (1 + inner))[i]).tobytes()] for i, s in arrays]
        codes = [source * size + value for source in sources for value in range(size)]
        index, sign = _restricted(member.frame, others)
        frame = Shuffle(
            (*codes, *(len(codes) + index).tolist()),
            (*[1] * len(codes), *sign.tolist()),
            (0.0,) * (len(codes) + len(index)),  # the scaling has taken the offsets out
        )
        coded.append(Symmetry(frame, member.action))
    return tuple(coded)
