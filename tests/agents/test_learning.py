"""Real training runs, judged by `eval` on test episodes."""

import pytest

from drlcouple import Error
from drlcouple.evaluation.evaluate import evaluate
from pages import file_in
from running import cli, cost_left, rows, toy, train_on

ALGOS = ["ppo", "dqn", "sac", "td3"]
QUICK = {"agent__hidden": [32, 32], "agent__batch_size": 64, "agent__validate_every": 0}


def budget(algo, steps):
    """PPO uses each step less often, so it is given more of them."""
    keys = (
        {"agent__steps": 4 * steps, "agent__rollout_steps": 128}
        if algo == "ppo"
        else {"agent__steps": steps}
    )
    return QUICK | {"agent__algo": algo} | keys


def test_ppo_with_defaults_learns_from_pressures_near_1e5_with_bounds_that_leave_out_zero(tmp_path):
    run = train_on(toy("Drift"), tmp_path / "run", task__episode_steps=20, agent__steps=6000)
    assert cost_left(run) < 0.05


@pytest.mark.parametrize(
    ("algo", "mode"),
    [("dqn", "sync"), ("sac", "sync"), ("td3", "sync"), ("ddpg", "sync")]
    + [(a, "async") for a in ALGOS],
)
def test_each_algorithm_learns(tmp_path, algo, mode):
    keys = budget(algo, 1000) | {"agent__mode": mode, "task__episode_steps": 20}
    assert cost_left(train_on(toy("Drift"), tmp_path / "run", **keys)) < 0.15


@pytest.mark.parametrize(
    ("algo", "mode", "levels"),
    [
        ("vpg", "sync", None),
        ("a2c", "sync", None),
        ("a3c", "async", 5),
        ("trpo", "sync", None),
        ("trpo", "async", 5),
    ],
)
def test_the_other_policy_gradients_learn_with_their_defaults(tmp_path, algo, mode, levels):
    keys = {"agent__algo": algo, "agent__mode": mode, "task__levels": levels}
    keys |= {"agent__steps": 6000, "agent__validate_every": 0, "task__episode_steps": 20}
    assert cost_left(train_on(toy("Drift"), tmp_path / "run", **keys)) < 0.15


@pytest.mark.parametrize("algo", ALGOS)
def test_no_algorithm_learns_to_blow_up_a_solver_whose_rewards_are_all_negative(tmp_path, algo):
    keys = budget(algo, 1000) | {"task__episode_steps": 10}
    noise = {} if algo == "dqn" else {"agent__noise": 0.5}
    run = train_on(toy("Cliff"), tmp_path / "run", **keys, **noise)
    assert sum(row["end"] == "diverged" for row in rows(run)) > 5
    assert {e["end"] for e in evaluate(run, episodes=8, last=True)["episodes"]} == {"truncated"}


@pytest.mark.parametrize("algo", ["sac", "td3"])
def test_blow_ups_that_no_control_causes_do_not_spoil_the_policy(tmp_path, algo):
    keys = budget(algo, 2000) | {"task__episode_steps": 20}
    run = train_on(toy("Flaky"), tmp_path / "run", **keys)
    assert sum(row["end"] == "diverged" for row in rows(run)) > 5
    assert cost_left(run, overrides={"solver.command": toy("Drift")}) < 0.05


@pytest.mark.parametrize(("network", "low", "high"), [("lstm", 1, 1), ("mlp", 0.25, 0.75)])
def test_only_the_lstm_solves_a_task_that_needs_memory(tmp_path, network, low, high):
    keys = budget("ppo", 800) | {"agent__network": network, "agent__memory": 16}
    run = train_on(toy("Recall"), tmp_path / "run", **keys, task__episode_steps=4)
    assert low <= evaluate(run, episodes=40, last=True)["return"] <= high


@pytest.mark.parametrize(
    ("algo", "reward"), [*((algo, "reward") for algo in ALGOS), ("ppo", "team")]
)
def test_shared_agents_each_answer_their_own_observation(tmp_path, rollouts, algo, reward):
    keys = {
        "task__per_agent": True,
        "task__observe": ["x"],
        "task__reward": reward,
        "task__levels": 5 if algo == "dqn" else None,  # which include the right answers
        "agent__gamma": 0.5,
    }
    run = train_on(
        toy("Flock"), tmp_path / "run", **budget(algo, 700), **keys, task__episode_steps=10
    )
    assert cost_left(run) < 0.3  # an answer common to all agents cannot beat 1
    if algo == "ppo":
        assert {segment.rewards.shape[1] for segment in rollouts[0]} == {3, 5}


@pytest.mark.parametrize(("algo", "network"), [("ppo", "conv"), ("sac", "conv"), ("ppo", "own")])
def test_networks_for_fields_learn(tmp_path, algo, network):
    if network == "own":
        (tmp_path / "network.py").write_text(file_in("networks.md", "network.py"))
        network = f"{tmp_path}/network.py:Pooled"
    keys = budget(algo, 600) | {
        "agent__network": network,
        "agent__channels": [4],
        "task__history": 2,
    }
    run = train_on(toy("Picture"), tmp_path / "run", **keys, task__episode_steps=20)
    (tmp_path / "network.py").unlink(missing_ok=True)
    assert cost_left(run) < 0.25


def test_the_manuals_plug_in_algorithm_learns(tmp_path, monkeypatch):
    code = file_in("agents.md", "reinforce.py")
    assert len(code.splitlines()) < 60
    (tmp_path / "reinforce.py").write_text(code)
    package = tmp_path / "reinforce-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: reinforce\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[drlcouple.agents]\nreinforce = reinforce:Reinforce\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "case.toml").write_text(f"solver.command = {toy('Drift')}\ntask.episode_steps = 20")
    trained = cli(
        "train",
        tmp_path,
        "--algo",
        "reinforce",
        "--steps",
        8000,
        "--solvers",
        2,
        "--out",
        tmp_path / "run",
    )
    assert trained.returncode == 0, trained.stderr
    last = rows(tmp_path / "run", "validation")[-1]
    assert float(last["return"]) > 0.3 * float(last["baseline_return"])


def test_init_from_carries_weights_and_scaling_and_names_what_does_not_fit(tmp_path):
    keys = budget("ppo", 1000) | {"task__episode_steps": 20}
    first = train_on(toy("Drift"), tmp_path / "first", **keys)
    keys |= {"agent__steps": 2, "agent__epochs": 1, "agent__seed": 1}
    assert (
        cost_left(train_on(toy("Drift", "--interval", 2), tmp_path / "next", first, **keys)) < 0.15
    )
    with pytest.raises(Error, match=r"observed signals are \['field'\], not \['p'\]"):
        train_on(toy("Picture"), tmp_path / "field", first, **keys)
    with pytest.raises(Error, match=r"agent.hidden is \[32, 32\] there and \[64\] here"):
        train_on(toy("Drift"), tmp_path / "wide", first, **keys | {"agent__hidden": [64]})
    with pytest.raises(Error, match=r'agent.algo is "ppo" there and "sac" here'):
        train_on(toy("Drift"), tmp_path / "sac", first, **budget("sac", 2))
