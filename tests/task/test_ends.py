"""The four ways in which an episode ends, each from a real process to the learner."""

import numpy as np
import pytest

from drlcouple import Error, evaluate
from drlcouple.case.reading import load_case
from drlcouple.check import check_case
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
        ("exit 0", "diverged", 3, 2),
        ("diverged", "diverged", 3, 2),
        ("raise", "diverged", 3, 2),
        ("exit", "diverged", 3, 2),
        ("SIGFPE", "diverged", 3, 2),
    ],
)
def test_end(tmp_path, rollouts, fault, end, steps, last_observed):
    command = toy("Counter", "--fault", fault, "--once", tmp_path / "marker")
    limit = {"solver__step_timeout": 2} if fault == "hang" else {}
    read = {"task__observe": ["step", "extra"]} if fault == "huge" else {}
    run = train_on(command, tmp_path / "run", **SHORT | read, **limit)

    first, second, *_ = rows(run)
    assert (first["end"], int(first["steps"])) == (end, steps)
    # Each step pays 1, but a missing one pays 0, and so does the run-up to a blow-up.
    assert float(first["return"]) == (1 if end == "diverged" else steps)
    assert first["short"] == str(int(end == "truncated"))
    assert (second["seed"] == first["seed"]) == (end == "lost")
    assert (second["end"], second["steps"], second["return"]) == ("truncated", "6", "6.0")
    # Without control this solver goes on, so leaving is learned as a blow-up is.
    if end == "truncated":
        end, steps = "diverged", 3
    assert int(second["total_steps"]) == steps + 6

    segment = rollouts[0][0]
    assert (segment.end, len(segment)) == (end, steps)
    assert segment.observations[-1, 0, 0] == last_observed
    assert segment.final.ravel().tolist() == [False] * (steps - 1) + [end != "lost"]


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
    for episode in link:
        rng = np.random.default_rng(episode.seed)
        sizes = [1.0] * 30 + (list({growth}) + [np.nan] if episode.seed % 2 else [1.0] * 70)
        for size in sizes:
            signals = {{"p": size * (10 + rng.normal()), "reward": size * rng.random()}}
            if not episode.exchange(signals):
                break
"""
    run = train_on(
        python(script), tmp_path / "run", solver__count=1, task__episode_steps=90,
        agent__steps=900, agent__rollout_steps=11, agent__validate_every=0,
    )  # fmt: skip
    outcomes = {(int(row["seed"]) % 2, row["end"]) for row in rows(run)}
    assert outcomes == {(0, "truncated"), (1, "diverged")}
    checkpoint = Run(run).checkpoint()
    _, mean, variance = checkpoint.scaling["observed"].ravel()
    assert (mean, variance) == pytest.approx((10, 1), abs=0.3)
    assert 0 < checkpoint.scaling["range"][0] < checkpoint.scaling["range"][1] < 1
    assert max(np.abs(array).max(initial=0) for array in checkpoint.weights.values()) < 10


def igniting(where="1", until="99"):
    """Its heat release leaps in the fourth step, `where` that holds, and is NaN from `until`."""
    return python(f"""
import numpy as np, drlcouple
with drlcouple.connect({{"u": drlcouple.Box(-1, 1)}}) as link:
    for episode in link:
        step, heat = 0, 0.5
        while controls := episode.exchange({{"step": step, "heat": heat, "reward": -1.0}}):
            step, u = step + 1, controls["u"]
            heat = np.nan if step >= {until} else 2e8 if step > 3 and {where} else 0.5
