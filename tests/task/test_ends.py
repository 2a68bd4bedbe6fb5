"""The four ways in which an episode ends, each from a real process to the learner."""

import numpy as np
import pytest

from drlcouple.store.run import Run
from running import python, rows, toy, train_on

SHORT = {
    "solver__count": 1,
    "task__observe": ["step"],
    "task__episode_steps": 6,
    "agent__steps": 15,
    "agent__validate_every": 0,
}


@pytest.mark.parametrize(
    ("fault", "end", "steps", "last_observed"),
    [
        ("terminated", "terminated", 3, 3),
        ("truncated", "truncated", 3, 3),
        ("goodbye", "truncated", 2, 2),
        ("SIGKILL", "lost", 2, 2),
        ("SIGTERM", "lost", 2, 2),
        ("hang", "lost", 2, 2),
        ("nan", "diverged", 3, 2),
        ("huge", "diverged", 3, 2),
        ("diverged", "diverged", 3, 2),
        ("raise", "diverged", 3, 2),
        ("exit", "diverged", 3, 2),
        ("SIGFPE", "diverged", 3, 2),
    ],
)
def test_end(tmp_path, rollouts, fault, end, steps, last_observed):
    command = toy("Counter", "--fault", fault, "--once", tmp_path / "marker")
    limit = {"solver__step_timeout": 2} if fault == "hang" else {}
    run = train_on(command, tmp_path / "run", **SHORT, **limit)

    first, second, *_ = rows(run)
    assert (first["end"], int(first["steps"])) == (end, steps)
    # After a divergence, 4 of the 6 steps are paid a quarter less than the worst healthy reward.
    assert float(first["return"]) == (2 + 4 * 0.75 if end == "diverged" else steps)
    assert (second["end"], second["steps"], second["return"]) == ("truncated", "6", "6.0")
    assert int(second["total_steps"]) == steps + 6

    segment = rollouts[0][0]
    assert (segment.end, len(segment)) == (end, steps)
    assert segment.observations[-1].item() == last_observed
    assert segment.final.ravel().tolist() == [False] * (steps - 1) + [
        end in ("terminated", "diverged")
    ]


def test_time_limit_keeps_the_true_last_observation(tmp_path, rollouts):
    train_on(toy("Counter"), tmp_path / "run", **SHORT)
    first, second, unfinished = rollouts[0]
    assert first.observations.ravel().tolist() == [0, 1, 2, 3, 4, 5, 6]
    assert (first.end, second.end, unfinished.end) == ("truncated", "truncated", None)
    assert not first.final.any()


def test_task_terminates(tmp_path):
    (tmp_path / "task.py").write_text(
        "def done(signals, controls):\n    return signals['step'] == 4"
    )
    run = train_on(
        toy("Counter"), tmp_path / "run", **SHORT, task__terminate=f"{tmp_path}/task.py:done"
    )
    assert [(row["end"], row["steps"]) for row in rows(run)] == [("terminated", "4")] * 3


def test_an_endless_episode_is_learned_from_and_saved(tmp_path, rollouts):
    run = train_on(toy("Drift"), tmp_path / "run", agent__steps=60, agent__rollout_steps=20)
    assert [[len(segment) for segment in rollout] for rollout in rollouts] == [[10, 10]] * 3
    assert rows(run) == []
    assert Run(run).checkpoint().facts.steps == 60


@pytest.mark.parametrize("growth", ["[1e10, 1e20, 1e30]", "3.0 ** np.arange(1, 60)"])
def test_the_run_up_to_a_blow_up_leaves_scaling_and_weights_sane(tmp_path, growth):
    script = f"""
import numpy as np, drlcouple
with drlcouple.connect({{"u": drlcouple.Box(-1, 1)}}) as link:
    for number, episode in enumerate(link):
        rng = np.random.default_rng(episode.seed)
        sizes = [1.0] * 30 + (list({growth}) + [np.nan] if number % 2 else [1.0] * 70)
        for size in sizes:
            signals = {{"p": size * (10 + rng.normal()), "reward": size * rng.random()}}
            if not episode.exchange(signals):
                break
"""
    run = train_on(
        python(script), tmp_path / "run", solver__count=1, task__episode_steps=90,
        agent__steps=400, agent__rollout_steps=11, agent__validate_every=0,
    )  # fmt: skip
    assert [row["end"] for row in rows(run)][:4] == ["truncated", "diverged"] * 2
    checkpoint = Run(run).checkpoint()
    _, mean, variance = checkpoint.scaling["observed"].ravel()
    assert (mean, variance) == pytest.approx((10, 1), abs=0.3)
    assert 0 < checkpoint.scaling["range"][0] < checkpoint.scaling["range"][1] < 1
    assert max(np.abs(array).max(initial=0) for array in checkpoint.weights.values()) < 10
