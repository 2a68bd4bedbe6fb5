"""Supervision: a run goes on through faults of every kind."""

import pytest

from benchmarks.soak import RESTARTS, SIGNALS, soak
from running import rows, train_on

SMALL = {"task__episode_steps": 5, "agent__steps": 60, "agent__rollout_steps": 10}


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_short_soak(mode):
    faults = [*SIGNALS, *SIGNALS, *RESTARTS]
    outcome = soak("ppo", mode, 5000, faults)
    assert outcome.faults.total() == len(faults) and outcome.left == 0
    # Only a NaN and an exit without a goodbye are the policy's fault.
    assert outcome.ends["diverged"] == outcome.blow_ups > 0
    assert outcome.ends["lost"] > 3
    assert outcome.score > 0.3 * outcome.baseline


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
