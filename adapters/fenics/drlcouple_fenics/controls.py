"""Controls: what the server's numbers set in the script."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from dolfinx import fem
from numpy.typing import ArrayLike, NDArray

from drlcouple import Box, Choice
from drlcouple_fenics.nodes import Nodes

Profile: TypeAlias = fem.Function | Callable[[NDArray[np.float64]], ArrayLike]


class Control(Protocol):
    """Its values have the shape of `bounds`, and are the same on every rank."""

    @property
    def bounds(self) -> Box | Choice: ...

    def read(self) -> NDArray[Any]: ...

    def write(self, value: NDArray[Any]) -> None: ...


class ConstantControl:
    """Sets a `Constant`, which may be a boundary value or any coefficient of a form."""

    def __init__(self, constant: fem.Constant, bounds: Box | Choice) -> None:
        if np.prod(bounds.shape) != constant.value.size:
            raise ValueError(f"{bounds} does not fit a Constant of shape {constant.value.shape}")
        self._constant, self.bounds = constant, bounds

    def read(self) -> NDArray[Any]:
        return np.array(self._constant.value).reshape(self.bounds.shape)

    def write(self, value: NDArray[Any]) -> None:
        self._constant.value = value.reshape(self._constant.value.shape)


class ProfileControl:
    """Sets `function` to its present values plus the sum of control[i] * profiles[i].

    A profile is anything that `function` can interpolate. It suits jets in a `dirichletbc`.
    """

    def __init__(
        self, function: fem.Function, profiles: Profile | Sequence[Profile], bounds: Box
    ) -> None:
        profiles = profiles if isinstance(profiles, Sequence) else [profiles]
        if np.prod(bounds.shape) != len(profiles):
            raise ValueError(
                f"{bounds} does not have one value for each of {len(profiles)} profiles"
            )
        self._function, self.bounds = function, bounds
        self._base = function.x.array.copy()
        self._amplitudes: NDArray[Any] = np.zeros(bounds.shape)
        self._profiles = np.empty((len(profiles), len(self._base)), function.dtype)
        for row, profile in zip(self._profiles, profiles, strict=True):
            sampled = fem.Function(function.function_space, dtype=function.dtype)
            sampled.interpolate(profile)
            sampled.x.scatter_forward()
            row[:] = sampled.x.array

    def read(self) -> NDArray[Any]:
        return self._amplitudes

    def write(self, value: NDArray[Any]) -> None:
        self._amplitudes = value
        self._function.x.array[:] = self._base + value.ravel() @ self._profiles


class NodalControl:
    """Sets `function` at each of its nodes `dofs` (None for all), in the order of `points`."""

    def __init__(
        self, function: fem.Function, dofs: ArrayLike | None, low: ArrayLike, high: ArrayLike
    ) -> None:
        self._nodes = Nodes(function, dofs)
        self.points = self._nodes.points
        self.bounds = Box(low, high, self._nodes.shape)

    def read(self) -> NDArray[Any]:
        return self._nodes.gather()

    def write(self, value: NDArray[Any]) -> None:
        self._nodes.scatter(value)
