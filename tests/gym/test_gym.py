"""Gymnasium environments as solvers, and cases as Gymnasium environments."""

import gc
import os
import re
import signal
import subprocess
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from drlcouple import Error
from drlcouple.gym import CoupledEnv, CoupledVectorEnv
from drlcouple.gym.solver import _declare, run_environment
from gallery import EXAMPLES
from pages import blocks
from running import python, solver, toy, write_case

# It observes (step, seed, process), and pays -1, -2, -1, … Its valve says how the episode ends.
SOLVER = """
import os, signal, sys
import drlcouple

with drlcouple.connect({"valve": drlcouple.Box(0, 10)}) as link:
    for episode in link:
        step, valve = 0, 0
        while controls := episode.exchange(
            {
                "state": [step, episode.seed, os.getpid()],
                "reward": float("nan") if valve == 10 else -2.0 + step % 2,
            },
            terminated=valve == 9,
        ):
            step, valve = step + 1, round(float(controls["valve"]))
            if valve == 8:
                os._exit(1)
            if valve == 7:
                os.kill(os.getpid(), signal.SIGKILL)
        if "once" in sys.argv:
            break
"""
CARRY_ON, KILL, CRASH, TERMINATE, NAN = ([valve / 5 - 1] for valve in (5, 7, 8, 9, 10))

ECHO = """
import gymnasium, numpy as np
from gymnasium import spaces

SPACE = spaces.Dict(
    real=spaces.Box(np.float32([-2, 3]), np.float32([6, 3])),
    whole=spaces.Box(0, 4, (1,), np.int32),
    parts=spaces.Tuple(
        [
            spaces.Discrete(3, start=-1),
            spaces.Discrete(1, start=7),
            spaces.MultiDiscrete([2, 4], start=[10, 20]),
            spaces.MultiBinary(2),
        ]
    ),
)

class Echo(gymnasium.Env):
    action_space = observation_space = SPACE

    def __init__(self, scale):
        self.scale = scale

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.offset = options["offset"]
        return SPACE.sample(), {}

    def step(self, action):
        assert action in SPACE, action
        return action, self.scale * action["parts"][0] + self.offset, False, False, {}

gymnasium.register("Echo-v0", Echo)
"""


@pytest.fixture
def case(tmp_path):
    (tmp_path / "solver.py").write_text(SOLVER)
    return write_case(tmp_path, "{python} {case}/solver.py", "[task]\nepisode_steps = 4")


def kill(process, number):
    """Returns when the solver has died, which it does as this process's child."""
    os.kill(int(process), number)
    os.waitid(os.P_PID, int(process), os.WEXITED | os.WNOWAIT)


# An environment as a solver


@pytest.mark.parametrize(
    ("env_id", "action", "own_action", "terminates"),
    [("CartPole-v1", 1, 1, True), ("Pendulum-v1", [0.5], np.float32([1]), False)],
)
def test_round_trip_changes_nothing(tmp_path, env_id, action, own_action, terminates):
    case = write_case(tmp_path, f"{{python}} -m drlcouple gym {env_id}")
    with CoupledEnv(case) as coupled, gymnasium.make(env_id) as own:
        for _ in range(2):
            observation, info = coupled.reset()
            np.testing.assert_array_equal(observation, own.reset(seed=info["seed"])[0], strict=True)
            terminated = truncated = False
            while not (terminated or truncated):
                observation, reward, terminated, truncated, _ = coupled.step(action)
                expected = own.step(own_action)
                np.testing.assert_array_equal(observation, expected[0])
                assert (reward, terminated, truncated) == expected[1:4]
            assert terminated == terminates


def test_of_signed_options_zero_is_neutral():
    declared = {}
    read = _declare(spaces.MultiDiscrete([3, 3, 3], start=[-1, 0, 5]), "a", declared)
    assert [control.neutral for control in declared.values()] == [1, None, None]
    assert read(dict.fromkeys(declared, 1)).tolist() == [0, 1, 6]


def test_nested_spaces_arguments_and_params(tmp_path):
    (tmp_path / "echo.py").write_text(ECHO)
    command = "{python} -m drlcouple gym echo:Echo-v0 --set scale=10"
    case = write_case(tmp_path, command, "[task]\nparams = {offset = 0.5}")
    with CoupledEnv(case, overrides={"solver.env.PYTHONPATH": "{case}"}) as env:
        box, choices = spaces.Box(-1, 1, (3,)), spaces.MultiDiscrete([3, 2, 4, 2, 2])
        assert env.action_space == spaces.Tuple([box, choices])
        env.reset()
        observation, reward, *_, info = env.step(([0.5, 1, 0.3], [0, 1, 2, 0, 1]))
    assert reward == -9.5
    assert {name: array.tolist() for name, array in info["signals"].items()} == {
        "observation.parts.0": [1, 0, 0],
        "observation.parts.1": [1],
        "observation.parts.2": [0, 1, 0, 0, 1, 0],
        "observation.parts.3": [0, 1],
        "observation.real": [4, 3],
        "observation.whole": [3],
        "reward": -9.5,
    }
    assert observation.shape == (15,)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Dict(push=spaces.Box(0, np.inf, (1,))), r"action\.push is Box.* finite bounds"),
        (spaces.Text(3), "must be a Box, Discrete"),
        (spaces.Discrete(1), "nothing to control"),
    ],
)
def test_actions_that_cannot_be_controls(monkeypatch, space, message):
    class Odd(gymnasium.Env):
        action_space, observation_space = space, spaces.Discrete(2)

    spec = gymnasium.envs.registration.EnvSpec("Odd-v0", Odd)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with pytest.raises(Error, match=message):
        run_environment(spec.id, {})


