"""What async mode promises: solvers go on during updates, but only so far."""

import json
import threading
import time

import pytest

from drlcouple import Error
from drlcouple.training.pacing import AsyncPacing
from drlcouple_agents.ppo import PPO
from drlcouple_agents.sac import SAC
from running import toy, train_on, wait_until

ASYNC = {"agent__mode": "async", "task__episode_steps": 10, "agent__rollout_steps": 20}


def test_solvers_are_answered_during_an_update_up_to_the_bound(tmp_path, monkeypatch):
    steps, during_first_update = [], []
    complete, learn = AsyncPacing.complete, PPO.learn

    def blocked(self, segments, version, progress):
        if not version:
            assert threading.current_thread() is not threading.main_thread()
            wait_until(lambda: len(steps) >= 62)
            time.sleep(0.3)
            during_first_update.append(len(steps))
        return learn(self, segments, version, progress)

    monkeypatch.setattr(PPO, "learn", blocked)
    monkeypatch.setattr(AsyncPacing, "complete", lambda *a: (complete(*a), steps.append(1)))
    run = train_on(toy("Drift"), tmp_path / "run", **ASYNC, agent__steps=200, agent__max_lag=3)
    assert during_first_update == [3 * 20 + 2]
    summary = json.loads((run / "summary.json").read_text())
    assert summary["steps"] == 200
    assert 0 < summary["lag"] <= 3
    assert summary["learned"] > 0.9


def test_off_policy_holds_its_ratio_of_updates_to_steps(tmp_path, monkeypatch):
    updates, update = [], SAC.update
    monkeypatch.setattr(SAC, "update", lambda *a: (updates.append(1), update(*a))[1])
    keys = {"agent__steps": 300, "agent__warmup_steps": 100, "agent__updates_per_step": 0.25}
    train_on(toy("Drift"), tmp_path / "run", **ASYNC, agent__algo="sac", **keys)
    assert len(updates) == 50


def test_a_failure_in_the_learner_stops_the_run(tmp_path):
    with pytest.raises(Error, match=r"not finite: try a lower agent.learning_rate"):
        train_on(toy("Drift"), tmp_path / "run", **ASYNC, agent__learning_rate=1e30)
    assert (tmp_path / "run" / "last.safetensors").exists()
