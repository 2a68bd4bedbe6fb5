"""The states from which episodes start."""

from typing import Any

from dolfinx import fem
from numpy.typing import NDArray


class Snapshots:
    """Copies, in memory, of everything that a time step reads from the steps before it.

    `state` lists those `Function`s and `Constant`s: old time levels too, and the time itself if
    the forms use it. With none left out, an episode replays exactly.
    """

    def __init__(self, *state: fem.Function | fem.Constant) -> None:
        for item in state:
            if not isinstance(item, fem.Function | fem.Constant):
                raise TypeError(f"a snapshot holds Functions and Constants; got {type(item)}")
        functions = [item for item in state if isinstance(item, fem.Function)]
        if not functions:
            raise ValueError("a snapshot needs at least one Function")
        self.comm = functions[0].function_space.mesh.comm
        self._arrays: list[NDArray[Any]] = [
            item.x.array if isinstance(item, fem.Function) else item.value for item in state
        ]
        self._copies: list[list[NDArray[Any]]] = []

    def __len__(self) -> int:
        return len(self._copies)

    def take(self) -> None:
        """Add the present state to those from which episodes start."""
        self._copies.append([array.copy() for array in self._arrays])

    def restore(self, index: int) -> None:
        """Go back to one of the states, counted from 0 in the order in which they were taken."""
        for array, copy in zip(self._arrays, self._copies[index], strict=True):
            array[...] = copy
