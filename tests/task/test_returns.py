"""Neither blowing up nor leaving early ever outranks the same episode carried on."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drlcouple import Box, evaluate
from drlcouple.agent import AgentSettings
from drlcouple.agent.rewards import RewardRange
from drlcouple.case.reading import load_case
from drlcouple.case.usercode import UserCode
from drlcouple.gym import CoupledEnv
from drlcouple.server.slots import Slots
from drlcouple.task.ends import Cause, Judge
from drlcouple.task.episode import BASELINE, Decision, Episode, Plan
from drlcouple.task.returns import Result, Scorer
from drlcouple.task.task import Task
from drlcouple.training.validation import Validation
from drlcouple.wire.controls import describe_controls
from quitter import script
from running import cli, rows, solver, train_on, write_case

CASE = load_case(None, {"task.divergence": float("inf")}, learning=False)
seeded = settings(derandomize=True, deadline=None, max_examples=150)


class Player:
    """Stands for a policy and its solver, which pays these rewards but for those from `at` on."""

    steps, scaling = 0, SimpleNamespace(range=RewardRange())

    def __init__(self, rewards, at=None, kind="failed"):
        self.rewards, self.at, self.kind = rewards, at, kind

    def play(self, plan):
        task = Task(CASE, UserCode(CASE))
        judge, declared = Judge(task), task.admit({"controls": describe_controls({"u": Box(0, 1)})})
        episode = Episode(plan, declared)
        for reward in [0.0, *self.rewards[: self.at]]:
            step, _ = judge.read(episode, {"x": np.ones(1), "reward": np.array(reward)}, None)
            episode.add(step)
            episode.pending = Decision({})
        kind = (
            self.kind
            if self.at is not None
            else "limit"
            if plan.horizon == episode.steps
            else "left"
        )
        return episode, judge.ending(episode, Cause(kind))


@st.composite
def rivals(draw):
    """One that carries on, one that does not, and the case's limit."""
    size, offset = draw(st.sampled_from([1e-9, 1.0, 1e9])), draw(st.sampled_from([-9, 0, 9]))
    values = st.one_of(st.floats(-1, 1), st.floats(-1e6, 1e6))
    rewards = [size * (offset + r) for r in draw(st.lists(values, min_size=1, max_size=12))]
    at, kind = draw(st.integers(0, len(rewards) - 1)), draw(st.sampled_from(["failed", "left"]))
    limit = draw(st.sampled_from([None, len(rewards), 5 * len(rewards)]))
    return Player(rewards), Player(rewards, at, kind), limit


@seeded
@given(rivals(), st.booleans())
def test_a_score_is_below_that_of_carrying_on(rivals, reverse):
    *players, limit = rivals
    results = [player.play(Plan("test", (0,), limit))[1].result for player in players]
    scorer = Scorer(limit, 0, results[::-1] if reverse else results)
    whole, broken = (scorer.score(result, RewardRange()) for result in results)
    assert whole.value == pytest.approx(sum(players[0].rewards))
    assert broken.value <= whole.value + 1e-12 * sum(map(abs, players[0].rewards))
    assert broken.short == (players[1].kind == "left")


def validate(validation, actor, baseline, blow_ups=()):
    trial = validation.begin(actor, 0, blow_ups)
    while plan := trial.take(0):
        trial.ended(*(baseline if plan.controller is BASELINE else plan.controller).play(plan))
    return validation.conclude()


def new_validation(limit):
    slots = Slots(1)
    slots.move(slots[0], "idle")
    return Validation(AgentSettings(validate_episodes=2), limit, slots)


@seeded
@given(rivals(), st.booleans(), st.booleans())
def test_the_policy_that_carries_on_is_the_best(rivals, comes_first, baseline_breaks):
    whole, broken, limit = rivals
    validation, baseline = new_validation(limit), broken if baseline_breaks else whole
    validate(validation, whole if comes_first else broken, baseline)
    second = validate(validation, broken if comes_first else whole, baseline)
    # Beside a far larger reward, what is missing may be lost in rounding.
    tie = validation.latest == pytest.approx(sum(whole.rewards), rel=1e-9)
    assert second.best != comes_first or (broken.kind == "left" and tie)
    assert validation.best == pytest.approx(sum(whole.rewards), rel=1e-9)