def test_unknown_id_is_named(tmp_path):
    case = write_case(tmp_path, "{python} -m drlcouple gym CartPol-v1")
    with pytest.raises(Error, match=r"Error: cannot make the environment 'CartPol-v1'.*CartPole"):
        CoupledEnv(case)


def test_solver_loads_no_torch_and_term_is_an_outside_cause(tmp_path):
    case = write_case(tmp_path, "{python} -X importtime -m drlcouple gym CartPole-v1")
    with CoupledEnv(case, logs=tmp_path / "logs") as env:
        env.reset()
        env.step(0)
        [process] = [p for p in psutil.Process().children() if "CartPole-v1" in p.cmdline()]
        kill(process.pid, signal.SIGTERM)
        assert env.step(0)[4]["end"] == "lost"
    imported = re.findall(r"\| +(\w+)$", (tmp_path / "logs/solver-0.log").read_text(), re.M)
    assert "gymnasium" in imported and "torch" not in imported


# A case as an environment


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_passes_the_env_checker(tmp_path):
    case = write_case(tmp_path, "{python} -m drlcouple gym Pendulum-v1")
    with CoupledEnv(case) as env:
        check_env(env, skip_render_check=True)
        assert env.action_space == spaces.Box(-1, 1, (1,))


def test_next_step_autoreset(case):
    with CoupledVectorEnv(case, 2) as raw:
        envs = RecordEpisodeStatistics(raw)
        first, info = envs.reset(seed=0)
        assert first in envs.observation_space
        assert first[:, 1].tolist() == info["seed"].tolist()
        actions = [[CARRY_ON, TERMINATE], [CARRY_ON, NAN]] + 3 * [[CARRY_ON, CARRY_ON]]
        steps = [envs.step(np.array(action)) for action in actions]
    observations, rewards, terminated, truncated, infos = zip(*steps, strict=True)
    assert np.array(observations)[..., 0].T.tolist() == [[1, 2, 3, 4, 0], [1, 0, 1, 2, 3]]
    assert np.transpose(rewards).tolist() == [[-1, -2, -1, -2, 0], [-1, 0, -1, -2, -1]]
    assert np.argwhere(terminated).tolist() == [[0, 1]]
    assert np.argwhere(truncated).tolist() == [[3, 0]]
    assert infos[3]["episode"]["r"][0] == infos[3]["return"][0] == -6
    assert infos[2]["controls"]["valve"].tolist() == [5, 5]
    assert len({*first[:, 1], *observations[-1][:, 1]}) == 4


def test_same_step_autoreset(case):
    with CoupledVectorEnv(case, 2, autoreset_mode=AutoresetMode.SAME_STEP) as envs:
        envs.reset()
        observations, rewards, terminated, _, info = envs.step([CARRY_ON, TERMINATE])
        assert observations[:, 0].tolist() == [1, 0]
        assert (rewards.tolist(), terminated.tolist()) == ([-1, -1], [False, True])
        assert info["_final_obs"].tolist() == [False, True] and info["final_obs"][1][0] == 1
        assert info["final_info"]["end"][1] == "terminated"
        assert envs.step([CARRY_ON, CARRY_ON])[0][:, 0].tolist() == [2, 1]


def test_disabled_autoreset(case):
    with CoupledVectorEnv(case, 2, autoreset_mode=AutoresetMode.DISABLED) as envs:
        envs.reset()
        terminated = envs.step([CARRY_ON, TERMINATE])[2]
        with pytest.raises(ResetNeeded):
            envs.step([CARRY_ON, CARRY_ON])
        assert envs.reset(options={"reset_mask": terminated})[0][:, 0].tolist() == [1, 0]
        assert envs.step([CARRY_ON, CARRY_ON])[0][:, 0].tolist() == [2, 1]


def test_info_holds_a_wide_signal_whatever_the_purpose(tmp_path):
    case = write_case(tmp_path, solver("stain"))
    with CoupledVectorEnv(case, np.int64(1), purpose="validate") as envs:
        envs.reset()
        assert envs.step([[0.0]])[4]["signals"]["v"].shape == (1, 40, 100, 2)


