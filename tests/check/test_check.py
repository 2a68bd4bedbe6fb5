"""`check` names each fault in a solver made to have it, and lets oddities be."""

import math
import os

import pytest

from drlcouple.case.reading import load_case
from drlcouple.check import check_case
from drlcouple.check.timing import Timing
from drlcouple.system.wording import duration
from running import cli, dotted, python, solver, toy, write_case

pytestmark = pytest.mark.usefixtures("temporary")


def check(*flaws, seconds=math.inf, **keys):
    command = solver("flawed", *flaws)
    settings = {"solver.command": command, "task.observe": ["p"], "task.episode_steps": 60}
    return check_case(load_case(None, settings | dotted(keys)), seconds)


def said(result):
    return [f"{finding.level}: {finding.what}" for finding in result.findings]


@pytest.mark.parametrize(
    ("flaw", "words"),
    [
        ("stuck", "The control fan has no effect on any signal"),
        ("unwired", "The control heat[1] has no effect on any signal"),
        ("blind", "The control fan changes the signals, but has no effect on the reward"),
        ("dead", "A dead probe: p[1] never changed"),
        ("frozen", "A dead probe: p never changed"),
        ("unseeded", "A reset does not replay: with the same seed and controls, 'p' differs"),
        ("stale", "A reset does not replay"),
        ("constant", "The reward is constant: it was 1 at every step"),
        ("nan", "The reward is not finite"),
        ("explodes", "episode with heat at its upper bound: signal 'p' is not finite"),
        ("crashes", "episode with heat at its lower bound: it exited with status 3"),
        ("picky", "The solver fails at the start of the episode with random controls, from anoth"),
        ("unstable", "fails in step 7 of the episode with neutral controls: signal 'p' has reach"),
    ],
)
def test_each_fault_is_named_and_nothing_else(flaw, words, temporary):
    result = check(flaw)
    [finding] = result.findings
    assert finding.level == "fault" and words in finding.what
    assert result.text.endswith("Found 1 fault.")
    assert ("the pressure solver gave up" in result.text) == (flaw == "crashes")
    [log] = temporary.glob("*/check-0.log")
    assert str(log.parent) in result.text


@pytest.mark.parametrize(
    "oddities",
    [
        "",
        "delayed planar",
        "walls sparse",
        "chaotic",
        "constant falls",
        "force",
        "phased",
        "switched",
    ],
)
def test_what_is_legitimate_is_no_fault(oddities, temporary):
    result = check(*oddities.split())
    assert said(result) == []
    assert ("replays exactly" in result.text) == (oddities != "chaotic")
    assert not list(temporary.iterdir())


def test_a_cost_in_the_reward_does_not_hide_a_control_without_effect(tmp_path):
    (task := tmp_path / "task.py").write_text(
        "def reward(signals, controls):\n"
        "    return -signals['p'].std() - (controls['heat'] ** 2).sum() - controls['fan']\n"
    )
    assert said(check("unwired", task__reward=f"{task}:reward")) == [
        "fault: The control heat[1] has no effect on any signal."
    ]
    assert said(check("unwired", "cost")) == [
        "note: The control heat[1] changes the reward, but no other signal."
    ]


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_python_reward_that_is_not_finite_is_told_from_a_blow_up(tmp_path):
    (task := tmp_path / "task.py").write_text(
        "def reward(signals, controls):\n    return (signals['p'][0] - 2e5) ** 0.5\n"
    )
    [finding] = check(task__reward=f"{task}:reward").findings
    assert "The reward is not finite in step 1 of the episode with neutral" in finding.what


def test_a_fixed_parameter_that_is_observed_is_no_dead_probe():
    assert not [line for line in said(check("frozen", task__params={"p": 1})) if "dead" in line]


def test_a_dead_probe_that_is_not_observed_is_no_fault():
    result = check("dead", task__observe=["p[::2]"], task__history=3, task__observe_control=True)
    assert said(result) == []
    assert "observed as p[::2]" in result.text


