"""The Kuramoto–Sivashinsky example: its equation, its target, and its case from end to end."""

import re

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from gallery import judged_copy, modules

example = modules("kuramoto-sivashinsky", "equation", "task")
equation, task = example.equation, example.task


def test_rate_is_that_of_the_equation():
    k = 2 * 2 * np.pi / 22
    sine, cosine = np.sin(k * equation.X), np.cos(k * equation.X)
    expected = (k**2 - k**4) * sine - k * sine * cosine
    np.testing.assert_allclose(equation.rate(sine), expected, atol=1e-10)


def test_forced_steps_follow_an_implicit_integrator():
    start = equation.advance(np.sin(2 * np.pi * equation.X / 22 + 1), 20)
    amplitudes = np.array([0.5, -0.2, 0.0, 0.3])
    force = amplitudes @ equation.GAUSSIANS
    exact = solve_ivp(
        lambda t, u: equation.rate(u) + force,
        (0, 2),
        start,
        "Radau",
        jac=lambda t, u: equation.jacobian(u),
        rtol=1e-7,
        atol=1e-7,
    )
    u = equation.advance(start, 2, amplitudes)
    np.testing.assert_allclose(u, exact.y[:, -1], atol=5e-3)
    # Each Gaussian has unit area.
    assert u.mean() == pytest.approx(2 * amplitudes.sum() / 22, rel=1e-6)


def test_target_is_steady():
    target = task.TARGET
    assert np.abs(equation.rate(target)).max() < 1e-9
    assert np.abs(np.fft.rfft(target)).argmax() == 3
    assert np.mean(target**2) / 2 == pytest.approx(1.5876, abs=1e-4)
    assert task.reward({"u": equation.advance(target, 20)}, {}) == pytest.approx(0, abs=1e-9)


def test_target_is_unstable():
    target = task.TARGET
    growth = np.sort(np.linalg.eigvals(equation.jacobian(target)).real)[::-1]
    # The two neutral modes are a shift in x and a change of the mean.
    np.testing.assert_allclose(growth[:4], [0.0933, 0.0933, 0, 0], atol=1e-4)
    noise = 1e-6 * np.random.default_rng(0).standard_normal(len(target))
    nudged = equation.advance(target + noise - noise.mean(), 50)
    early, late = task.distance(nudged), task.distance(equation.advance(nudged, 30))
    assert np.log(late / early) / 30 == pytest.approx(growth[0], rel=0.02)


def test_the_mirror_image_of_a_forced_step_is_a_step_with_the_same_reward():
    rng = np.random.default_rng(0)
    signals = {"u": equation.advance(rng.normal(size=64), 20)}
    controls = {"amplitudes": rng.uniform(-0.5, 0.5, 4)}
    after, other = (
        {"u": equation.advance(s["u"], 1, c["amplitudes"])}
        for s, c in ((signals, controls), task.mirror(signals, controls))
    )
    np.testing.assert_allclose(task.mirror(after, controls)[0]["u"], other["u"], atol=1e-10)
    assert task.reward(other, {}) == pytest.approx(task.reward(after, {}))


def test_a_copy_trains_and_is_judged(tmp_path):
    run, printed = judged_copy("kuramoto-sivashinsky", tmp_path, {"agent.steps": 300})
    assert run.checkpoint().facts.interface.spec.observation_size == 8
    free, controlled = map(float, re.findall(r"distance to the target ([\d.]+)", printed))
    assert 1.5 < free < 2.5 and controlled != free
    assert (run.folder / "space-time.png").read_bytes().startswith(b"\x89PNG")
