"""An episode's parameters, which know which of them have been read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any


class Params(dict[str, Any]):
    """A dict that adds to `read` each name that is asked for, or whose value is handed out.

    Printing it, comparing it and listing its keys read nothing.
    """

    def __init__(self, values: Mapping[str, Any], read: set[str]) -> None:
        super().__init__(values)
        self._read = read

    def __iter__(self) -> Iterator[str]:
        # Without this, `**params` and copies would bypass `__getitem__`.
        return super().__iter__()

    def __getitem__(self, name: str) -> Any:
        self._read.add(name)
        return super().__getitem__(name)

    def __contains__(self, name: Any) -> bool:
        self._read.add(name)
        return super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        return super().get(name, default)

    def setdefault(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        return super().setdefault(name, default)

    def pop(self, name: str, *default: Any) -> Any:
        self._read.add(name)
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, Any]:
        name, value = super().popitem()
        self._read.add(name)
        return name, value

    def items(self) -> Any:
        self._read.update(self)
        return super().items()

    def values(self) -> Any:
        self._read.update(self)
        return super().values()

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
