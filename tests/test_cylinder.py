"""The jets case on its two Python solvers, each run by the command in its own case file."""

import contextlib
import importlib.util
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tomli
from scripted import ScriptedServer

EXAMPLES = Path(__file__).parents[1] / "examples"
INTERVAL, DIAMETER = 0.025, 0.1


@contextlib.contextmanager
def launched(case, folder, env, *options):
    """Start the case's solver. Yields its server, which has read the greeting."""
    command = tomli.loads(case.read_text())["solver"]["command"]
    words = [word.format(python=sys.executable, case=case.parent) for word in shlex.split(command)]
    with ScriptedServer() as server:
        env = {**server.env, **env, "OMP_NUM_THREADS": "1", "DRLCOUPLE_SERVER": str(server.file)}
        with subprocess.Popen([*words, *options], cwd=folder, env=env) as solver:
            try:
                server.hello = server.receive().header
                yield server
                server.send("stop")
                assert solver.wait(60) == 0
            finally:
                solver.kill()


def play(server, rates, seed=0, **params):
    """Run an episode. Returns the signals that followed each of the jet's flow rates."""
    server.reset(seed=seed, **params)
    assert server.receive().arrays["p"].shape == (151,)
    rows = []
    for rate in rates:
        server.send("act", {"jet": np.array([rate])})
        rows.append(server.receive().arrays)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def shedding_figures(signals):
    """Cd max, Cl max and the Strouhal number, from forces averaged over control steps."""
    drag, lift = signals["drag"], signals["lift"]
    rising = np.flatnonzero((lift[:-1] < 0) & (lift[1:] >= 0))
    crossings = rising + lift[rising] / (lift[rising] - lift[rising + 1])
    period = np.diff(crossings).mean()  # in control steps
    # Averaging over a step shrinks a harmonic by a known factor, which is undone here.
    return drag.max(), lift.max() / np.sinc(1 / period), DIAMETER / (period * INTERVAL)


@pytest.fixture(scope="module")
def built_in(tmp_path_factory):
    with launched(EXAMPLES / "cylinder/case.toml", tmp_path_factory.mktemp("flow"), {}) as server:
        yield server


@pytest.fixture(scope="module")
def judge():
    spec = importlib.util.spec_from_file_location("judge", EXAMPLES / "cylinder/judge.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def assert_benchmark(signals):
    """Against the middles of Schäfer and Turek's ranges for 2D-2."""
    drag, lift, strouhal = shedding_figures(signals)
    assert drag == pytest.approx(3.23, rel=0.01)
    assert lift == pytest.approx(1.0, rel=0.03)
    assert strouhal == pytest.approx(0.3, rel=0.01)


def assert_exact_replay(server):
    rates = np.random.default_rng(0).uniform(-0.01, 0.01, 6)
    first, other, again = (play(server, rates, seed) for seed in (3, 4, 3))
    for name in ("p", "drag", "lift"):
        np.testing.assert_array_equal(again[name], first[name])
    assert abs(other["lift"] - first["lift"]).max() > 0.1  # another phase of the shedding


def test_built_in_flow_meets_the_benchmark(tmp_path):
    with launched(EXAMPLES / "cylinder/judge.toml", tmp_path, {}) as server:
        assert_benchmark(play(server, np.zeros(120)))


def test_built_in_flow_replays_exactly(built_in):
    assert_exact_replay(built_in)


STEPS = np.arange(80)
HARSH = {
    "blowing": np.full(80, 0.01),
    "sucking": np.full(80, -0.01),
    "alternating": 0.01 * (-1) ** STEPS,
    "resonant": 0.01 * np.sign(np.sin(2 * np.pi * STEPS / 13.3)),
    "random": np.random.default_rng(0).choice([-0.01, 0.01], 80),
}


@pytest.mark.parametrize("name", HARSH)
def test_built_in_flow_survives_the_harshest_controls(built_in, name):
    assert abs(play(built_in, HARSH[name])["drag"] - 3.2).max() < 2.5


def test_reynolds_number_is_an_option(built_in, tmp_path):
    with launched(EXAMPLES / "cylinder/case.toml", tmp_path, {}, "--reynolds", "150") as server:
        _, lift, strouhal = shedding_figures(play(server, np.zeros(80)))
        assert abs(play(server, HARSH["resonant"])["drag"] - 3.2).max() < 2.5
    _, lift_at_100, strouhal_at_100 = shedding_figures(play(built_in, np.zeros(80)))
    assert lift > 1.3 * lift_at_100
    assert strouhal > 1.03 * strouhal_at_100
