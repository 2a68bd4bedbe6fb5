"""An autoencoder for wide fields that learns from few frames.

Its two wide layers are linear, and are fitted exactly: they hold the leading modes of the frames
seen so far. Between them, two small networks learn by gradient descent to carry further modes
through the code as well. So it starts as good as PCA, which descent on millions of weights would
need thousands of updates to reach.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from drlcouple.agent import Problem, Segment
from drlcouple.system.arrays import Array, Arrays
from drlcouple_agents.agent import Agent, Settings
from drlcouple_agents.encoder import Encoder, correction
from drlcouple_agents.policy import FrozenPolicy

_REMEMBERED = 2048  # frames
_RENEWED = 1 / 8  # of the memory, between two fits
_MOST_AT_ONCE = 128  # frames; the cost of a fit grows with their square
_BATCH = 64
_JUDGED = 16  # frames of each rollout
_SPIKE = 5.0  # times the usual deviation
_FAINT = 0.01  # a share of the variance: weaker directions of the code are not raised to size 1


class Autoencoder(Agent):
    """Its policy's action is the encoded observation, and it learns by reconstruction alone.

    The memory is an even sample of all healthy frames, each held as the amplitudes of the modes.
    That is small enough to go with the weights, so that a transfer does not forget either.
    """

    policy: Encoder
    centre: Tensor  # the modes are those of (raw - centre) * gain
    gain: Tensor
    memory: Tensor
    filled: Tensor

    def __init__(self, problem: Problem, settings: Settings) -> None:
        super().__init__(problem, settings)
        self.policy = Encoder(problem.spec, settings.autoencoder)
        modes, values = self.policy.modes.shape
        self.decoder = correction(settings.autoencoder, modes)
        self.register_buffer("centre", torch.zeros(values, dtype=torch.float64))
        self.register_buffer("gain", torch.zeros(values, dtype=torch.float64))
        self.register_buffer("memory", torch.zeros(_REMEMBERED, modes))
        self.register_buffer("filled", torch.tensor(0))
        self._optimizer = self.optimizer(self.parameters())
        self._seen = 0
        self._size = 0.0  # by which `gain` is less than the scaling's was at the last fit
        self._waiting: dict[int, Array] = {}  # raw fields, by the place that they will take

    def follow_scaling(self) -> None:
        """Undo what the scaling has changed since the last fit, so that the code stays put."""
        mean, _, unit = self._scaling_terms()
        self.policy.ratio = (unit * self.gain).float()
        self.policy.shift = ((mean - self.centre) * self.gain).float()

    def freeze(self) -> FrozenPolicy:
        self.follow_scaling()
        return super().freeze()

    def _scaling_terms(self) -> tuple[Tensor, Tensor, Tensor]:
        """For each value of the fields: its mean, its gain, and the inverse of that or zero."""
        ones = np.ones(self.spec.observation_size)
        terms = np.array((self.scaling.standardisation or (0 * ones, ones))[:2])
        mean, gain = self.policy.split(torch.from_numpy(terms))[0][:: self.spec.history]
        return mean, gain, torch.where(gain > 0, 1 / gain, 0)

    def _fields(self, observation: Array) -> Tensor:
        """The scaled fields of one raw observation's newest frame: a row for each mirror image."""
        fields, _ = self.policy.split(self.tensor(self.scaling.observations(observation[None])))
        return self.policy.images.forward(fields[-1:])

    def learn(self, segments: Sequence[Segment], version: int, progress: float) -> dict[str, float]:
        width = self.spec.observation_size
        rows = [row for s in segments for row in s.healthy_observations.reshape(-1, width)]
        error = self.error(rows[:: len(rows) // _JUDGED + 1])  # before it has learned from them
        self._forget_spike()
        self._admit(rows)
        if len(self._waiting) > min(_RENEWED * int(self.filled), _MOST_AT_ONCE - 1):
            waiting, self._waiting = list(self._waiting.items()), {}
            for batch in np.array_split(range(len(waiting)), -(-len(waiting) // _MOST_AT_ONCE)):
                self._fit_modes(dict(waiting[index] for index in batch))
            self._fit_corrections(len(waiting))
            self._fit_whitening()
        return {} if error is None else {"reconstruction_error": error}

    @torch.no_grad()
    def error(self, rows: Sequence[Array]) -> float | None:
        """Of rebuilding raw observations' fields, as a share of their variance if they have one."""
        if not rows:
            return None
        self.follow_scaling()
        fields = self.policy.centred(torch.cat([self._fields(row)[:1] for row in rows]))
        rebuilt = self._rebuild(fields @ self.policy.modes.T) @ self.policy.modes
        error, variance = (fields - rebuilt).square().sum().item(), fields.square().sum().item()
        return error / variance if variance else None

    def _rebuild(self, amplitudes: Tensor) -> Tensor:
        code = self.policy.compress(amplitudes)
        linear = nn.functional.pad(code, (0, amplitudes.shape[1] - code.shape[1]))
        return torch.addcmul(linear, self.policy.reach, self.decoder(code))

    def _forget_spike(self) -> None:
        """Start again if a field has proved far smaller than the first episode made it seem."""
        _, gain, _ = self._scaling_terms()
        before = self.gain * self._size
        if ((before > 0) & (gain > _SPIKE * before)).any():
            self._seen, self._waiting = 0, {}
            for tensor in self.filled, self.gain, self.memory:
                tensor.zero_()

    def _admit(self, rows: Sequence[Array]) -> None:
        """Reservoir sampling, of each mirror image of each frame."""
        count, (mean, _, unit) = self.policy.images.count, self._scaling_terms()
        self._seen = max(self._seen, int(self.filled))  # after a transfer
        serials = self._seen + np.arange(len(rows) * count)
        self._seen += len(serials)
        places = np.where(serials < _REMEMBERED, serials, self.rng.integers(serials + 1))
        for index in np.flatnonzero(places < _REMEMBERED).tolist():
            fields = self._fields(rows[index // count])[index % count]
            self._waiting[int(places[index])] = (mean + unit * fields).numpy()

    def _fit_modes(self, frames: dict[int, Array]) -> None:
        """The principal components of the memory with these frames in it (an incremental SVD)."""
        policy, (_, gain, _) = self.policy, self._scaling_terms()
        new, count = torch.from_numpy(np.array(list(frames.values()))), len(policy.modes)
        if not self.filled:
            self.centre = new[0].clone()
        self.filled.clamp_(min=max(frames) + 1)
        # Each remembered frame is a mix of the old modes and the new frames, at the new gain.
        old = policy.modes * torch.where(self.gain > 0, gain / self.gain, 0).float()
        basis, triangle = torch.linalg.qr(torch.cat([old, ((new - self.centre) * gain).float()]).T)
        triangle = triangle.double()
        points = self.memory[: self.filled].double() @ triangle[:, :count].T
        points[list(frames)] = triangle[:, count:].T
        points -= (middle := points.mean(0))
        self.centre += torch.where(gain > 0, basis @ middle.float() / gain, 0)
        directions = torch.linalg.eigh(points.T @ points)[1].flip(1)
        amplitudes, before = points @ directions, points @ triangle[:, :count]
        # Modes change sign and order at whim. Those in the code, and those beyond it, are each
        # turned to give the amplitudes nearest to the old ones (Procrustes).
        turned = []
        for block in slice(policy.size), slice(policy.size, count):
            left, _, right = torch.linalg.svd(amplitudes[:, block].T @ before[:, block])
            turned.append(directions[:, block] @ left @ right)
        amplitudes = points @ (directions := torch.cat(turned, 1))
        size = amplitudes.square().mean().sqrt().item() or 1.0
        policy.modes = directions.T.float() @ basis.T
        self.memory[: self.filled], self.gain = amplitudes / size, gain / size
        self._size = size

    def _fit_corrections(self, steps: int) -> None:
        memory, policy = self.memory[: self.filled], self.policy
        beyond = memory[:, policy.size :].square().mean().sqrt()
        policy.reach = torch.where(beyond > 1e-3, beyond, 0)  # less is not worth the steps
        for _ in range(steps if policy.reach else 0):
            batch = memory[self.rng.integers(len(memory), size=_BATCH)]
            self._optimizer.descend(((self._rebuild(batch) - batch) / beyond).square().mean())

    @torch.no_grad()
    def _fit_whitening(self) -> None:
        """The symmetric whitening matrix, which of all turns the code least."""
        code = self.policy.compress(self.memory[: self.filled]).double()
        code -= (mean := code.mean(0))
        variances, axes = torch.linalg.eigh(code.T @ code / len(code))
        floor = _FAINT * variances.sum().item() or math.inf
        self.policy.middle = mean.float()
        self.policy.whitening = (axes * (variances + floor).rsqrt() @ axes.T).float()

    def state(self) -> Arrays:
        waiting = {"places": list(self._waiting), "waiting": list(self._waiting.values())}
        return super().state() | {name: np.array(values) for name, values in waiting.items()}

    def load_state(self, state: Arrays) -> None:
        super().load_state(state)
        self._waiting = dict(zip(state["places"].tolist(), state["waiting"], strict=True))
