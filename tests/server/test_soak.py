"""Supervision: a run goes on through kills, stops, hangs, NaNs and cut links."""

import pytest

from benchmarks.soak import FAULTS, SERVER_KILL, soak
from drlcouple.server import timeouts
from drlcouple.server.timeouts import Timeouts
from running import rows, toy, train_on

SMALL = {"task__episode_steps": 5, "agent__steps": 60, "agent__rollout_steps": 10}


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_short_soak(mode):
    faults = [name for name in FAULTS for _ in range(2 if name == SERVER_KILL else 3)]
    outcome = soak("ppo", mode, 5000, faults)
    assert outcome.faults.total() == len(faults) and outcome.left == 0
    # Only a NaN is the policy's fault.
    assert outcome.ends["diverged"] == outcome.nans > 0
    assert outcome.ends["lost"] > 3
    assert outcome.score > 0.3 * outcome.baseline


def test_a_hang_is_judged_against_the_usual_step_time(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(timeouts._LEAST_SECONDS, "step", 1.0)
    command = toy("Drift", "--fault", "hang", "--once", tmp_path / "hung")
    run = train_on(command, tmp_path / "run", **SMALL)
    assert "lost" in [row["end"] for row in rows(run)]
    assert "far longer than any before" in caplog.text


def test_limits_follow_each_solver_and_give_way():
    limits = Timeouts(None)
    assert limits.limit(0, "step") == float("inf")
    limits.note(0, "step", 3600)
    limits.note(1, "step", 0.1)
    assert [limits.limit(slot, "step") for slot in range(3)] == [72_000, 30, 360_000]
    limits.run_out(1, "step")
    assert limits.limit(1, "step") == 60
    limits.take_back(1)
    assert limits.limit(1, "step") == 30
    assert Timeouts(7).limit(0, "step") == 7
    assert Timeouts(7).limit(0, "step", writing=True) == 210


def test_a_reset_that_leaves_a_blow_up_in_place_gets_a_new_process(tmp_path):
    code = """
import drlcouple
x = 0.0
with drlcouple.connect({"u": drlcouple.Choice(2)}) as link:
    for episode in link:
        while episode.exchange({"x": x, "reward": 0}):
            x = x + 1 if x < 12 else float("nan")
"""
    (tmp_path / "solver.py").write_text(code)
    command = ["{python}", str(tmp_path / "solver.py")]
    run = train_on(command, tmp_path / "run", **SMALL, agent__validate_every=0)
    assert [row["end"] for row in rows(run) if row["solver"] == "0"][:6] == 2 * [
        *("truncated", "truncated", "diverged")
    ]
