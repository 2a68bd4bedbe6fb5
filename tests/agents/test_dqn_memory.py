"""DQN with an LSTM: what its replay leads up to each row, and a task that needs the memory."""

import numpy as np
import onnxruntime
import pytest
import torch

import drlcouple
from drlcouple.agent import Problem
from drlcouple.agent.scaling import Scaling
from drlcouple.agent.spec import Part, Shuffle, Spec, Symmetry
from drlcouple.evaluation.evaluate import evaluate
from drlcouple_agents.dqn import DQN
from drlcouple_agents.offpolicy import Batch
from drlcouple_agents.replay import Replay
from drlcouple_agents.rollout import Rollout
from running import toy, train_on
from teaching import segment

SPEC = Spec((Part("x", ()),), 1, (), (2,))
SAME, MIRROR = Shuffle.identity(1), Shuffle((0,), (-1,), (0.0,))
MIRRORED = Spec(SPEC.parts, 1, (), (2,), (Symmetry(SAME, SAME), Symmetry(MIRROR, MIRROR)))
RAW = Scaling(SPEC, 0.5, enabled=False)


def cut(episode, count):
    """Two slots of 1 and 3 agents play episodes of 9 steps, cut into rollouts at random.

    `episode(slot, number, agents)` gives an episode's 10 observations and memories.
    """
    rng, places = np.random.default_rng(0), [(0, 0), (0, 0)]
    for _ in range(count):
        segments = []
        for slot, agents in enumerate((1, 3)):
            number, step = places[slot]
            stop = min(step + rng.integers(1, 5), 9)
            seen, memories = (a[step : stop + 1] for a in episode(slot, number, agents))
            end = ("truncated", "terminated", "lost")[number % 3] if stop == 9 else None
            rewards = rng.random((stop - step, agents))
            made = segment(seen, rewards.round(), rewards, end, slot, number, memories=memories)
            segments.append(made)
            places[slot] = (number + 1, 0) if end else (number, stop)
        yield segments


@pytest.mark.parametrize("capacity", [2, 7, 30, 1000])
def test_a_stretch_is_one_agents_own_episode_as_far_as_the_ring_has_it(capacity):
    def numbered(slot, number, agents):  # the last digit is the step
        seen = 1e5 * slot + 100 * number + 10 * np.arange(agents) + np.arange(10)[:, None]
        return seen[..., None], -seen[..., None].astype(np.float32)

    replay = Replay(capacity)
    replay.keeps_memories = True
    for segments in cut(numbered, 20):
        replay.add(Rollout(segments))
        rows = np.arange(len(replay))
        sample, stretch = replay.sample(rows, 3, 0.5, RAW), replay.stretch(rows, 4, 3, RAW)
        held = set(sample.observation.ravel())
        for row, (own,), (following,) in zip(
            rows, sample.observation, sample.following, strict=True
        ):
            first = min(x for x in held if own - min(4, own % 10) <= x <= own)
            steps = stretch.observations[: stretch.following[row] + 1, row, 0]
            assert steps.tolist() == np.arange(first, following + 1).tolist()
            assert (steps[stretch.own[row]], stretch.memory[row]) == (own, -first)


def agent(spec, **keys):
    settings = DQN.Settings(network="lstm", memory=4, hidden=(8,), sequence_steps=3, **keys)
    return DQN(Problem(spec, RAW, None), settings)


def played_by(policy, known):
    """Episodes for `cut`. `known` gets the values that the policy had at each observation."""

    @torch.no_grad()
    def episode(slot, number, agents):
        seen = np.random.default_rng([slot, number]).standard_normal((10, agents, 1), np.float32)
        memories = [torch.zeros(agents, policy.memory_size)]
        for observation in torch.tensor(seen):
            recalled, memory = policy.recall(observation[None], memories[-1])
            values = policy.values(observation, *recalled).numpy()
            known.update(zip(observation.ravel().tolist(), values, strict=True))
            memories.append(memory)
        return seen, torch.stack(memories[:-1]).numpy()

    return episode


@pytest.mark.parametrize("spec", [SPEC, MIRRORED])
def test_a_rows_error_is_that_of_double_q_on_the_values_that_were_acted_on(spec):
    dqn, online, trailing = agent(spec, replay_size=50, warmup_steps=1000, gamma=0.5), {}, {}
    for parameter in dqn.policy.parameters():
        parameter.data.normal_()
    dqn.target.lstm.load_state_dict(dqn.policy.lstm.state_dict())  # which the memories fit
    for parameter in dqn.target.network.parameters():
        parameter.data.normal_()
    list(cut(played_by(dqn.target, trailing), 12))
    for segments in cut(played_by(dqn.policy, online), 12):
        dqn.learn(segments, 0, 0.0)
    rows, expected = np.arange(50), []
    sample = dqn._replay.sample(rows, 5, 0.5, RAW)
    for (own,), (action,), reward, discount, (following,), _ in zip(*sample, strict=True):
        future = trailing[following][online[following].argmax()]
        expected.append(abs(reward + discount * future - online[own][int(action)]))
    errors = dqn._update_rows(rows, Batch(*map(dqn.tensor, (*sample, np.ones(50)))))
    assert errors.tolist() == pytest.approx(expected, abs=1e-4)


def test_a_restored_agent_goes_on_bit_for_bit():
    keys = {"replay_size": 40, "warmup_steps": 0, "batch_size": 8}
    first = agent(SPEC, **keys)
    data = list(cut(played_by(first.policy, {}), 10))
    for segments in data:
        first.learn(segments, 0, 0.0)
    second = agent(SPEC, **keys)
    second.load_weights(first.weights())
    second.load_state(first.state())
    for dqn in (first, second):
        dqn._replay._latest.clear()  # a resumed run begins new episodes
        for segments in data:
            dqn.learn(segments, 0, 0.5)
    np.testing.assert_equal(second.weights(), first.weights())


def recall(folder, **keys):
    keys |= {"agent__algo": "dqn", "agent__hidden": [32], "agent__batch_size": 32}
    keys |= {"agent__memory": 16, "agent__steps": 1600, "agent__learning_rate": 0.003}
    run = train_on(toy("Recall"), folder, **keys, task__episode_steps=4, agent__validate_every=0)
    return run, evaluate(run, episodes=40, last=True, only="policy")["return"]


def test_without_a_memory_dqn_can_only_guess(tmp_path):
    assert 0.25 <= recall(tmp_path / "run")[1] <= 0.75


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_the_lstm_recalls_the_cue_and_so_does_its_export(tmp_path, mode):
    run, earned = recall(tmp_path / "run", agent__network="lstm", agent__mode=mode)
    assert earned == 1
    if mode == "async":
        session = onnxruntime.InferenceSession(drlcouple.export(run))
        for cue in (0, 1):
            state = np.zeros(session.get_inputs()[-1].shape)
            for x in np.array([[2 * cue - 1, 0], [0, 1], [0, 2], [0, 3]], float):
                answer, state = session.run(None, {"signals/x": x, "state": state})
            assert answer == cue
