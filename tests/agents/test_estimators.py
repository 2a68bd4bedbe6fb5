"""Advantages, n-step returns and scaling against values worked out on paper."""

import numpy as np
import pytest
import torch
from msgspec.structs import replace

import teaching
from drlcouple.agent import Problem
from drlcouple.agent.rewards import RewardRange
from drlcouple.agent.scaling import Scaling
from drlcouple.agent.spec import Part, Spec
from drlcouple_agents.dqn import DQN
from drlcouple_agents.estimators import advantages
from drlcouple_agents.networks import Network
from drlcouple_agents.ppo import PPO
from drlcouple_agents.replay import Priorities, Replay
from drlcouple_agents.rollout import Rollout

SPEC = Spec((Part("x", ()),), 1, (), (2,))


def segment(seen, rewards, end=None, **options):
    return teaching.segment(seen, np.arange(len(rewards)) % 2, rewards, end, **options)


@pytest.mark.parametrize(
    ("final", "traces", "expected"),
    [
        # δ = (1 + 1 − 1, 2 + 1.5 − 2, 3 + 2 − 3) = (1, 1.5, 2), and γλ = 0.25.
        (False, [1, 1, 1], [1.5, 2.0, 2.0]),
        # Nothing follows the last step, so its δ is 3 − 3.
        (True, [1, 1, 1], [1.375, 1.5, 0.0]),
        # The last action is half as likely now: A1 = 1.5 + 0.125 × 2.
        (False, [0.1, 1, 0.5], [1.4375, 1.75, 2.0]),
    ],
)
def test_advantages(final, traces, expected):
    rewards, values = np.array([1.0, 2, 3]), np.array([1.0, 2, 3, 4])
    result = advantages(
        rewards, values, np.array([False, False, final]), np.array(traces), 0.5, 0.5
    )
    assert result.tolist() == expected


def test_ppo_bootstraps_each_segment_from_its_own_last_observation():
    settings = PPO.Settings(gamma=0.5, gae_lambda=1.0, hidden=())
    agent = PPO(Problem(SPEC, Scaling(SPEC, 0.5, enabled=False), None), settings)
    agent.critic.layers[0].weight.data[:] = 1  # V(x) = x
    ends = ("truncated", "terminated", "lost", None)
    rollout = Rollout([segment([0, 0, 8 * n], [1, 2], end) for n, end in enumerate(ends, 1)])
    rollout.log_likelihoods[:] = np.log(0.1)  # less likely then than now, so no trace is cut
    targets = agent._prepare(rollout, np.ones(8, bool)).target.ravel().tolist()
    assert targets == [4, 6, 2, 2, 8, 14, 10, 18]


def test_n_step_returns_cross_rollouts_and_stop_at_ends():
    scaling, first = Scaling(SPEC, 0.5, enabled=False), Rollout([segment([0, 1, 2], [1, 2])])
    replay = Replay(100)
    replay.add(first)
    rest = [
        segment([2, 3, 4], [4, 8], "truncated"),
        segment([5, 6, 7], [1, 2], "terminated", episode=1),
    ]
    replay.add(Rollout(rest))
    sample = replay.sample(np.arange(6), 3, 0.5, scaling)
    assert sample.reward.tolist() == [3, 6, 8, 8, 2, 2]
    assert sample.discount.tolist() == [0.125, 0.125, 0.25, 0.5, 0, 0]
    assert sample.following.ravel().tolist() == [3, 4, 4, 4, 7, 7]


def test_a_full_replay_buffer_never_links_to_an_overwritten_row():
    scaling, first = Scaling(SPEC, 1, enabled=False), Rollout([segment([0, 1], [1])])
    replay = Replay(3)
    replay.add(first)
    replay.add(Rollout([segment([10, 11, 12, 13], [10, 20, 30], slot=1)]))
    replay.add(Rollout([segment([1, 2], [2])]))
    sample = replay.sample(np.arange(3), 3, 1, scaling)
    assert dict(zip(sample.observation.ravel(), sample.reward, strict=True)) == {
        11: 50,
        12: 30,
        1: 2,
    }


