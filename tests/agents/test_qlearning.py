"""Tabular Q-learning: its update on paper, its states, its refusals, and real runs."""

import numpy as np
import onnxruntime
import pytest
import torch
from msgspec.structs import replace

import drlcouple
import maze
from drlcouple import Error
from drlcouple.agent.spec import Part, Shuffle, Spec, Symmetry
from drlcouple.case.reading import load_case
from drlcouple.evaluation.evaluate import evaluate
from drlcouple.training.train import vet
from running import rows, solver, toy, train_on
from teaching import make_learner, saved, segment

SPEC = Spec((Part("x", ()),), 1, (), (2,))
MAZE = solver("maze")
TABLE = {"agent__algo": "qlearning", "agent__validate_every": 0}


def learner(spec=SPEC, start=None, resume=False, **keys):
    return make_learner(spec, start, resume, **{"algo": "qlearning"} | keys)


def wander(seen, rng):
    steps = len(seen) - 1
    return [segment(seen, rng.integers(2, size=steps), rng.normal(size=steps))]


def values(taught, seen):
    table, seen = taught._agent.policy, taught.actor.scaling.observations(np.array(seen, float))
    return table.values(torch.tensor(seen).reshape(len(seen), -1)).numpy() + table.level


@pytest.mark.parametrize(("end", "value"), [("truncated", 4), ("lost", 4), ("terminated", 1)])
def test_only_a_time_limit_is_bootstrapped_through(end, value):
    """State 1 pays 3 for ever, so it is worth 6."""
    taught = learner(gamma=0.5, learning_rate=1)
    for _ in range(30):
        taught.learn([segment([0, 1], [0], [1], end), segment([1, 1, 1], [0, 1], [3, 3])])
    assert values(taught, [0, 1])[:, 0] == pytest.approx([value, 6])


def test_rows_that_hit_one_cell_move_it_as_they_would_in_turn():
    taught = learner(gamma=0, learning_rate=0.5)
    taught.learn([segment(np.zeros((2, 4000)), np.zeros((1, 4000)), [[1, 3] * 2000])])
    assert values(taught, [0])[0, 0] == pytest.approx(2)
    taught.learn([segment(np.zeros((2, 3)), [[0, 0, 1]], [[4, 8, 3]])])
    # Two halvings of the way from 2 to 6; a cell's first visit sets it.
    assert values(taught, [0])[0] == pytest.approx([5, 3])


def test_an_offset_in_the_rewards_changes_no_preference():
    tables = []
    for offset in (0, -1000):
        taught, rng = learner(), np.random.default_rng(0)
        for _ in range(20):
            [part] = wander(rng.integers(3, size=17), rng)
            taught.learn([segment(part.observations, part.actions, part.rewards + offset)])
        tables.append(taught.actor.weights["q"])
    np.testing.assert_allclose(*tables, atol=0.01)


def test_every_integer_is_a_state_however_late_or_rare():
    taught, early = learner(gamma=0, warmup_steps=1), np.arange(0, 60, 2)
    taught.learn([segment([*early, 0], np.zeros(30), early)])
    late = [-7, 5, 100_000]
    taught.learn([segment([*late, 0], [0, 0, 0], late)])
    assert values(taught, [*early, *late])[:, 0] == pytest.approx([*early, *late])


@pytest.mark.parametrize("resting_steps", [0, 300])
def test_bins_are_equally_full_and_then_stay_wherever_the_signal_goes(resting_steps):
    taught, rng = learner(bins=4, warmup_steps=200), np.random.default_rng(0)
    if resting_steps:  # a signal that looks like an integer at first
        taught.learn(wander(np.full(resting_steps, 1e5), rng))
    for _ in range(4):
        taught.learn(wander(rng.uniform(1e5, 1e5 + 40, 51), rng))
    edges = taught.actor.weights["axis0/edges"]
    assert edges - 1e5 == pytest.approx([10, 20, 30], abs=4)
    before = values(taught, [1e5 + 5, 1e5 + 15, 1e5 + 25])
    for _ in range(10):
        taught.learn(wander(rng.uniform(1e6, 1e7, 500), rng))
    np.testing.assert_equal(taught.actor.weights["axis0/edges"], edges)
    np.testing.assert_equal(values(taught, [1e5 + 5, 1e5 + 15, 1e5 + 25]), before)


def test_edges_cut_a_signal_in_every_frame_and_a_value_on_one_lies_above_it():
    taught = learner(replace(SPEC, history=2), gamma=0, edges={"x": [0.5]})
    seen = [[0, 0], [0.4, 0.5], [9, -9], [1, 1]]
    taught.learn([segment([*seen, [0, 0]], [0] * 4, [1, 2, 3, 4])])
    assert taught.actor.weights["q"].shape == (2, 2, 2)
    assert values(taught, [[-5, 0.1], [0, 3], [1, 0], [0.5, 0.5]])[:, 0].tolist() == [1, 2, 3, 4]


