"""What an algorithm of one's own can count on: its optimisers, its random state and its keys."""

import functools
import subprocess
import threading

import numpy as np
import pytest
import torch

from drlcouple.agent import Part, Problem, Scaling, Spec, agent_names, find_agent
from drlcouple_agents import Agent, Settings, StochasticPolicy
from running import python

SPEC = Spec((Part("x", (3,)),), 1, (0.0,), ())
PROBLEM = Problem(SPEC, Scaling(SPEC, 0.9, False), None)


class FittingSettings(Settings, frozen=True):
    hidden: tuple[int, ...] = (4,)
    noise: float = 0.3


class Fitting(Agent):
    """Fits random data that it draws from torch."""

    def __init__(self, problem, settings):
        super().__init__(problem, settings)
        self.policy = StochasticPolicy(problem, settings)
        self.descent = self.make_optimizer()

    def make_optimizer(self):
        return self.optimizer(self.parameters())

    def learn(self, segments, version, progress):
        seen = torch.randn(8, 3)

        def closure():
            self.descent.zero_grad()
            loss = (self.policy.network(seen) - seen[:, :1]).square().mean()
            loss.backward()
            return loss

        self.descent.step(closure)
        return {"threads": torch.get_num_threads()}


def trained(agent, updates=3):
    for version in range(updates):
        agent.learn([], version, 0.0)
    return agent.weights()


def through(kind, **options):
    return lambda agent: agent.optimizer(agent.parameters(), kind, **options)


def in_groups(agent):
    first, *rest = agent.policy.network.parameters()
    return agent.optimizer([{"params": first, "lr": 0.1}, {"params": rest}])


OPTIMIZERS = {
    "default": Fitting.make_optimizer,
    "sgd": through(torch.optim.SGD, momentum=0.9),
    "rmsprop": through(torch.optim.RMSprop, centered=True, momentum=0.5),
    "adamw": through(torch.optim.AdamW, amsgrad=True),
    "nadam": through(torch.optim.NAdam),
    "lbfgs": through(torch.optim.LBFGS, lr=0.1, max_iter=3),
    "groups": in_groups,
    "attribute": lambda agent: torch.optim.Adagrad(agent.parameters()),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_restored_agent_goes_on_bit_for_bit_with_any_optimiser(monkeypatch, name):
    monkeypatch.setattr(Fitting, "make_optimizer", OPTIMIZERS[name])
    first, second = (Fitting(PROBLEM, FittingSettings(seed=seed)) for seed in (0, 1))
    second.load_weights(middle := trained(first))
    second.load_state(first.state())
    np.testing.assert_equal(last := trained(second), trained(first))
    assert any((last[key] != middle[key]).any() for key in last)


def test_an_optimisers_state_goes_by_position_among_the_trainable_parameters(monkeypatch):
    def all_but_the_first(agent):
        first, *rest = agent.policy.network.parameters()
        return agent.optimizer([first.requires_grad_(False), *rest])

    monkeypatch.setattr(Fitting, "make_optimizer", all_but_the_first)
    trained(agent := Fitting(PROBLEM, FittingSettings()))
    state, names = agent.state(), ("exp_avg", "exp_avg_sq", "step")
    keys = {key for key in state if key.startswith("optimizer")}
    assert keys == {f"optimizer0/{position}/{name}" for position in range(3) for name in names}
    assert state["optimizer0/0/exp_avg"].shape == (4,)


def test_a_new_learning_rate_holds_after_resuming():
    trained(first := Fitting(PROBLEM, FittingSettings()))
    second = Fitting(PROBLEM, FittingSettings(learning_rate=0.5))
    second.load_state(first.state())
    assert second.descent.built.param_groups[0]["lr"] == 0.5


def test_the_callers_torch_is_left_as_it_was():
    random, threads = torch.get_rng_state(), torch.get_num_threads()
    agent = Fitting(PROBLEM, FittingSettings(threads=threads + 1))
    assert agent.learn([], 0, 0.0) == {"threads": threads + 1}
    agent.load_state(agent.state())
    agent.freeze().act(*(np.zeros((1, size), np.float32) for size in (3, 1, 0)))
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), random)


def test_agents_side_by_side_learn_as_each_would_alone():
    alone = trained(Fitting(PROBLEM, FittingSettings()), 50)
    agents = [Fitting(PROBLEM, FittingSettings()) for _ in range(2)]
    threads = [threading.Thread(target=functools.partial(trained, a, 50)) for a in agents]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_equal([agent.weights() for agent in agents], [alone, alone])


def test_acting_does_not_import_the_compiler():
    code = """
import sys
from drlcouple.agent import *
spec = Spec((Part("x", (9,), field=True),), 1, (0.0,), ())
for algo in ("ppo", "sac"):
    settings = find_agent(algo).Settings(algo=algo, autoencoder=2)
    agent = build_agent(Problem(spec, Scaling(spec, 0.9, False), None), settings)
    agent.load_weights(agent.weights())
    agent.freeze()
assert "torch._dynamo" not in sys.modules
"""
    subprocess.run(python(code), check=True)


@pytest.mark.parametrize("algo", agent_names())
def test_an_algorithm_declares_only_keys_that_it_has(algo):
    kind = find_agent(algo).Settings
    declared = {*kind.free_on_resume, *kind.shaping, *kind.incidental, *kind.one_step_defaults}
    assert declared <= set(kind.__struct_fields__)