def test_seeds(case):
    with CoupledVectorEnv(case, 2) as envs, CoupledEnv(case, purpose="test") as single:
        seeds = [envs.reset(seed=seed)[1]["seed"].tolist() for seed in (5, None, 5, None, [6, 5])]
        assert seeds[:2] == seeds[2:4] and not set(seeds[0]) & set(seeds[1])
        assert seeds[4] == seeds[0][::-1]
        assert single.reset(seed=5)[1]["seed"] not in np.ravel(seeds)


@pytest.mark.parametrize("blow_up", [NAN, CRASH])
@pytest.mark.parametrize(("gamma", "cost"), [(1, 3 * 2.25), (0.5, 3 * 2.25), (0.9, 10 * 2.25)])
def test_divergence_pays_the_floor(case, blow_up, gamma, cost):
    """Healthy rewards span -2 to -1, so the floor is -2.25."""
    with CoupledEnv(case, gamma=gamma) as env:
        env.reset()
        for _ in range(4):
            env.step(CARRY_ON)
        env.reset()
        healthy = env.step(CARRY_ON)[0]
        observation, reward, terminated, truncated, info = env.step(blow_up)
        assert (reward, terminated, truncated) == (pytest.approx(-cost), True, False)
        assert info == {"end": "diverged", "return": -1 - 3 * 2.25}
        np.testing.assert_array_equal(observation, healthy)
        env.reset()
        assert env.step(CARRY_ON)[1] == -1


def test_even_a_first_blow_up_scores_below_the_neutral_control(tmp_path):
    with CoupledEnv(write_case(tmp_path, toy("Cliff"), "[task]\ndesign = true")) as env:
        env.reset()
        assert env.step([1.0])[1] == -5 * 1.25


def test_lost_solver_is_truncated_and_replaced(case):
    with CoupledVectorEnv(case, 2) as envs:
        envs.reset()
        before = envs.step([CARRY_ON, CARRY_ON])[0]
        observations, rewards, terminated, truncated, info = envs.step([KILL, CARRY_ON])
        np.testing.assert_array_equal(observations[0], before[0])
        assert (rewards.tolist(), truncated.tolist()) == ([0, -2], [True, False])
        assert not terminated.any() and info["end"][0] == "lost"
        after = envs.step([CARRY_ON, CARRY_ON])[0]
        assert after[:, 0].tolist() == [0, 3]
        assert (after[:, 2] == before[:, 2]).tolist() == [False, True]


def test_solver_that_dies_while_it_waits_is_lost(case):
    with CoupledEnv(case) as env:
        env.reset()
        env.step(CARRY_ON)
        kill(env.reset()[0][2], signal.SIGKILL)
        assert env.step(CARRY_ON)[1:] == (0, False, True, {"end": "lost", "return": 0})
        env.reset()
        assert env.step(CARRY_ON)[0][0] == 1


def test_solver_that_cannot_reset(case):
    with CoupledEnv(case, overrides={"solver.command": "{python} {case}/solver.py once"}) as env:
        starts = np.array([env.reset(seed=1)[0] for _ in range(4)])
        assert len(set(starts[:, 1])) == 1 and len(set(starts[:, 2])) == 4
        assert [env.step(CARRY_ON)[3] for _ in range(4)] == [False, False, False, True]


def test_closing_or_dropping_ends_the_solvers(case):
    closed, dropped = CoupledVectorEnv(case, 2), CoupledEnv(case)
    processes = [*closed.reset()[0][:, 2], dropped.reset()[0][2]]
    folders = [Path(psutil.Process(int(process)).cwd()) for process in processes]
    closed.close()
    closed.close()
    del dropped
    gc.collect()
    assert not any(psutil.pid_exists(int(process)) for process in processes)
    assert not any(folder.exists() for folder in folders)
    with pytest.raises(Error, match="closed"):
        closed.reset()


def test_misuse_is_refused(case):
    with pytest.raises(Error, match="per_agent"):
        CoupledVectorEnv(case, overrides={"task.per_agent": True})
    with CoupledVectorEnv(case, 2, overrides={"task.levels": 3}) as envs:
        assert envs.single_action_space == spaces.Discrete(3)
        with pytest.raises(ResetNeeded):
            envs.step([1, 1])
        with pytest.raises(Error, match="no option"):
            envs.reset(options={"reynolds": 150})
        envs.reset()
        for actions, message in [([1], "1 actions"), ([1, np.nan], "finite"), ([1, 3], "below")]:
            with pytest.raises(Error, match=message):
                envs.step(actions)
        assert envs.step([1, 1])[0][:, 0].tolist() == [1, 1]


def test_documented_example_trains_the_cylinder(tmp_path):
    [code] = [block for block in blocks("gymnasium.md", "python") if "stable_baselines3" in block]
    assert code.count("12_000") == 1
    (tmp_path / "examples").symlink_to(EXAMPLES)
    command = python(code.replace("12_000", "400"))
    done = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True)
    policy, baseline = map(float, re.findall(r"-?\d+\.\d+", done.stdout))
    # One update moves the policy, but not far.
    assert -25 < baseline < -10 and 0 < abs(policy - baseline) < 20
