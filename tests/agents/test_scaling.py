"""No one episode moves the scaling far, and what many episodes show is taken in."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drlcouple.agent import Part, Scaling, Spec
from drlcouple.agent.rewards import Extremes, RewardRange
from teaching import segment

SPEC = Spec((Part("x", (2,)),), 1, (0.0,), ())
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
huge = st.floats(-1e30, 1e30)


def episode(values, number, end="truncated", pieces=1, slot=0):
    """Segments from values of shape (step, agent, 3), which are two sensors and the reward."""
    parts = np.array_split(values, min(pieces, len(values)))
    ends = [None] * (len(parts) - 1) + [end]
    return [
        segment(np.concatenate([p, p[-1:]])[..., :2], p[..., 2], p[..., 2], last, slot, number)
        for p, last in zip(parts, ends, strict=True)
    ]


def usual(count, offset=0.0, size=1.0, agents=1):
    return list(offset + size * np.random.default_rng(0).normal(size=(count, 20, agents, 3)))


def taught(episodes):
    scaling = Scaling(SPEC, 0.9)
    for number, values in enumerate(episodes):
        scaling.update(episode(values, number))
    return scaling


def assert_near(scaling, clean, size):
    (mean, gain, _), (clean_mean, clean_gain, _) = scaling.standardisation, clean.standardisation
    assert (np.abs(mean - clean_mean) < 8 * size).all()
    assert (np.abs(np.log(gain / clean_gain)) < np.log(8)).all()
    width = clean.range.best - clean.range.worst
    assert abs(scaling.range.worst - clean.range.worst) < 3.01 * width
    assert abs(scaling.range.best - clean.range.best) < 3.01 * width


@seeded
@given(
    values=st.lists(st.tuples(huge, huge, huge), min_size=1, max_size=4),
    steps=st.sampled_from([1, 3, 20, 3000]),
    agents=st.sampled_from([1, 5]),
    pieces=st.integers(1, 5),
    end=st.sampled_from(["truncated", "terminated", "lost", "diverged", None]),
    place=st.sampled_from([0, 1, 4, 39]),
    offset=st.sampled_from([0.0, -1e5]),
    size=st.sampled_from([1e-2, 1e3]),
)
def test_no_one_episode_moves_the_scaling_far(
    values, steps, agents, pieces, end, place, offset, size
):
    others = usual(40, offset, size, agents)
    freak = episode(np.resize(values, (steps, agents, 3)), 99, end, pieces, slot=1)
    scaling, clean = Scaling(SPEC, 0.9), Scaling(SPEC, 0.9)
    for number, ordinary in enumerate(others):
        if number >= place and freak:
            for piece in freak if number == 39 else freak[:1]:
                scaling.update([piece])
            freak = freak[1:]
        for each in scaling, clean:
            each.update(episode(ordinary, number))
        if number >= 2:
            assert_near(scaling, clean, size)
            # An episode that terminates shows that values lie between a reward and ten of them.
            scale = 30 * size + abs(offset) * (end == "terminated")
            assert abs(scaling.level - clean.level) < 10 * scale
            assert clean.unit / 8 < scaling.unit < 10 * scale
    never = np.zeros(len(values), bool)
    rewards = scaling.rewards(np.array(values)[:, 2], never, never)
    assert np.abs(rewards).max() < 20


def test_nor_do_spikes_in_one_episode_of_ten():
    others = usual(300)
    spiked = [values.copy() for values in others]
    for values in spiked[::10]:
        values[-5:] = 10.0 ** np.arange(1, 6)[:, None, None]
    assert_near(taught(spiked), taught(others), 1.0)


def test_ordinary_episodes_count_in_full():
    others = usual(100, 1e5, 1e-2)
    scaling, values = taught(others), np.reshape(others, (-1, 3))
    mean, gain, _ = scaling.standardisation
    assert mean - 1e5 == pytest.approx(values.mean(0)[:2] - 1e5, abs=1e-8)
    assert 1 / gain == pytest.approx(values.std(0)[:2], rel=1e-6)
    assert scaling.range == RewardRange(values[:, 2].min(), values[:, 2].max())


@pytest.mark.parametrize(("before", "episodes"), [(0.0, 2), (1e-6, 12)])
def test_a_sensor_that_wakes_and_rewards_that_grow_are_taken_in(before, episodes):
    scaling = taught(usual(60, size=before) + usual(episodes, size=1e3))
    assert (1 / scaling.standardisation[1] > 100).all()
    assert scaling.range.best > 1e3 and scaling.unit > 300


@pytest.mark.parametrize("background", [0.0, 1e-3])
def test_a_rare_prize_counts_in_full_from_its_second_time(background):
    others = usual(200)
    for number, values in enumerate(others):
        values[..., 2] *= background
        values[7, :, 2] += 100 * (number in (10, 150))
    scaling, never = taught(others), np.zeros(2, bool)
    nothing, prize = scaling.rewards(np.array([0.0, 100.0]), never, never)
    assert (prize - nothing) * scaling.unit == pytest.approx(100, rel=1e-3)
    assert prize < 25


def test_an_episode_that_has_barely_begun_is_no_measure_of_the_one_before():
    first, second = usual(2)
    scaling = taught([first])
    scaling.update(episode(second[:1], 1, None))
    assert_near(scaling, taught([first]), 0.1)


def test_a_saved_scaling_goes_on_as_it_would_have():
    others = usual(50)
    others[38] *= 1e9
    whole, resumed = taught(others[:40]), Scaling(SPEC, 0.9)
    resumed.load(whole.state())
    for number, values in enumerate(others[40:], 40):
        np.testing.assert_equal(resumed.state(), whole.state())
        for scaling in whole, resumed:
            scaling.update(episode(values, number))


def test_a_scaling_of_format_1_is_not_moved_by_its_next_episode():
    clean, scaling = taught(usual(10)), Scaling(SPEC, 0.9)
    scaling.load({key: value for key, value in clean.state().items() if "/" not in key})
    scaling.update(episode(1e20 * usual(1)[0], 10))
    assert_near(scaling, clean, 1.0)


@seeded
@given(ends=st.tuples(huge, huge), order=st.permutations(range(4)), offset=st.floats(-1e6, 1e6))
def test_no_one_episode_stretches_the_extremes_far_in_any_order(ends, order, offset):
    ranges = [RewardRange(offset + low, offset + low + 1) for low in (0, 0.5, 1)]
    ranges.append(RewardRange(*sorted(ends)))
    shuffled = ordered = Extremes()
    for index, other in enumerate(order):
        ordered, shuffled = ordered.add(ranges[index]), shuffled.add(ranges[other])
    assert shuffled.range == ordered.range
    assert offset - 6.1 < ordered.range.worst <= offset < offset + 2 <= ordered.range.best
    assert ordered.range.best < offset + 8.1
