"""The parts of the policy-gradient algorithms, against values known by other means."""

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from torch.distributions import Categorical, Normal, kl_divergence

import teaching
from drlcouple import Error
from drlcouple.agent import Problem, find_agent
from drlcouple.agent.scaling import Scaling
from drlcouple.agent.spec import Part, Spec
from drlcouple.case.reading import load_case
from drlcouple_agents import OffPolicy
from drlcouple_agents.networks import Tanh
from drlcouple_agents.recent import Recent
from drlcouple_agents.rollout import Rollout
from drlcouple_agents.trpo import conjugate_gradients

SPEC = Spec((Part("x", (3,)),), 1, (0.0, 0.0), (3,))


def make(algo, **keys):
    kind = find_agent(algo)
    return kind(Problem(SPEC, Scaling(SPEC, 0.9, False), None), kind.Settings(hidden=(8,), **keys))


def played(agent, steps, agents=1, version=0, end=None):
    """The first action is what pays."""
    rng = np.random.default_rng(version)
    seen, policy = rng.standard_normal((steps + 1, agents, 3), "f"), agent.freeze()
    return teaching.played(policy, agent.scaling, seen, rng, version, end, lambda a: a[..., 0])


def distributions(policy, observed):
    outputs = policy.network(observed).detach()
    deviation = policy.log_noise.detach().exp()
    return outputs, Normal(outputs[:, :2], deviation), Categorical(logits=outputs[:, 2:])


@pytest.mark.parametrize("limit", [0.001, 0.05])
def test_trpo_steps_uphill_to_near_its_limit_and_no_further(limit):
    agent = make("trpo", max_kl=limit, damping=0.001, gamma=0.0)
    segment = played(agent, 400)
    observed = agent.tensor(segment.observations[:-1, 0])
    before, *old = distributions(agent.policy, observed)
    reported = agent.learn([segment], 0, 0.0)["kl"]
    after, *new = distributions(agent.policy, observed)
    moved = kl_divergence(old[0], new[0]).sum(1) + kl_divergence(old[1], new[1])
    assert reported == pytest.approx(moved.mean().item(), rel=1e-3)
    assert limit / 5 < reported <= limit
    assert (after - before)[:, 0].mean() > 0


def test_trpo_stays_put_when_there_is_nothing_to_learn():
    agent = make("trpo", choice_entropy=0.0)
    before = agent.weights()
    agent.learn([played(agent, 20)], agent.settings.max_lag + 1, 0.0)  # all of it is stale
    np.testing.assert_equal(agent.weights(), before)


def test_conjugate_gradients_solve_a_small_system():
    matrix = torch.tensor([[4.0, 1, 0], [1, 3, 1], [0, 1, 2]])
    solution = conjugate_gradients(lambda x: matrix @ x, torch.tensor([6.0, 10, 8]))
    assert solution.tolist() == pytest.approx([1, 2, 3], abs=1e-4)


def test_a3c_is_a2c_in_async_mode():
    a2c, a3c = (load_case(None, {"agent.algo": algo}).agent for algo in ("a2c", "a3c"))
    assert (a2c.mode, a3c.mode) == ("sync", "async")
    with pytest.raises(Error, match="a3c is a2c in async mode"):
        find_agent("a3c").check(load_case(None, {"agent.algo": "a3c", "agent.mode": "sync"}).agent)


@pytest.mark.parametrize("algo", ["ppo", "sac", "td3"])
@pytest.mark.parametrize(("noise", "start"), [(0.05, [0.9, -0.9375]), (0.4, [0.5, -0.5])])
def test_a_policy_starts_as_near_the_neutral_control_as_its_noise_lets_it(algo, noise, start):
    actor = teaching.make_learner(
        Spec(SPEC.parts, 1, (0.9, -1.0), ()), algo=algo, noise=noise
    ).actor
    action, *_ = actor.policy.act(*(np.zeros((1, size), np.float32) for size in (3, 2, 0)))
    assert action[0] == pytest.approx(start, abs=0.01)


