"""Episodes an hour of the OpenFOAM cylinder on one core, with and without restarts.

All contestants play the same episode under the neutral control. Only drlcouple loads its adapter:
the others run the same case, with the jets' profile as a stock expression. The stand-in for
each episode pays for no exchange at all. The one for each control step plays a quarter of the
episode, which is scaled up. The solver alone is a run of the episode less a run of its lead-in.
"""

from __future__ import annotations

import dataclasses
import itertools
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.baseline import Baseline
from benchmarks.figures import ratio, spread, table
from benchmarks.runs import example
from drlcouple.case.reading import load_case
from drlcouple.case.settings import Case
from drlcouple.case.usercode import UserCode
from drlcouple.launch.launcher import Launcher
from drlcouple.launch.preparation import Recipe, prepare
from drlcouple.server.startup import collecting
from drlcouple.system.folders import fresh_copy
from drlcouple.task.task import Task

_CONTROLS, _SAMPLED_CONTROLS, _PROBES = 80, 20, 151
# As the case has them; the lead-in is the time steps that the adapter runs before an episode.
_START, _INTERVAL, _STEPS_PER_CONTROL, _LEAD_IN = 4.0, 0.025, 3, 2
_ALONE, _COUPLED = "The solver alone, start-up aside", "drlcouple"
_APART = "drlcouple, with the server on a second core"
_SIGNALS_TO_FILES = """
functions
{
    forces { writeControl timeStep; writeInterval 1; }
    probes
    {
        type probes; libs (sampling); fields (p); interpolationScheme cellPoint;
        writeControl timeStep; writeInterval $stepsPerControl;
        #include "probePoints"
        probeLocations $points;
    }
}
"""


def _edit(file: Path, pattern: str, replacement: str) -> None:
    """Bytes, since fields are binary."""
    text, count = re.subn(pattern.encode(), replacement.encode(), file.read_bytes(), flags=re.S)
    assert count == 1, f"{file} has {count} of {pattern}"
    file.write_bytes(text)


def _variants(recipe: Recipe, folder: Path) -> tuple[Recipe, Recipe]:
    """The case with one start time, and the case without the adapter."""
    coupled, stock = folder / "coupled", folder / "stock"
    fresh_copy(recipe.template, coupled)
    _edit(coupled / "system/coupling", r"startTimes.*?;", "")
    fresh_copy(recipe.template, stock)
    _edit(stock / "system/controlDict", r"libs +\(drlcoupleFoam\);", "")
    _edit(stock / "system/controlDict", r'#include "coupling"\s*}', '}\n#include "orders"')
    for field in ("U", "U_0"):
        gain = r'type +drlcouple;.*?gain\s*{(.*?expression +")(.*?)}'
        _edit(stock / f"{_START:g}" / field, gain, r"\1(0.0)*\2")
    return dataclasses.replace(recipe, template=coupled), dataclasses.replace(
        recipe, template=stock
    )


def _solve(stock: Recipe, folder: Path, until: int, orders: str, write: bool = False) -> float:
    """Run a new process up to that time step of the episode. Returns the seconds that it took."""
    end = _START + until * _INTERVAL / _STEPS_PER_CONTROL
    interval = _STEPS_PER_CONTROL if write else 10**9
    times = f"endTime {end}; writeControl timeStep; writeInterval {interval};"
    (folder / "system/orders").write_text(times + orders)
    start = time.perf_counter()
    with (folder / "log").open("w") as log:
        subprocess.run(stock.command, cwd=folder, env=stock.env, stdout=log, check=True)
    return time.perf_counter() - start


def _read_signals(folder: Path, since: str, controls: int) -> None:
    outputs = folder / "postProcessing"
    probes = np.loadtxt(outputs / "probes" / since / "p", ndmin=2)
    forces = np.loadtxt(outputs / "forces" / since / "coefficient.dat", ndmin=2)
    assert probes.shape == (controls, 1 + _PROBES) and len(forces) == controls * _STEPS_PER_CONTROL


def _alone(stock: Recipe, folder: Path) -> float:
    fresh_copy(stock.template, folder)
    start_up = _solve(stock, folder, _LEAD_IN, "")
    return _solve(stock, folder, _LEAD_IN + _CONTROLS * _STEPS_PER_CONTROL, "") - start_up


def _coupled(case: Case, recipe: Recipe, folder: Path) -> float:
    launcher = Launcher(case, recipe, 1, folder, folder, "solver")
    with collecting(case, Task(case, UserCode(case)), 1, launcher) as collector:
        baseline = Baseline(collector, _CONTROLS)
        baseline.play(1)
        start = time.perf_counter()
        baseline.play(_CONTROLS)  # to the same step of the next episode, so with one reset
        return time.perf_counter() - start


def _each_episode(stock: Recipe, folder: Path) -> float:
    start = time.perf_counter()
    fresh_copy(stock.template, folder)
    _solve(stock, folder, _CONTROLS * _STEPS_PER_CONTROL, _SIGNALS_TO_FILES)
    _read_signals(folder, f"{_START:g}", _CONTROLS)
    return time.perf_counter() - start


def _each_control(stock: Recipe, folder: Path) -> float:
    fresh_copy(stock.template, folder)
    start = time.perf_counter()
    for step in range(_SAMPLED_CONTROLS):
        now = f"{_START + step * _INTERVAL:g}"
        _edit(folder / now / "U", r'"\(0\.0\)\*', '"(0.0)*')  # the next flow rate, which is neutral
        _solve(stock, folder, (step + 1) * _STEPS_PER_CONTROL, _SIGNALS_TO_FILES, write=True)
        _read_signals(folder, now, 1)
    return (time.perf_counter() - start) * _CONTROLS / _SAMPLED_CONTROLS


def run(repeats: int) -> str:
    case, cores = load_case(example("cylinder-openfoam"), learning=False), os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory(prefix="drlcouple-") as scratch:
        folder = Path(scratch)
        # Prepared for as many solvers as there are cores, each gets one thread.
        coupled, stock = _variants(prepare(case, len(cores), folder), folder)
        core, other = max(cores), min(cores)
        apart = dataclasses.replace(coupled, command=["taskset", "-c", str(core), *coupled.command])
        # With the core of this process, which is the solver's too unless its command says another
        contestants: dict[str, tuple[Callable[[Path], float], int]] = {
            _ALONE: (partial(_alone, stock), core),
            _APART: (partial(_coupled, case, apart), other),
            _COUPLED: (partial(_coupled, case, coupled), core),
            "Stand-in that restarts for each episode": (partial(_each_episode, stock), core),
            "Stand-in that restarts for each control step": (partial(_each_control, stock), core),
        }
        # The first two differ little, so each plays twice, in an order that cancels a drift.
        order = [_APART, _ALONE, *contestants]
        times = {name: np.zeros(repeats) for name in contestants}
        try:
            for repeat, name in itertools.product(range(repeats), order):
                play, where = contestants[name]
                os.sched_setaffinity(0, {where})
                times[name][repeat] += play(folder / "run") / order.count(name)
        finally:
            os.sched_setaffinity(0, cores)
    rows = [
        [
            name,
            spread(3600 / own),
            "" if name == _ALONE else spread(own / times[_ALONE] - 1, "+,.1%"),
            "" if name in (_ALONE, _APART, _COUPLED) else ratio(own, times[_COUPLED]),
        ]
        for name, own in times.items()
    ]
    header = ["Episodes an hour", "Time added to the solver's own", "drlcouple's speed-up"]
    return table(["", *header], rows)
