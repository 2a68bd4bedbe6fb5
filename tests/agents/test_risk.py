"""A risk that the controls cause is learned away, and one that they do not cause does no harm."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import hazards
from drlcouple.agent import Part, Scaling, Spec
from drlcouple_agents.hazard import Hazard
from drlcouple_agents.replay import Replay
from drlcouple_agents.rollout import Rollout
from teaching import answered, make_learner, saved, segment

SPEC = Spec((Part("x", (2,)),), 1, (0.0,), ())


def episodes(blows_up, count=300, offset=0.0, agents=1):
    """The first value decays with time. `blows_up` marks steps, given the actions and a draw."""
    rng = np.random.default_rng(0)
    for number in range(count):
        seen = rng.normal(size=(21, agents, 2)) * 0.1
        seen[..., 0] += 0.9 ** np.arange(21)[:, None]
        actions = rng.uniform(-1, 1, (20, agents))
        blown = blows_up(actions, rng.random())
        steps, end = (blown.argmax() + 1, "diverged") if blown.any() else (20, "truncated")
        taken = actions[:steps]
        yield segment(seen[: steps + 1], taken, offset + taken, end, episode=number)


def fitted(segments, progress=1.0):
    segments, scaling = list(segments), Scaling(SPEC, 0.9)
    scaling.update(segments)
    hazard = Hazard(SPEC, scaling, 0)
    hazard.update(Rollout(segments), progress)
    return hazard, scaling


def costs(hazard, actions):
    actions, zeros = np.array(actions, float)[:, None], np.zeros(len(actions), int)
    return hazard.costs(np.zeros((len(actions), 2)), actions, zeros + 5, zeros > 0)


def pushing_hard(actions, draw):
    return (actions[:, 0] > 0.9) & (draw < 0.15)


@pytest.mark.parametrize("agents", [1, 2])
def test_the_steps_that_run_a_rare_risk_are_charged_and_no_others(agents):
    hazard, _ = fitted(episodes(pushing_hard, agents=agents))
    *safe, risky = costs(hazard, [-0.5, 0, 0.5, 0.95])
    assert safe == [0, 0, 0] and risky > 0


@pytest.mark.parametrize("steps", [[0], [18], range(20)])
def test_blow_ups_at_a_time_of_their_own_have_no_cause(steps):
    def strike(actions, draw):
        return (np.arange(20) == steps[int(draw * 1e6) % len(steps)]) & (draw < 0.1)

    assert fitted(episodes(strike))[0].cause is None


def test_one_blow_up_makes_no_cause_however_odd():
    odd = segment(np.full((2, 2), 1e30), [1], [0], "diverged", episode=-1)
    assert fitted([*episodes(lambda *_: np.zeros(1)), odd], progress=0.0)[0].cause is None


@pytest.mark.parametrize("offset", [-1e5, -1, 0, 1e5])
def test_blowing_up_is_worse_than_carrying_on_and_paying_every_charge(offset):
    hazard, scaling = fitted(episodes(pushing_hard, offset=offset))

    def value(steps, end):
        worst = np.full(steps, scaling.range.worst)
        rollout = Rollout([segment(np.zeros((steps + 1, 2)), np.ones(steps), worst, end)])
        seen, rest = rollout.observations[:-1], (rollout.actions, rollout.steps, rollout.diverged)
        rewards = rollout.scaled_rewards(scaling) - hazard.costs(seen, *rest)
        return 0.9 ** np.arange(steps) @ rewards

    assert all(value(steps, "diverged") < value(400, "truncated") for steps in (1, 2, 20))


def test_rows_know_their_step_across_segments_and_agents():
    late = replace(segment(np.zeros((3, 2, 2)), np.zeros((2, 2)), np.zeros((2, 2))), start=7)
    assert Rollout([late, segment(np.zeros((2, 2)), [0], [0])]).steps.tolist() == [7, 7, 8, 8, 0]


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_what_is_known_of_the_risk_survives_a_resume(tmp_path, algo):
    keys = {"algo": algo, "hidden": [8]} | ({"updates_per_step": 0.002} if algo == "sac" else {})
    whole = make_learner(SPEC, **keys)
    whole.learn(list(episodes(pushing_hard, 60)))
    resumed = make_learner(SPEC, saved(whole, SPEC, tmp_path / "saved"), True, **keys)
    assert whole._agent._hazard.cause
    assert resumed.actor.policy.restrained == whole.actor.policy.restrained == (algo == "sac") / 2
    for learner in whole, resumed:
        learner.learn([answered(learner, np.ones((601, 1, 2)))])
    np.testing.assert_equal(resumed.actor.weights, whole.actor.weights)


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_risk_in_one_episode_of_ten_is_learned_away(algo):
    learner = hazards.trained(hazards.Overheating, 0.1, algo=algo, steps=12_000, seed=100)
    reward, at_risk = hazards.tested(hazards.Overheating, learner.actor)
    assert at_risk == 0 and reward > 205  # no control earns 200


def test_stray_blow_ups_in_one_episode_of_ten_leave_ppo_unharmed():
    learner = hazards.trained(hazards.Strays, 0.1, steps=12_000, seed=100)
    undisturbed, uncontrolled = -0.162, -1.4
    lost = undisturbed - hazards.tested(hazards.Strays, learner.actor)[0]
    assert lost < 0.05 * (undisturbed - uncontrolled)


def test_replay_bounds_the_lesson_of_a_spike_as_that_of_a_blow_up():
    healthy = list(episodes(lambda *_: np.zeros(1), 30))
    seen = np.zeros((6, 2))
    seen[-1] = 1e4
    spike = segment(seen, np.zeros(5), [0, 0, 0, 0, -1e4], "truncated", episode=30)
    scaling, replay = fitted([*healthy, spike])[1], Replay(1000)
    sample = replay.sample(replay.add(Rollout([*healthy, spike])), 3, 0.9, scaling)
    assert np.flatnonzero(sample.doomed).tolist() == [602, 603, 604]