def test_a_blow_up_in_training_dethrones_a_policy_that_validation_found_safe():
    class Risky(Player):
        def play(self, plan):
            self.at = 1 if plan.purpose == "train" else None
            return super().play(plan)

    safe, risky, validation = Player([1.0] * 3), Risky([2.0] * 3), new_validation(3)
    assert validate(validation, risky, safe).best
    outcome = validate(validation, safe, safe, [(0, 0, 7)])
    assert outcome.best and outcome.figures["diverged"] == 0
    outcome = validate(validation, Risky([3.0] * 3), safe, [(0, 0, 7)])
    assert not outcome.best and (outcome.figures["diverged"], outcome.figures["return"]) == (1, 9)


@pytest.mark.parametrize("place", [0, 1, 5])
@pytest.mark.parametrize("spike", [-1e20, 1e20])
def test_one_episode_hardly_moves_the_floor_of_the_others(place, spike):
    bounds = [(-2.0, -1.0)] * 5
    bounds.insert(place, tuple(sorted([spike, -1.5])))
    results = [Result(n, "truncated", 4, False, 0.0, 4, pair) for n, pair in enumerate(bounds)]
    blown = Result(99, "diverged", 1, False, 0.0, 0, None)
    assert -50 < Scorer(4, 0, results).score(blown, RewardRange()).value <= 4 * -2.25


@pytest.mark.parametrize(("length", "limit"), [(0, None), (0, 50), (8, 8)])
def test_in_eval(tmp_path, length, limit):
    keys = {"agent__steps": 4, "agent__noise": 0.01, "agent__validate_every": 0}
    run = train_on(solver("quitter", length), tmp_path / "run", task__episode_steps=limit, **keys)
    result = evaluate(run, episodes=30, constants=[{"u": 1}])
    pairs = zip(result["baseline_episodes"], result["constants"][0]["episodes"], strict=True)
    for whole, broken in pairs:
        rewards, way, _ = script(whole["seed"], length)
        assert broken["return"] < whole["return"] == pytest.approx(rewards.sum())
        left = way in ("truncated", "next", "goodbye")
        assert (broken["end"], broken["short"]) == ("truncated" if left else "diverged", left)
        assert whole["short"] == (limit == 50)
    assert (result["distinct_episodes"], result["seen_starts"]) == (30, 30)


def test_tables_mark_what_did_not_run_to_its_limit(tmp_path):
    keys = {"task__episode_steps": 8, "task__neutral": {"u": 0.5}, "agent__steps": 600}
    run = train_on(solver("quitter", 8), tmp_path / "run", agent__validate_every=0, **keys)
    marks = {(row["end"], row["steps"] == "8", row["short"]) for row in rows(run)}
    assert marks == {("truncated", True, "0"), ("truncated", False, "1"), ("diverged", False, "0")}
    done = cli("eval", run, "--episodes", 8, "--constant", "u=1")
    assert "(short at step" in done.stdout and "(diverged at step" in done.stdout
    assert "The baseline holds u = 0.5." in done.stdout and "8 of 8 episodes start" in done.stderr


@pytest.mark.parametrize(("length", "limit"), [(0, ""), (8, "episode_steps = 8")])
@pytest.mark.parametrize("gamma", [0, 0.99])
def test_through_gymnasium(tmp_path, length, limit, gamma):
    def total(seed, action):
        env.reset(seed=seed)
        paid, info = 0.0, {}
        while "end" not in info:
            _, reward, _, _, info = env.step([action])
            paid += reward
        assert paid <= info["return"] + 1e-9
        return paid, info["return"]

    case = write_case(tmp_path, solver("quitter", length), f"[task]\n{limit}")
    with CoupledEnv(case, gamma=gamma) as env:
        for seed in range(25):
            whole = total(seed, 0)
            assert max(total(seed, 1)) < whole[0] == pytest.approx(whole[1])
