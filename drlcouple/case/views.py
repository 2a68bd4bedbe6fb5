"""Stand-ins for modules, which keep a user's code and the rest of the process apart."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

_lock = threading.Lock()
_listed: dict[str, list[weakref.ref[ModuleType]]] = {}


def view(target: Callable[[], ModuleType], own: dict[str, Any]) -> ModuleType:
    """A module that reads and writes the attributes of `target()`, except for those in `own`."""

    class View(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            return own[name] if name in own else getattr(target(), name)

        def __setattr__(self, name: str, value: Any) -> None:
            if name in own:
                own[name] = value
            else:
                setattr(target(), name, value)

        def __delattr__(self, name: str) -> None:
            delattr(target(), name)

    return View(target().__name__)


def list_weakly(module: ModuleType) -> None:
    """Let `sys.modules` find the module by its name, without keeping it alive.

    Dataclasses, `inspect` and numba look there. Of several with one name, they get the newest.
    """
    name = module.__name__
    blank = ModuleType(name)
    with _lock:
        references = _listed.setdefault(name, [])
        references.append(weakref.ref(module))

        def newest() -> ModuleType:
            return next(filter(None, (reference() for reference in references[::-1])), blank)

        sys.modules[name] = view(newest, {})


def unlist_dead() -> None:
    """Not left to a finalizer, which could run while something iterates over `sys.modules`."""
    with _lock:
        for name, references in list(_listed.items()):
            references[:] = [reference for reference in references if reference()]
            if not references:
                del _listed[name]
                sys.modules.pop(name, None)
