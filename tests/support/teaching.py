"""Learners without a solver, and made-up experience to give them."""

import numpy as np

from drlcouple.agent.experience import Segment
from drlcouple.case.reading import load_case
from drlcouple.case.usercode import UserCode
from drlcouple.learning.learner import Learner
from drlcouple.store.checkpoint import Checkpoint
from drlcouple.store.facts import Facts
from drlcouple.task.interface import Interface


def segment(seen, actions, rewards, end=None, slot=0, episode=0, version=0, **columns):
    """The arrays have the axes (step, agent, …), or only the first. Every step is healthy."""
    rewards = np.array(rewards, float).reshape(len(rewards), -1)
    steps, agents = rewards.shape
    seen = np.array(seen, float).reshape(steps + 1, agents, -1)
    usual = {
        "memories": np.zeros((steps + 1, agents, 0), np.float32),
        "actions": np.array(actions, np.float32).reshape(steps, agents, -1),
        "log_likelihoods": np.zeros_like(rewards),
        "versions": np.full(steps, version),
        "healthy_observations": seen[:-1],
        "healthy_rewards": rewards,
    }
    return Segment(slot, episode, seen, rewards=rewards, end=end, **usual | columns)


def played(policy, scaling, seen, rng, version=0, end="truncated", reward=None):
    """The policy answers these observations. `reward` is a function of its actions, or noise."""
    memories, steps = [np.zeros((seen.shape[1], policy.memory_size), np.float32)], []
    for rows in seen[:-1]:
        noise = rng.standard_normal((len(rows), policy.noise_size), np.float32)
        *step, memory = policy.act(scaling.observations(rows), noise, memories[-1])
        steps.append(step)
        memories.append(memory)
    actions, likelihoods = map(np.array, zip(*steps, strict=True))
    rewards = reward(actions) if reward else rng.normal(size=likelihoods.shape)
    columns = {"memories": np.array(memories), "log_likelihoods": likelihoods}
    return segment(seen, actions, rewards, end, 0, version, version, **columns)


def answered(learner, seen, **options):
    """Played by a learner's latest policy, with a seed that its version gives."""
    actor = learner.actor
    rng = np.random.default_rng(actor.version)
    return played(actor.policy, actor.scaling, seen, rng, actor.version, **options)


def make_learner(spec, start=None, resume=False, **keys):
    """Keys are those of [agent]."""
    case = load_case(None, {f"agent.{key}": value for key, value in keys.items()})
    return Learner(spec, case.agent.for_solvers(1), UserCode(case), start, resume)


def saved(learner, spec, file):
    """The learner's checkpoint, as it comes back from a file."""
    learner.checkpoint(Facts(Interface([], None, [], spec, {}), 0, 0)).save(file)
    return Checkpoint.load(file, state=True)
