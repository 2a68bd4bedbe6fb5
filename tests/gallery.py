"""The turbulence example's modules, kept apart from other examples' of the same names."""

import functools
import importlib
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

EXAMPLE = Path(__file__).parents[1] / "examples/hit-flexi"


@functools.cache
def modules():
    names = [file.stem for file in EXAMPLE.glob("*.py")]
    others = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    try:
        with mock.patch.multiple(sys, path=[str(EXAMPLE), *sys.path], dont_write_bytecode=True):
            return SimpleNamespace(**{name: importlib.import_module(name) for name in names})
    finally:
        for name in names:
            sys.modules.pop(name, None)
        sys.modules.update(others)
