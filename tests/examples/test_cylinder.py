"""The jets case on its two Python solvers, each run by the command in its own case file."""

import numpy as np
import pytest

from drlcouple.case.reading import load_case
from gallery import EXAMPLES, modules
from scripted import greeted

INTERVAL, DIAMETER = 0.025, 0.1


def launched(case, folder, env, *options):
    return greeted([*load_case(case, learning=False).words("command"), *options], folder, env)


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
    return modules("cylinder", "judge").judge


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


def assert_wake(judge, folder):
    """The triangles tile the channel, and the boundary layers turn the right way."""
    points, triangles, vorticity = judge.read_wake(folder)
    corners = points[triangles]
    area = abs(np.linalg.det(corners[:, 1:] - corners[:, :1])).sum() / 2
    assert area == pytest.approx(2.2 * 0.41 - np.pi * 0.05**2, rel=1e-4)
    above, below = (np.hypot(*(points - [0.2, y]).T).argmin() for y in (0.25, 0.15))
    assert vorticity[above] < -50 and vorticity[below] > 50


def test_built_in_flow_writes_its_wake(built_in, judge, tmp_path):
    play(built_in, [0.0], output=str(tmp_path))
    play(built_in, [0.0])  # it writes between episodes
    assert_wake(judge, tmp_path)


def test_judge_measures_the_last_third(judge):
    baseline = judge.Forces(np.repeat([9.0, 9.0, 3.2], 10), np.zeros(30))
    policy = judge.Forces(np.repeat([1.0, 1.0, 2.944], 10), np.repeat([5.0, 5.0, -0.1], 10))
    assert judge.measure(baseline, policy) == pytest.approx((3.2, 2.944, 8.0, -0.1))
    with pytest.raises(SystemExit, match="ended early"):
        judge.measure(baseline, judge.Forces(policy.drag[:20], policy.lift[:20]))


def test_fenics_script_meets_the_benchmark(fenics_env, tmp_path):
    with launched(EXAMPLES / "cylinder-fenics/judge.toml", tmp_path, fenics_env) as server:
        assert_benchmark(play(server, np.zeros(80)))
        assert_exact_replay(server)


def test_fenics_script_answers_jets_like_the_built_in_flow(built_in, fenics_env, judge, tmp_path):
    """Jets near the shedding frequency lock its phase, so the two need not start alike."""
    rates = 0.005 * np.sin(2 * np.pi * np.arange(130) / 13)
    case = EXAMPLES / "cylinder-fenics/case.toml"
    with launched(case, tmp_path, fenics_env) as server:
        for key in ("controls", "interval"):
            assert server.hello[key] == built_in.hello[key]
        ours = play(server, rates, output=str(tmp_path))
    theirs = play(built_in, rates)
    for name in ("p", "drag", "lift"):
        np.testing.assert_allclose(ours[name][-13:], theirs[name][-13:], atol=0.05)
    assert_wake(judge, tmp_path)
