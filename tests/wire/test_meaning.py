"""What a solver sends and declares means the same to the task."""

import json

import numpy as np
import pytest

import drlcouple
from drlcouple import Box, Choice
from drlcouple.errors import Error
from drlcouple.task.actions import Actions, for_agents
from drlcouple.wire.client import is_set
from running import SMALL, cli, python, train_on, write_case

TYPES = ["bool", "int8", "int16", "uint8", "uint16", "uint32", "uint64", "float16"]
TYPED = f"""
import drlcouple, numpy as np
with drlcouple.connect({{"u": drlcouple.Box(-1, 1)}}) as link:
    for episode in link:
        step = 0
        while episode.exchange({{t: np.array([step % 2, 1], t) for t in {TYPES}}}):
            step += 1
"""
TYPED_TASK = """
def reward(signals, controls):
    assert all(array.dtype == name for name, array in signals.items())
    return (~signals["bool"]).sum() - controls["u"] ** 2
"""
HEATER = """
import drlcouple, sys
neutral = float(sys.argv[1]) if sys.argv[1:] else None
with drlcouple.connect({"heat": drlcouple.Box(295, 335, neutral=neutral)}) as link:
    for episode in link:
        heat = 0.0
        while controls := episode.exchange({"x": 1.0, "reward": -heat}):
            heat = controls["heat"]
"""
READER = """
import drlcouple, sys
how = sys.argv[1:]
listed = ["re", "rare"] if "listing" in how else None
with drlcouple.connect({"u": drlcouple.Box(-1, 1)}, params=listed) as link:
    for number, episode in enumerate(link):
        episode.params["re"]
        step, early = 0, "early" in how and number < 3
        while episode.exchange({"x": step, "reward": step}, terminated=early and step == 1):
            step += 1
            if step == 4:
                episode.params.get("late")
        episode.params.get("afterwards")
        if "once" in how:
            break
"""


def test_the_task_gets_the_types_that_were_sent(tmp_path):
    (tmp_path / "task.py").write_text(TYPED_TASK)
    task = f"[task]\nobserve = {json.dumps(TYPES)}\nreward = 'task.py:reward'\nepisode_steps = 5"
    case = write_case(tmp_path, python(TYPED), task) / "case.toml"
    assert "Traceback" not in (checked := cli("check", case)).stderr and "bool" in checked.stdout
    run = train_on(python(TYPED), tmp_path / "run", case=case, **SMALL)
    with np.load(run / "trajectories/policy.npz") as trajectory:
        assert [trajectory[f"signals/{name}"].dtype for name in TYPES] == TYPES
    drlcouple.report(run)
    policy = drlcouple.load_policy(run)
    typed = policy({name: np.array([0, 1], name) for name in TYPES})["u"]
    policy.reset()
    assert typed == pytest.approx(policy(dict.fromkeys(TYPES, (0.0, 1.0)))["u"], abs=1e-6)


def test_an_end_takes_one_value():
    assert is_set("terminated", np.array([True])) and not is_set("terminated", [False])
    for flags in (np.array([True, False]), [False, False], []):
        with pytest.raises(TypeError, match="truncated= takes one boolean"):
            is_set("truncated", flags)


def test_which_neutral_values_are_guesses():
    controls = {
        "zero": Box(-1, 1),
        "middle": Box(295, 335),
        "first": Choice(3),
        "declared": Box(295, 335, neutral=300),
        "option": Choice(3, neutral=1),
        "set": Box(295, 335, neutral=300),
    }
    actions = Actions(controls, False, None, {"set": 310})
    assert list(actions.neutral.values()) == [0, 315, 0, 300, 1, 310]
    assert actions.guessed == ["middle", "first"]
    assert for_agents({"u": Choice(3, 2, neutral=1)}, 3)["u"].neutral.tolist() == [1, 1, 1]


@pytest.mark.parametrize(("declared", "held"), [([300], 300), ([], 315)])
def test_a_run_keeps_the_neutral_value_that_it_was_trained_with(tmp_path, declared, held):
    run = train_on(python(HEATER, *declared), tmp_path / "run", **SMALL, task__observe_control=True)
    now = {"solver.command": python(HEATER, 300)}
    result = drlcouple.evaluate(run, episodes=1, overrides=now)
    assert result["baseline_return"] == -5 * held
    policy = drlcouple.load_policy(run)
    heats = [policy({"x": 1.0})["heat"] for _ in range(5)]
    assert result["return"] == pytest.approx(-sum(heats), rel=1e-9)


def test_a_solver_fits_a_run_if_its_neutral_value_is_the_same(tmp_path):
    run = train_on(python(HEATER, 315), tmp_path / "run", **SMALL)
    drlcouple.evaluate(run, episodes=1, overrides={"solver.command": python(HEATER)})
    with pytest.raises(Error, match=r"neutral=300\.0\), not .*neutral=315"):
        drlcouple.evaluate(run, episodes=1, overrides={"solver.command": python(HEATER, 300)})


@pytest.mark.parametrize("how", ["resetting", "listing"])
def test_a_parameter_may_be_for_the_task_alone(tmp_path, how):
    (tmp_path / "task.py").write_text("def reward(s, c, episode): return episode.params['weight']")
    keys = SMALL | {"task__reward": f"{tmp_path}/task.py:reward", "task__observe": ["x"]}
    train_on(python(READER, how), tmp_path / "a", **keys, task__params={"re": 1, "weight": 2})
    with pytest.raises(Error, match="has 'typo', which"):
        params = {"re": 1, "weight": 2, "typo": 3}
        train_on(python(READER, how), tmp_path / "b", **keys, task__params=params)


@pytest.mark.parametrize("how", ["resetting", "once", "listing"])
def test_an_unused_parameter_stops_training(tmp_path, how):
    with pytest.raises(Error, match="has 'viscosity', which neither"):
        params = {"re": 1, "viscosity": 2}
        train_on(python(READER, how), tmp_path / "run", **SMALL, task__params=params)


def test_an_unused_parameter_fails_the_check(tmp_path):
    task = "[task]\nepisode_steps = 5\nparams = { re = 1, viscosity = 2 }"
    checked = cli("check", write_case(tmp_path, python(READER), task) / "case.toml")
    assert checked.returncode and "'viscosity'" in checked.stderr


@pytest.mark.parametrize(
    ("how", "names"),
    [("early", ["late", "afterwards", "output"]), ("once", ["afterwards"]), ("listing", ["rare"])],
)
def test_no_false_alarm(tmp_path, how, names):
    keys = SMALL | {"task__params": dict.fromkeys(["re", *names], 1), "agent__steps": 20}
    train_on(python(READER, how), tmp_path / "run", **keys, agent__validate_episodes=1)


def test_evaluation_plays_each_held_out_start_once(tmp_path):
    solver = (
        "import drlcouple\n"
        "with drlcouple.connect({'u': drlcouple.Box(-1, 1)}) as link:\n"
        "  for e in link:\n"
        "    while e.exchange({'x': 0, 'reward': 2 ** e.pick_start(16)}): pass"
    )
    run = train_on(python(solver), tmp_path / "run", **SMALL)
    assert drlcouple.evaluate(run, episodes=4)["return"] == 5 * np.mean(2 ** np.arange(12, 16))
