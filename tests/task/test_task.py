"""From signals to observations and rewards, and from actions to controls."""

import numpy as np
import pytest

from drlcouple import Box, Choice, Error
from drlcouple.case.reading import build_case
from drlcouple.case.usercode import UserCode
from drlcouple.errors import SolverError
from drlcouple.task.episode import Episode, Plan
from drlcouple.task.sizes import DivergedError, UsualSizes, measure
from drlcouple.task.task import Task
from drlcouple.wire.controls import describe_controls
from running import dotted

SIGNALS = {"p": np.arange(4.0), "u": np.arange(6.0).reshape(3, 2), "reward": np.array(1.0)}
JET = {"jet": Box(-2, 6, shape=(1,))}


def make_task(folder, code="", **keys):
    (folder / "task.py").write_text(code)
    case = build_case({"task": dotted(keys)}, folder)
    return Task(case, UserCode(case))


def join(task, controls=JET, signals=SIGNALS, interval=None):
    declaration = task.admit({"controls": describe_controls(controls), "interval": interval})
    task.check(declaration, signals)
    return declaration


def test_picking_scaling_history_and_the_last_control(tmp_path):
    task = make_task(
        tmp_path, observe=["u[::2, 1]", "p[[3]]"], scale={"p": 10}, history=2, observe_control=True
    )
    declaration = join(task)
    first = task.observe(declaration, SIGNALS, declaration.actions.neutral, None)
    assert first.tolist() == [[1, 5, 30, 0] * 2]
    later = {name: -value for name, value in SIGNALS.items()}
    second = task.observe(declaration, later, {"jet": np.array([4.0])}, first)
    assert second.tolist() == [[1, 5, 30, 0, -1, -5, -30, 4]]


def test_by_default_everything_but_the_reward_is_observed(tmp_path):
    task = make_task(tmp_path)
    join(task, signals=dict(reversed(SIGNALS.items())))
    assert [part.name for part in task.interface.spec.parts] == ["p", "u"]


def test_controls_are_in_the_solvers_units_and_within_bounds(tmp_path):
    controls = {"valve": Choice(3), "jet": Box([2, -1, 0], [6, 3, 1])}
    actions = join(make_task(tmp_path), controls).actions
    result = actions.controls(np.array([[-7, 0.5, 1.001, 2]], np.float32))
    assert (result["jet"].tolist(), result["valve"]) == ([2, 2, 1], 2)
    assert (actions.neutral["jet"].tolist(), actions.neutral["valve"]) == ([4, 0, 0], 0)


def test_levels_cut_a_box_into_choices(tmp_path):
    actions = join(make_task(tmp_path, levels=5, neutral={"jet": 1})).actions
    assert [actions.controls(np.array([[n]]))["jet"][0] for n in range(5)] == [-2, 0, 2, 4, 6]
    assert (actions.choices, actions.neutral["jet"]) == ([5], [1])


def test_a_reward_may_change_its_arguments(tmp_path):
    code = "def reward(s, c):\n    s['p'] -= c['jet']\n    return s['p'][0]"
    task = make_task(tmp_path, code, observe="p", reward="task.py:reward")
    assert task.reward(
        Episode(Plan("test", ()), join(task)), SIGNALS, {"jet": np.array([3.0])}
    ) == [-3]
    assert SIGNALS["p"][0] == 0


def test_parameters_can_be_drawn_from_the_seed(tmp_path):
    code = "import numpy as np\ndef draw(seed, purpose):\n"
    code += "    return {'re': np.float32(seed), 'v': np.ones(2), 'for': purpose}"
    task = make_task(tmp_path, code, params="task.py:draw")
    assert task.params(7, "test") == {"re": 7, "v": [1, 1], "for": "test"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"observe": ["pp"]}, "no signal 'pp'.*did you mean p"),
        ({"observe": ["p[9]"]}, r"'p\[9\]' does not fit"),
        ({"observe": ["p[open('x')]"]}, "is not a name or an index"),
        ({"reward": "gain"}, "there is no reward"),
        ({"reward": "task.py"}, "must be like 'task.py:reward'"),
        ({"reward": "task.py:rewrd"}, "no function or class 'rewrd'; did you mean reward"),
        ({"reward": "missing.py:reward"}, "missing.py, which does not exist"),
        ({"reward": "task.py:reward"}, "task.observe must say which"),
        ({"scale": {"q": 2}}, "task.scale: 'q' is not observed"),
        ({"neutral": {"jet": 7}}, "does not fit the control"),
        ({"per_agent": True}, "first axis must count the 1 agents"),
    ],
)
def test_a_task_that_does_not_fit_says_why(tmp_path, keys, message):
    with pytest.raises(Error, match=message):
        join(make_task(tmp_path, "def reward(signals, controls): ...", **keys))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"signals": SIGNALS | {"p": np.zeros(5)}}, r"signal 'p' has shape \(5,\), not \(4,\)"),
        ({"signals": SIGNALS | {"u": np.zeros((2, 3))}}, r"signal 'u' has shape \(2, 3\)"),
        ({"controls": {"jet": Box(-2, 7, shape=(1,))}}, r"control 'jet' is Box\(-2.0, 7.0"),
        ({"controls": {"jets": JET["jet"]}}, r"the controls are \['jets'\]"),
        ({"interval": 0.2}, "control interval is 0.2, not 0.1"),
    ],
)
def test_a_solver_that_differs_is_refused_by_name(tmp_path, other, message):
    task = make_task(tmp_path)
    join(task, interval=0.1)
    with pytest.raises(SolverError, match=message):
        join(task, **other)


@pytest.mark.parametrize(
    ("sizes", "calm"),
    [
        ([0, 0, 5e7], [True, True, True]),
        ([1e-15, 1e-14, 0.3], [True, True, False]),
        ([2.5e25, 2.6e25], [True, True]),
        ([1, 1e5, 1], [True, False, True]),
    ],
)
def test_a_signal_that_wakes_up_or_is_always_large_has_not_diverged(sizes, calm):
    usual = UsualSizes(1e6)
    assert [usual.calm({"p": size}) for size in sizes] == calm


def test_a_million_times_the_usual_size_has_diverged():
    usual = UsualSizes(1e6)
    assert usual.calm(measure({"p": np.array([1e5, 0])}, "p"))
    with pytest.raises(DivergedError, match="'p' has reached 2e"):
        usual.calm(measure({"p": np.array([0, -2e11])}, "p"))
