"""What sync mode promises: equal shares, frozen weights, and the same returns for one seed."""

import json

import pytest

from drlcouple.evaluation.evaluate import evaluate
from drlcouple.task.episode import Plan
from running import rows, toy, train_on

SMALL = {"task__episode_steps": 7, "agent__steps": 300, "agent__rollout_steps": 30}


def returns(run):
    by_slot = sorted(rows(run), key=lambda row: row["solver"])
    validated = [row["return"] for row in rows(run, "validation")]
    return [(row["solver"], row["seed"], row["return"]) for row in by_slot], validated


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"agent__network": "lstm"},
        {"agent__algo": "sac", "agent__updates_per_step": 0.2, "agent__warmup_steps": 30},
    ],
    ids=["ppo", "lstm", "sac"],
)
def test_one_seed_gives_the_same_returns_under_random_delays(tmp_path, keys):
    first, second = (
        returns(
            train_on(
                toy("Drift", "--delay", delay),
                tmp_path / str(delay),
                solver__count=3,
                **SMALL,
                **keys,
            )
        )
        for delay in (0.001, 0.006)
    )
    assert len(first[0]) == 42
    assert first == second


def test_another_seed_gives_other_returns(tmp_path):
    runs = [
        train_on(toy("Drift"), tmp_path / str(seed), agent__seed=seed, **SMALL) for seed in (0, 1)
    ]
    assert not {row["return"] for row in rows(runs[0])} & {row["return"] for row in rows(runs[1])}


def test_a_solver_that_cannot_reset_gives_the_same_run(tmp_path):
    keys = SMALL | {"agent__steps": 60}
    restarted = train_on(toy("Drift", "--no-reset"), tmp_path / "restarted", **keys)
    assert returns(restarted) == returns(train_on(toy("Drift"), tmp_path / "reset", **keys))


def test_slots_give_equal_shares_from_one_version(tmp_path, rollouts):
    train_on(toy("Drift", "--delay", 0.003), tmp_path / "run", solver__count=3, **SMALL)
    assert len(rollouts) == 10
    for version, rollout in enumerate(rollouts):
        slots = [segment.slot for segment in rollout for _ in range(len(segment))]
        assert slots == [0] * 10 + [1] * 10 + [2] * 10
        assert {v for segment in rollout for v in segment.versions} == {version}


def test_purposes_have_their_own_seeds_and_baselines_share_them(tmp_path):
    log = tmp_path / "log"
    run = train_on(toy("Drift", "--log", log), tmp_path / "run", **SMALL)

    def seeds(purpose):
        return {s for p, s, _ in map(json.loads, log.read_text().splitlines()) if p == purpose}

    assert not seeds("test")
    result = evaluate(run, episodes=3)
    assert (len(seeds("validate")), len(seeds("test"))) == (2, 3)
    assert not seeds("train") & (seeds("validate") | seeds("test"))
    assert not seeds("validate") & seeds("test")
    assert [e["seed"] for e in result["episodes"]] == [
        e["seed"] for e in result["baseline_episodes"]
    ]
    assert result == evaluate(run, episodes=3)


@pytest.mark.parametrize("starts", [2, 3, 6, 9, 12])
def test_every_purpose_reaches_every_start_with_seeds_of_its_own(starts):
    seeds = [
        {Plan(purpose, (0, 0, number)).draw()[0] for number in range(200)}
        for purpose in ("train", "validate", "test")
    ]
    assert [len({seed % starts for seed in own}) for own in seeds] == [starts] * 3
    assert len(set().union(*seeds)) == 600 and max(seeds[2]) < 2**31