def test_an_algorithm_of_ones_own_needs_no_target_and_keeps_numpys_numbers():
    class Counting(OffPolicy):
        def __init__(self, problem, settings):
            super().__init__(problem, settings)
            self.policy, self.mean = make("ppo").policy, 0.0

        def update(self, batch):
            self.mean = np.float32(self.mean + 0.5)
            return batch.reward

    problem, settings = Problem(SPEC, Scaling(SPEC, 0.9, False), None), Counting.Settings()
    first, second = (Counting(problem, replace(settings, warmup_steps=0)) for _ in range(2))
    first.learn([played(first, 6)], 0, 0.0)
    second.load_state(first.state())
    assert second.mean == 3


def test_the_noise_can_have_its_own_learning_rate():
    agent = make("a2c", learning_rate=1e-4, noise_learning_rate=0.1)
    before = agent.weights()
    agent.learn([played(agent, 50)], 0, 0.0)
    moved = {name: np.abs(after - before[name]).max() for name, after in agent.weights().items()}
    assert moved.pop("policy.log_noise") == pytest.approx(0.1, rel=0.01)
    assert max(moved.values()) == pytest.approx(1e-4, rel=0.01)


@pytest.mark.parametrize(
    ("count", "steps", "used"),
    [(4, 10, [5, 4, 3, 2]), (1, 10, [5]), (4, 900, [5, 4]), (4, 2001, [5])],
)
def test_whole_rollouts_are_reused_until_there_are_plenty_of_rows(count, steps, used):
    agent, recent = make("ppo"), Recent(count)
    for version in range(6):
        aged = recent.add([played(agent, steps, version=version)])
    assert [(5 - age, segment.episode) for age, segment in aged] == [(n, n) for n in used]


def test_steps_that_came_too_late_are_not_reused_either(monkeypatch):
    agent, counted = make("ppo", max_lag=2), []
    monkeypatch.setattr(agent, "update", lambda batch: counted.append(batch.counted.sum()) or {})
    for version, steps, lag in [(10, 1, 2), (11, 2, 3), (12, 4, 0), (13, 8, 1)]:
        agent.learn([played(agent, steps, version=version - lag)], version, 0.0)
    assert counted == [1, 1, 1 + 4, 1 + 4 + 8]


@pytest.mark.parametrize(("agents", "steps", "rows"), [(1, 40, 100), (400, 312, 1024)])
def test_ppo_takes_a_bounded_number_of_gradient_steps(monkeypatch, agents, steps, rows):
    agent, sizes = make("ppo"), []
    monkeypatch.setattr(agent, "_step", lambda b, _: sizes.append(b.counted.numel()) or (0, 0))
    for version in range(3):
        sizes.clear()
        figures = agent.learn([played(agent, 400, agents, version)], version, 0.0)
        assert (len(sizes), figures["learned"]) == (steps, 1)
        assert np.mean(sizes) == pytest.approx(rows, rel=0.01)


def test_a_rollout_marks_what_its_segments_do():
    agent = make("ppo")
    shapes = [(3, 2, "diverged"), (1, 1, "terminated"), (2, 3, "lost"), (3, 1, None)]
    segments = [played(agent, n, k, at, end) for at, (n, k, end) in enumerate(shapes)]
    rollout = Rollout(segments)
    assert rollout.final.tolist() == np.concatenate([s.final.ravel() for s in segments]).tolist()
    assert rollout.diverged.nonzero()[0].tolist() == [4, 5]
    assert rollout.versions.tolist() == [0] * 6 + [1] + [2] * 6 + [3] * 3
    assert next(rollout.by_length()).tolist() == [[0, 1, 13], [2, 3, 14], [4, 5, 15]]


def test_the_quick_paths_keep_single_precision():
    values = torch.linspace(-6, 6, 512 * 128).view(512, 128)
    torch.testing.assert_close(Tanh()(values), values.tanh(), rtol=0, atol=5e-7)
