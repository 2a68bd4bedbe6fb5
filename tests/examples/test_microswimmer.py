"""The microswimmer example: its flow, its integrator, and its case from end to end."""

import re

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from gallery import judged_copy, modules

swimmers = modules("microswimmer", "swimmers").swimmers


def test_the_flow_has_no_divergence_and_turns_a_swimmer_at_half_its_curl():
    state, h = swimmers.scatter(0, 50), 1e-5
    by_x, by_z = (
        (swimmers.rate(state + step, state[2]) - swimmers.rate(state - step, state[2])) / (2 * h)
        for step in h * np.eye(3)[:2, :, None]
    )
    curl = by_x[1] - by_z[0]
    assert by_x[0] + by_z[1] == pytest.approx(0, abs=1e-8)
    assert swimmers.vorticity(*state[:2]) == pytest.approx(curl, abs=1e-8)
    assert swimmers.rate(state, state[2])[2] == pytest.approx(curl / 2, abs=1e-8)


def test_headings_are_named_as_they_point():
    angles = np.arctan2([1, 0, -1, 0], [0, -1, 0, 1])
    for turn in (-0.7, 0.7, 4 * np.pi):
        assert swimmers.heading(angles + turn).tolist() == [0, 1, 2, 3]


def test_the_time_step_follows_an_adaptive_integrator():
    start, direction = swimmers.scatter(0, 100), np.arange(100) % 4
    preferred = np.arctan2([1, 0, -1, 0], [0, -1, 0, 1])[direction]
    exact = solve_ivp(
        lambda t, y: swimmers.rate(y.reshape(3, -1), preferred).ravel(),
        (0, 1),
        start.ravel(),
        rtol=1e-10,
        atol=1e-10,
    )
    stepped = swimmers.advance(start, direction, 1, swimmers.TIME_STEP)
    assert stepped.ravel() == pytest.approx(exact.y[:, -1], abs=1e-4)


def test_a_copy_learns_to_outswim_the_naive(tmp_path):
    keys = {"agent.steps": 1200, "agent.validate_every": 0}
    run, printed = judged_copy("microswimmer", tmp_path, keys)
    assert run.checkpoint().weights["q"].shape == (3, 4, 4)
    naive, trained = map(float, re.findall(r"rise at ([-\d.]+)", printed))
    assert 0 < naive < 0.03 and trained > 0.3  # which is how fast they swim
    assert (run.folder / "swimmers.png").read_bytes().startswith(b"\x89PNG")
