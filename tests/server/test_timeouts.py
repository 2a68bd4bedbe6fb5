"""Every wait has a limit that follows the solver, and a slow step is no blow-up."""

import pytest

from drlcouple import Error, evaluate
from drlcouple.server import timeouts
from drlcouple.server.timeouts import Timeouts
from drlcouple.store.run import Run
from running import python, rows, toy, train_on

SMALL = {"task__episode_steps": 5, "agent__steps": 60, "agent__rollout_steps": 10}


def slow_in_tests(seconds):
    return python(f"""
import time, drlcouple
with drlcouple.connect({{"u": drlcouple.Box(-1, 1)}}) as link:
    for episode in link:
        step = 0
        while controls := episode.exchange({{"x": step, "reward": -1.0}}):
            step += 1
            if episode.purpose == "test" and step == 3 and controls["u"]:
                time.sleep({seconds})
""")


@pytest.fixture
def impatient(monkeypatch):
    """A step may take a third of a second, however busy the machine has made earlier ones."""
    monkeypatch.setattr(timeouts, "_FACTOR", 0.0)
    monkeypatch.setitem(timeouts._LEAST_SECONDS, "step", 0.3)


def test_limits_follow_each_solver():
    limits = Timeouts(None)
    assert [limits.limit(0, wait) for wait in ("start", "reset", "step")] == [3600, 86400, 86400]
    limits.note(0, "step", 3600)
    limits.note(1, "step", 0.1)
    assert [limits.limit(slot, "step") for slot in range(3)] == [72_000, 30, 360_000]
    assert Timeouts(7).limit(0, "step") == 7
    assert Timeouts(7).limit(0, "step", writing=True) == 210


def test_a_limit_that_has_grown_comes_down_again():
    limits = Timeouts(None)
    limits.note(0, "step", 0.1)
    for _ in range(12):
        assert limits.limit(0, "step") == 30
        limits.run_out(0, "step")
        assert limits.limit(0, "step") == 120
        limits.episode_over(0)
    limits.note(0, "step", 130)
    assert limits.limit(0, "step") == 2600
    for _ in range(40):
        limits.episode_over(0)
        limits.note(0, "step", 0.1)
    assert [limits.limit(slot, "step") for slot in range(2)] == [30, 30]


def test_a_hang_is_judged_against_the_usual_step_time(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(timeouts._LEAST_SECONDS, "step", 1.0)
    command = toy("Drift", "--fault", "hang", "--once", tmp_path / "hung")
    run = train_on(command, tmp_path / "run", **SMALL)
    assert "lost" in [row["end"] for row in rows(run)]
    assert "far longer than usual" in caplog.text


@pytest.mark.parametrize(
    ("seconds", "limit", "end", "steps"),
    [(2, {}, "truncated", 5), (600, {}, "lost", 2), (2, {"solver.step_timeout": 1}, "diverged", 3)],
)
def test_a_slow_step_diverges_only_by_the_users_limit(
    tmp_path, request, seconds, limit, end, steps
):
    run = train_on(slow_in_tests(seconds), tmp_path / "run", solver__count=1, **SMALL)
    request.getfixturevalue("impatient")
    result = evaluate(run, episodes=1, overrides=limit)
    [episode] = result["episodes"]
    assert (episode["end"], episode["steps"]) == (end, steps)
    assert episode["return"] == (-5 if steps == 5 else -2 - 3 * 1.25)


@pytest.mark.parametrize("hangs", [1, 3])
def test_after_a_resume_a_start_that_hangs_is_not_waited_for(tmp_path, monkeypatch, hangs):
    script = f"test -e {tmp_path}/hang && echo >> {tmp_path}/hung && "
    script += f'test $(wc -l < {tmp_path}/hung) -le {hangs} && sleep 600; exec "$@"'
    command, keys = ["sh", "-c", script, "sh", *toy("Drift")], SMALL | {"solver__count": 1}
    run = train_on(command, tmp_path / "run", **keys)
    assert 0 < Run(run).checkpoint(last=True).facts.waits["start"] < 60
    (tmp_path / "hang").touch()
    monkeypatch.setattr(timeouts, "_FACTOR", 0.0)
    monkeypatch.setitem(timeouts._LEAST_SECONDS, "start", 3.0 if hangs == 1 else 0.1)
    if hangs == 1:
        train_on(command, run, resume=True, **keys | {"agent__steps": 80})
        assert Run(run).checkpoint(last=True).facts.steps == 80
    else:
        with pytest.raises(Error, match="its start took over"):
            train_on(command, run, resume=True, **keys | {"agent__steps": 80})
    assert len((tmp_path / "hung").read_text()) == max(hangs, 2)
