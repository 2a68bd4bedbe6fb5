"""The FEniCS adapter on real DOLFINx, on one rank and on two."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from scripted import greeted

SCRIPTS = Path(__file__).parent
WALL = np.linspace(-1, 1, 13)


def command(script, ranks):
    return ["mpiexec", "-n", str(ranks), "python", "-B", str(SCRIPTS / script)]


def controls(source=5.0):
    return {
        "source": np.array([source]),
        "mode": np.array(2),
        "wall": WALL,
        "push": np.stack([WALL, WALL**2], axis=1),
        "profiles": np.array([1.0, -0.5]),
    }


def play(server, seed, sources, **params):
    server.reset(seed=seed, **params)
    messages = [server.receive()]
    for source in sources:
        server.send("act", controls(source))
        messages.append(server.receive())
    return messages


@pytest.fixture(scope="module")
def records(fenics_env, tmp_path_factory):
    """For each number of ranks, the messages of the same few episodes."""
    records = {}
    for ranks in (1, 2):
        folder = tmp_path_factory.mktemp("heat")
        with greeted(command("heat.py", ranks), folder, fenics_env) as server:
            records[ranks] = {
                "hello": server.hello,
                "first": play(server, 0, [5.0, 3.0]),
                "other": play(server, 7, [9.0]),
                "truncated": play(server, 0, [5.0], end={}),
                "terminated": play(server, 0, [5.0], end={"terminated": True}),
                "diverged": play(server, 0, [5.0], end={"diverged": True}),
                "test": play(server, 0, [], purpose="test"),
                "again": play(server, 2, [5.0, 3.0]),
            }
    return records


@pytest.fixture(params=[1, 2], ids=["serial", "parallel"])
def record(records, request):
    return records[request.param]


def history(messages, name):
    return np.array([message.arrays[name] for message in messages])


def test_greeting_declares_the_controls(record):
    shapes = {control["name"]: control["shape"] for control in record["hello"]["controls"]}
    assert shapes == {name: list(value.shape) for name, value in controls().items()}
    assert record["hello"]["interval"] == 0.04


def test_the_scripts_own_values_are_neutral(record):
    neutral = {control["name"]: control["neutral"] for control in record["hello"]["controls"]}
    assert neutral == {"source": [1], "mode": [0], "wall": [0], "push": [0], "profiles": [0]}


def test_a_constant_is_ramped_from_its_last_value(record):
    assert_allclose(history(record["first"], "time"), [0, 0.04, 0.08])
    assert_allclose(history(record["first"], "source"), [1, 5, 3])
    # The means of 2, 3, 4, 5 and of 4.5, 4, 3.5, 3.
    assert_allclose(history(record["first"], "mean_source"), [1, 3.5, 3.75])


def test_a_choice_is_not_ramped(record):
    assert_array_equal(history(record["first"], "mean_mode"), [0, 2, 2])


def test_boundary_values_land_where_their_points_say(record):
    signals = record["first"][1].arrays
    assert_allclose(signals["wall_points"], [[0, y / 12] for y in range(13)], atol=1e-14)
    assert_allclose(signals["wall"], WALL, atol=1e-12)
    assert_allclose(signals["edges"], [-0.5, 10 + 0.4 - 0.5 * 0.4**2])
    assert_allclose(signals["push"], [[-0.5, 0.25]])


def test_probes_and_forces_of_poiseuille_flow(record):
    signals = record["first"][0].arrays
    assert_allclose(signals["velocity"], [[0.16, 0], [0.25, 0], [0, 0]], atol=1e-14)
    # On the floor the shear stress is 0.3, and the pressure 4x has the mean 2.
    assert_allclose(signals["force"], [0.3, -2])
    assert_allclose(signals["drag"], 0.6)


def test_signals_do_not_read_stale_ghosts(record):
    for name in ("stale_probes", "stale_integral"):
        assert_allclose(record["first"][0].arrays[name], 1)


def test_the_seed_picks_the_start_and_replay_is_exact(record):
    assert_array_equal(record["first"][0].arrays["heat"], 0)
    assert_array_equal(record["other"][0].arrays["heat"], 5)
    assert_array_equal(record["test"][0].arrays["heat"], 8)
    for name in record["first"][0].arrays:
        assert_array_equal(history(record["again"], name), history(record["first"], name))


@pytest.mark.parametrize("end", ["truncated", "terminated", "diverged"])
def test_the_script_can_end_an_episode_between_controls(record, end):
    last = record[end][-1]
    assert last.header["end"] == end
    assert_allclose([last.arrays["time"], last.arrays["mean_source"]], [0.02, 2.5])


def test_two_ranks_give_the_signals_of_one(records):
    for name in records[1]["first"][0].arrays:
        one, two = (history(records[ranks]["first"], name) for ranks in (1, 2))
        assert_allclose(two, one, atol=1e-11, err_msg=name)


def test_mistakes_are_named_on_every_rank(fenics_env, tmp_path):
    expected = {
        "outside": "probe 1 at (1.5, 0.25) is outside the mesh (2 probes are)",
        "transposed": "shape (n, 2); got (2, 4)",
        "interval": "0.025 is not a whole number of time steps of 0.01: try dt = 0.025 / 3",
        "long step": "not a whole number of time steps",
        "bare box": "control 'c' must be a ConstantControl",
        "bare form": "signal 's' must be a function of no arguments",
        "test function": "no test or trial function",
        "constant's shape": "does not fit a Constant of shape ()",
        "profile count": "each of 2 profiles",
        "no nodes": "no nodes",
        "shared nodes": "several nodes at one point",
        "array as state": "holds Functions and Constants",
    }
    output = subprocess.check_output(
        command("mistakes.py", 2), cwd=tmp_path, env=fenics_env, timeout=120
    )
    root, other = json.loads(output)
    assert root == other
    for name, words in expected.items():
        assert words in root[name]