""")


def ends(run):
    return [row["end"] for row in rows(run)]


def test_a_signal_that_the_task_never_reads_ends_nothing_by_its_size(tmp_path):
    assert ends(train_on(igniting("u"), tmp_path / "run", **SHORT)) == ["truncated"] * 2


def test_what_the_uncontrolled_flow_does_is_not_absurd(tmp_path, caplog):
    keys = SHORT | {"task__observe": ["heat"], "agent__steps": 21}
    run = train_on(igniting(), tmp_path / "run", **keys)
    assert ends(run) == ["lost", "truncated", "truncated", "truncated"]
    caplog.clear()
    assert {episode["end"] for episode in evaluate(run)["episodes"]} == {"truncated"}
    assert caplog.messages[-2:] == [
        "These 4 seeds give only 1 distinct episode.",
        "4 of 4 episodes start as one in training did: not unseen.",
    ]
    assert "lost" not in caplog.text


@pytest.mark.parametrize("command", [igniting("u"), igniting(until="6")])
@pytest.mark.parametrize("validate_every", [0, None])
def test_a_run_in_which_every_episode_diverges_is_not_done(tmp_path, command, validate_every):
    keys = SHORT | {"task__observe": ["heat"], "agent__validate_every": validate_every}
    with pytest.raises(Error, match="no episode ran to its end: 3 diverged"):
        train_on(command, tmp_path / "run", **keys)
    assert not Run(tmp_path / "run").finished


@pytest.mark.parametrize("fault", ["SIGKILL", "reshape"])
def test_an_episode_that_is_lost_three_times_at_one_step_has_diverged(tmp_path, fault):
    keys = SHORT | {"solver__count": 2, "agent__steps": 60}
    run = train_on(toy("Counter", "--fault", fault, "--slot", 1), tmp_path / "run", **keys)
    tries = [row for row in rows(run) if row["solver"] == "1"][:3]
    assert [row["end"] for row in tries] == ["lost", "lost", "diverged"]
    assert len({row["seed"] for row in tries}) == 1


def test_a_blow_up_that_a_reset_leaves_behind_is_not_held_against_the_next_episode(tmp_path):
    command = python("""
import drlcouple
x = 0.0
with drlcouple.connect({"u": drlcouple.Box(-1, 1)}) as link:
    for episode in link:
        wild = float(episode.params.get("x", 0))
        while controls := episode.exchange({"step": x, "reward": -1.0}):
            x = wild if controls["u"] == 1 else x
""")
    run = train_on(command, tmp_path / "run", **SHORT, agent__noise=0.01)
    for x in ("nan", "1e12"):
        constants, overrides = [{"u": 1}, {"u": 0.5}], {"task.params.x": x}
        result = evaluate(run, episodes=2, constants=constants, overrides=overrides)
        played = [[(e["end"], e["steps"]) for e in c["episodes"]] for c in result["constants"]]
        assert played == [[("diverged", 1)] * 2, [("truncated", 6)] * 2]


def leaving(how, length="10"):
    """More control pays more, but above 0.5 the solver ends the episode, as it does at `length`."""
    return python(f"""
import drlcouple
with drlcouple.connect({{"u": drlcouple.Box(-1, 1)}}) as link:
    for episode in link:
        step, u, length = 0, 0.0, {length}
        while controls := episode.exchange(
            {{"x": step, "reward": u - 2}}, truncated=step == length or u > 0.5
        ):
            step, u = step + 1, float(controls["u"])
            if u > 0.5 and {how == "next"}:
                break
""")


@pytest.mark.parametrize("limit", [None, 10])
@pytest.mark.parametrize("how", ["next", "truncated"])
def test_an_agent_learns_not_to_drive_the_solver_out(tmp_path, how, limit):
    keys = {"task__episode_steps": limit, "agent__steps": 4000, "agent__validate_every": 0}
    episodes = rows(run := train_on(leaving(how), tmp_path / "run", **keys))
    short = [row for row in episodes[20:] if int(row["steps"]) < 10]
    assert short and all(row["short"] == "1" and float(row["return"]) < -15 for row in short)
    assert how != "next" or "0" in {row["steps"] for row in episodes}
    assert {episode["steps"] for episode in evaluate(run, last=True)["episodes"]} == {10}


def test_lengths_that_the_seed_sets_change_no_return(tmp_path, rollouts):
    keys = {"task__episode_steps": 10, "agent__steps": 400, "agent__noise": 0.001}
    run = train_on(leaving("next", "5 + episode.seed % 6"), tmp_path / "run", **keys)
    result = evaluate(run, episodes=12)
    for row in [*rows(run), *result["episodes"], *result["baseline_episodes"]]:
        assert float(row["return"]) == pytest.approx(-2 * int(row["steps"]), rel=0.1)
        assert int(row["short"]) == (int(row["steps"]) < 10)
    assert "diverged" not in {segment.end for rollout in rollouts for segment in rollout}


def test_check_notes_a_control_that_drives_the_solver_out():
    case = load_case(None, {"solver.command": leaving("next")}, learning=False)
    assert "leaves in step 1 of the episode with u at its upper bound" in check_case(case).text