def test_what_is_learned_in_a_state_holds_for_its_mirror_image():
    same, mirror = Shuffle.identity(1), Shuffle((0,), (-1,), (0.0,))
    spec = replace(SPEC, choices=(3,), symmetries=(Symmetry(same, same), Symmetry(mirror, mirror)))
    taught = learner(spec, gamma=0)
    taught.learn([segment([2, 2, 2, 1], [0, 1, 2], [1, 2, 7])])
    assert values(taught, [2, -2]).tolist() == [[1, 2, 7], [7, 2, 1]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"network": "lstm"}, "unknown key agent.network"),
        ({"hidden": [8]}, "unknown key agent.hidden"),
        ({"scaling": True}, "takes no agent.scaling"),
        ({"autoencoder": 4}, "takes no agent.autoencoder"),
        ({"device": "cuda"}, "table is on the CPU"),
        ({"learning_rate": 2}, "agent.learning_rate = 2"),
        ({"bins": 1}, "agent.bins = 1"),
        ({"edges": {"x": [1, 0]}}, "finite and rising"),
        ({"edges": {"x": [float("nan")]}}, "finite and rising"),
    ],
)
def test_settings_that_make_no_sense_are_refused_before_a_solver_starts(keys, message):
    with pytest.raises(Error, match=message):
        keys = {f"agent.{key}": value for key, value in keys.items()}
        vet(load_case(None, keys | {"agent.algo": "qlearning"}), None, launch=False)


def test_what_does_not_fit_a_table_is_refused_by_the_first_rollout():
    rng = np.random.default_rng(0)
    with pytest.raises(Error, match=r"pass 1,000,000 cells.* 8000 observed values"):
        learner(replace(SPEC, parts=(Part("u", (8000,)),)))
    with pytest.raises(Error, match=r"pass 1,000,000 cells.* 8 for 'u'"):
        learner(replace(SPEC, parts=(Part("u", (7,)),))).learn(wander(rng.random((17, 7)), rng))
    with pytest.raises(Error, match="'xx' is not observed; did you mean x"):
        learner(edges={"xx": [0]})
    with pytest.raises(Error, match="'x' varies by only"):
        learner(warmup_steps=16).learn(wander(1e5 + 1e-3 * rng.random(17), rng))


@pytest.mark.parametrize("warmup", [20, 60])
def test_a_restored_table_goes_on_bit_for_bit(tmp_path, warmup):
    spec, keys = replace(SPEC, parts=(Part("x", (2,)),)), {"warmup_steps": warmup, "steps": 200}

    def learn(taught, numbers):
        for number in numbers:
            rng = np.random.default_rng(number)
            seen = np.stack([rng.normal(size=13), rng.integers(2 + number, size=13)], 1)
            taught.learn(wander(seen, rng))
        return taught.actor

    learn(first := learner(spec, **keys), range(3))
    middle = saved(first, spec, tmp_path / "file")
    resumed = learn(learner(spec, middle, resume=True, **keys), range(3, 9))
    np.testing.assert_equal(resumed.weights, learn(first, range(3, 9)).weights)
    with pytest.raises(Error, match=r"saved table needs agent.bins = 8"):
        learner(spec, middle, bins=4)
    with pytest.raises(Error, match="not a table"):
        learner(spec, saved(learner(spec, algo="dqn"), spec, tmp_path / "dqn"))


def test_defaults_find_the_shortest_way_and_the_table_carries_over(tmp_path):
    keys = TABLE | {"task__episode_steps": 100, "solver__count": 1}
    first = train_on(MAZE, tmp_path / "first", **keys, agent__steps=5000)
    second = train_on(MAZE, tmp_path / "second", first, **keys, agent__steps=16)
    assert evaluate(second, episodes=1, only="policy")["return"] == -maze.SHORTEST


def test_async_learns_a_continuous_task_whose_export_acts_alike(tmp_path):
    keys = TABLE | {"task__episode_steps": 20, "agent__mode": "async", "agent__gamma": 0.8}
    run = train_on(toy("Drift"), tmp_path / "run", **keys, agent__steps=3000)
    result = evaluate(run, episodes=8, last=True)
    assert result["return"] / result["baseline_return"] < 0.15
    session, policy = (
        onnxruntime.InferenceSession(drlcouple.export(run)),
        drlcouple.load_policy(run),
    )
    signals = [np.array([1e5 + x, 1e5]) for x in np.linspace(-3, 3, 200)]
    sent = [policy({"p": p})["u"].item() for p in signals]
    feeds = ({"signals/p": p, "state": np.zeros((1, 1))} for p in signals)
    assert [session.run(None, feed)[0].item() for feed in feeds] == pytest.approx(sent)
    assert len(set(sent)) > 2


def test_sync_repeats_and_learns_not_to_blow_up_a_solver(tmp_path):
    keys = TABLE | {"task__episode_steps": 10, "agent__steps": 1000}
    one, other = (train_on(toy("Cliff"), tmp_path / name, **keys) for name in "ab")
    assert sorted(row["return"] for row in rows(one)) == sorted(r["return"] for r in rows(other))
    assert sum(row["end"] == "diverged" for row in rows(one)) > 5
    assert {e["end"] for e in evaluate(one, episodes=8, last=True)["episodes"]} == {"truncated"}