def test_a_step_that_never_ends_is_a_fault():
    [finding] = check("hangs", solver__step_timeout=3).findings
    assert "lost in step 15 of the episode with heat, fan at their upper bound" in finding.what


def test_short_episodes_cannot_be_sure_of_a_delayed_control():
    result = check("delayed", seconds=0)
    assert said(result) == ["unsure: The control heat has no effect on any signal."]
    assert "cut at 3 steps" in result.text and "--whole" in result.findings[0].advice


def test_restarts_are_reported_with_their_reason_and_cost():
    [finding] = check("once", seconds=0).findings
    assert finding[:2] == ("note", "Each episode needs a new process: the mesh moves.")
    assert "A restart takes" in finding.advice


def test_a_restart_now_and_then_is_not_said_of_each_episode():
    assert said(check("tires")) == ["note: Some episodes need a new process: the mesh moves."]


SOLVER = """
import numpy as np, drlcouple
with drlcouple.connect({{"u": drlcouple.Box(0, 1, (2,))}}) as link:
    for episode in link:
        u = np.zeros(2)
        while controls := episode.exchange({signals}):
            u = controls["u"]
"""


def said_of(signals, **keys):
    command = python(SOLVER.format(signals=signals))
    return said(check_case(load_case(None, {"solver.command": command} | dotted(keys))))


@pytest.mark.parametrize(
    ("columns", "found"),
    [
        ("u, -u, 0 * u", []),
        ("u, -u, 0 * u, u", ["fault: A dead probe: U[:, 2] never changed"]),
    ],
)
def test_each_agents_vector_may_lie_in_a_plane(columns, found):
    signals = f"dict(U=np.stack([{columns}], 1), reward=u)"
    lines = said_of(signals, task__per_agent=True, task__episode_steps=5, task__observe="U")
    assert [line.partition(", whatever")[0] for line in lines] == found


def test_a_design_value_that_matters_only_with_another_is_alive():
    assert said_of("dict(reward=u[0] * u[1])", task__design=True, task__episode_steps=1) == []


def test_many_agents_are_checked_together():
    keys = {"solver.command": toy("Flock"), "task.per_agent": True, "task.episode_steps": 5}
    assert said(check_case(load_case(None, keys | {"task.observe": "x"}))) == []


def test_the_estimate_counts_resets_validation_and_solvers():
    timing = Timing(start=5, step=2, reset=20, episode_steps=40)
    assert timing.run(4000, solvers=4, validated=False) == 5 + 100 * 100 / 4
    assert timing.run(4000, solvers=4, validated=True) == pytest.approx(5 + 110 * 100 / 4)
    shown = [duration(seconds) for seconds in (0.00123, 42, 600, 9000, 432000)]
    assert shown == ["1.23 ms", "42 s", "10 minutes", "2.5 hours", "5.0 days"]


def case_with(folder, *flaws):
    text = "count = 3\n[task]\nobserve = 'p'\nepisode_steps = 20\n[agent]\nsteps = 900"
    return write_case(folder, solver("flawed", *flaws), text)


def test_the_command_shows_the_ranges_and_needs_no_torch(tmp_path):
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = cli("check", case_with(tmp_path), "--whole", env=env)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 0 and lines[-1] == "Found no fault."
    assert {"heat (2,) -1 to 1 0", "fan () choices 0 to 2 0"} <= set(lines)
    assert any(line.startswith("p (2,) 100000.0") and line.endswith("observed") for line in lines)
    assert "Training for 900 steps on 3 solvers will take about" in done.stdout
    assert "numpy" in done.stderr and "torch" not in done.stderr


@pytest.mark.parametrize(("option", "status"), [("--whole", 1), ("--seconds=0", 3)])
def test_the_exit_status_tells_a_fault_from_a_doubt(tmp_path, option, status):
    assert cli("check", case_with(tmp_path, "stuck"), option).returncode == status
