"""The examples: their modules, and what their judges print."""

import functools
import importlib
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

from drlcouple.system.shipped import copy_example, shipped
from drlcouple.training.train import train

EXAMPLES = shipped("examples")


@functools.cache
def modules(example, *wanted):
    """Those that are wanted, or all, kept apart from other examples' of the same names."""
    folder = EXAMPLES / example
    names = [file.stem for file in folder.glob("*.py")]
    others = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    try:
        with mock.patch.multiple(sys, path=[str(folder), *sys.path], dont_write_bytecode=True):
            return SimpleNamespace(**{n: importlib.import_module(n) for n in wanted or names})
    finally:
        for name in names:
            sys.modules.pop(name, None)
        sys.modules.update(others)


def verdict(folder, *arguments):
    command = [sys.executable, "-B", folder / "judge.py", *arguments]
    return subprocess.check_output(command, text=True)


def judged_copy(example, scratch, overrides):
    """The run of a copy of the example, and the verdict on it."""
    copy_example(example, folder := scratch / "case")
    run = train(folder, scratch / "run", overrides=overrides)
    return run, verdict(folder, run.folder)