def test_priorities_set_how_often_a_row_is_drawn():
    priorities = Priorities(50)
    priorities.set(np.array([3, 4, 49]), np.array([1.0, 2.0, 5.0]))
    rows, _ = priorities.draw(40_000, np.random.default_rng(0))
    assert set(rows) == {3, 4, 49}
    assert np.bincount(rows)[[3, 4, 49]] / 40_000 == pytest.approx([1 / 8, 2 / 8, 5 / 8], abs=0.01)


@pytest.mark.parametrize(("end", "value"), [("truncated", 2.0), ("terminated", 1.0)])
def test_dqn_bootstraps_through_a_time_limit(end, value):
    """Every episode is one step that pays 1: worth 1 / (1 − γ) if only time ran out."""
    settings = DQN.Settings(
        gamma=0.5, hidden=(16,), warmup_steps=0, updates_per_step=25, tau=0.1, learning_rate=0.01
    )
    agent = DQN(Problem(SPEC, Scaling(SPEC, 0.5, enabled=False), None), settings)
    episodes = [segment([0, 0], [1], end, episode=n) for n in range(10)]
    for episode in episodes[::2]:
        episode.actions[:] = 1
    agent.learn(episodes, 0, 0.0)
    assert agent.policy.values(torch.zeros(1, 1))[0].tolist() == pytest.approx(
        [value] * 2, abs=0.05
    )


def test_scaling_is_pooled_over_agents_and_the_points_of_a_field():
    spec = replace(SPEC, parts=(Part("u", (5, 2), field=True), Part("p", (2,))))
    rng = np.random.default_rng(0)
    field = rng.normal([1e5, 0], [1e-2, 1e-8], (400, 3, 5, 2))
    probes = rng.normal([3, 7], [2, 0], (400, 3, 2))
    raw = np.concatenate([field.reshape(400, 3, 10), probes], 2)
    scaling = Scaling(spec, 0.9)
    for piece in np.array_split(raw, 7):
        part = segment([0, 0], [0])
        object.__setattr__(part, "healthy_observations", piece)
        scaling.update([part])
    _, mean, variance = scaling.state()["observed"]
    assert mean == pytest.approx([*field.mean((0, 1, 2)), *probes.mean((0, 1))], rel=1e-9)
    assert variance[:3] == pytest.approx([*field.var((0, 1, 2)), probes[..., 0].var()], rel=1e-6)
    scaled = scaling.observations(raw.reshape(-1, 12))
    assert scaled.std(0) == pytest.approx([1] * 11 + [0], abs=0.08)


def test_scaled_rewards_keep_the_value_of_ending_an_episode():
    """Whatever the episode, level + unit × (scaled return) is its raw discounted return."""
    rng, scaling = np.random.default_rng(0), Scaling(SPEC, 0.9)
    episodes = [segment(np.zeros(n + 1), rng.normal(-5, 1, n), "terminated") for n in (1, 4, 30)]
    scaling.update(episodes)
    for episode in episodes:
        discounts = 0.9 ** np.arange(len(episode))
        scaled = discounts @ Rollout([episode]).scaled_rewards(scaling)
        assert scaling.level + scaling.unit * scaled == pytest.approx(
            discounts @ episode.rewards[:, 0], rel=1e-5
        )


@pytest.mark.parametrize(
    ("known", "floor"),
    [
        (RewardRange(-6, -2), -7),
        (RewardRange(-4, -4), -5),
        (RewardRange(0, 0), -0.25),
        (RewardRange(2, 6), 1),
        (RewardRange(2, 6, True), -1),
    ],
)
def test_the_floor_is_below_anything_that_carrying_on_pays(known, floor):
    assert known.floor == floor


@pytest.mark.parametrize("shape", [(20,), (20, 2), (12, 5, 2), (6, 6, 6, 3)])
def test_convolutions_take_fields_of_one_to_three_dimensions(shape):
    spec = Spec((Part("u", shape, field=True), Part("re", ())), 2, (0.0,), ())
    network = Network(Problem(spec, None, None), PPO.Settings(network="conv"), 3)
    assert network.encoder.stacks[0][0].weight.ndim - 2 == max(len(shape) - 1, 1)
    assert network(torch.randn(4, spec.observation_size)).shape == (4, 3)
