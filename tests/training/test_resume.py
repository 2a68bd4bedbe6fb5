"""A run goes on from its checkpoint, whatever stopped it."""

import json
import os
import resource
import shlex
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import drlcouple
from benchmarks.soak import sound_rows
from drlcouple import Error
from drlcouple.agent import find_agent
from drlcouple.agent.spec import Part, Spec
from drlcouple.case.reading import load_case
from drlcouple.cli.cluster import submit
from drlcouple.cli.training import train
from drlcouple.evaluation.evaluate import evaluate
from drlcouple.store.run import Run
from running import CLI, SMALL, cli, python, rows, toy, train_on, wait_until, write_case
from teaching import answered, make_learner, saved


@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac", "td3"])
def test_a_restored_learner_goes_on_bit_for_bit(tmp_path, algo):
    keys = {"algo": algo, "hidden": [8], "steps": 200, "batch_size": 6}
    if algo != "ppo":  # the ring wraps, and a fraction of an update is owed
        keys |= {"warmup_steps": 5, "replay_size": 30, "updates_per_step": 0.7}
    choices = find_agent(algo).choices_only
    spec = Spec((Part("x", (3,)),), 1, () if choices else (0.0,), (3,) if choices else ())
    early, late = np.random.default_rng(0).normal(size=(2, 3, 13, 1, 3))

    def learn(learner, episodes):
        for seen in episodes:
            learner.learn([answered(learner, seen)])
        return learner.actor

    actor = learn(first := make_learner(spec, **keys), early)
    middle, straight = saved(first, spec, tmp_path / "file"), learn(first, late)
    second = make_learner(spec, middle, resume=True, **keys)
    probe = [np.ones((50, 3), np.float32), np.zeros((50, 0), np.float32)]
    probe.insert(1, np.random.default_rng(0).standard_normal((50, actor.policy.noise_size), "f"))
    np.testing.assert_equal(second.actor.policy.act(*probe), actor.policy.act(*probe))
    resumed = learn(second, late)
    np.testing.assert_equal(resumed.weights, straight.weights)
    assert (resumed.version, resumed.steps) == (6, 72)


def test_a_finished_run_stays_as_it_is_or_goes_further(tmp_path):
    run = train_on(toy("Drift"), tmp_path / "run", resume=True, **SMALL)
    first, best = rows(run), Run(run).best()
    assert rows(train_on(toy("Drift"), run, resume=True, **SMALL)) == first
    with pytest.raises(Error, match=r"agent.gamma = 0.99, which cannot change"):
        train_on(toy("Drift"), run, resume=True, agent__gamma=0.5)
    with (run / "episodes.csv").open("a") as file:
        file.write("8,0,5,-0.3")  # as a power cut leaves it
    train_on(toy("Drift"), run, resume=True, agent__steps=70, solver__count=1)
    assert sound_rows(run)[:8] == first
    assert rows(run)[-1]["total_steps"] == "70" and len(rows(run)) == 14
    assert Run(run).best().validation[0] >= best.validation[0]
    assert len({row["baseline_return"] for row in rows(run, "validation")}) == 1
    assert Run(run).case().agent.steps == evaluate(run, last=True)["policy_steps"] == 70


def test_a_run_that_never_began_starts_afresh(tmp_path):
    with pytest.raises(Error, match="before it connected"):
        train_on(toy("Misspelt"), tmp_path / "run", **SMALL)
    with pytest.raises(Error, match="pass --resume"):
        train_on(toy("Drift"), tmp_path / "run", **SMALL)
    assert len(rows(train_on(toy("Drift"), tmp_path / "run", resume=True, **SMALL))) == 8
    with pytest.raises(Error, match="never overwrites"):
        train_on(toy("Drift"), tmp_path, resume=True, **SMALL)


def sac_case(folder, steps, *arguments):
    agent = f"algo = 'sac'\nsteps = {steps}\nhidden = [16]\nwarmup_steps = 20\nbatch_size = 16"
    text = f"count = 2\n[task]\nepisode_steps = 5\n[agent]\n{agent}"
    write_case(folder, toy("Drift", *arguments), text)


def test_a_signal_loses_nothing_and_the_run_is_found_again(tmp_path):
    sac_case(tmp_path, 10**6)
    command = [*CLI, "train", "case.toml", "--seed", "3", "--mode", "async"]
    server = subprocess.Popen(command, cwd=tmp_path)
    try:
        wait_until(lambda: list(tmp_path.glob("runs/*/best.safetensors")))
        [run] = tmp_path.glob("runs/*")
        with pytest.raises(Error, match="still going"):
            train_on(toy("Drift"), run, case=tmp_path, resume=True)
    finally:
        server.send_signal(signal.SIGUSR1)
    assert server.wait(60) == 128 + signal.SIGUSR1
    last = Run(run).checkpoint(last=True, state=True)
    assert len(last.state["replay/reward"]) == last.facts.steps > 0
    assert not json.loads((run / "summary.json").read_text())["finished"]

    steps = last.facts.steps + 32
    done = cli("train", "case.toml", "--resume", "--steps", steps, cwd=tmp_path)
    sac_case(tmp_path, 1, "--no-such-option")  # the run keeps its own case
    assert "is complete" in cli("train", run, "--resume").stdout
    assert f"at step {last.facts.steps}" in done.stdout, done.stderr
    assert Run(run).checkpoint(last=True, state=True).state["replay/added"] == steps
    assert Run(run).case().agent.seed == 3 and sound_rows(run)


def test_each_case_file_of_a_folder_has_its_own_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = {}
    for file in (tmp_path / "moves.toml", tmp_path / "case.toml"):
        file.touch()
        runs[file.name] = train_on(toy("Drift"), None, case=file, **SMALL)
    for case, name in (("moves.toml", "moves.toml"), (".", "case.toml")):
        assert drlcouple.train(case, resume=True) == runs[name]
    with pytest.raises(Error, match=r"is a run of the case in .*moves.toml: check --out"):
        drlcouple.train("case.toml", runs["moves.toml"], resume=True)
    (tmp_path / "moves.toml").rename("renamed.toml")
    drlcouple.train("renamed.toml", runs["moves.toml"], resume=True)
    assert drlcouple.train("renamed.toml", resume=True) == runs["moves.toml"]


def test_after_a_mended_reward_the_best_policy_and_the_baseline_are_scored_again(tmp_path):
    (tmp_path / "task.py").write_text("def reward(s, c): return 5 + s['reward']")
    task = "[task]\nreward = 'task.py:reward'\nobserve = 'p'\ndesign = 'u'"
    case = write_case(tmp_path, toy("Drift"), task)
    run = train_on(toy("Drift"), tmp_path / "run", case=case, **SMALL)
    (run / "task/task.py").write_text("def reward(s, c): return s['reward'] + 5")
    train_on(toy("Drift", "--delay", 0), run, resume=True, agent__steps=50)
    assert Run(run).best().edition == Run(run).edition()
    assert not list(run.glob("*-1.csv"))
    best, earlier = Run(run).best(), rows(run, "validation")

    (run / "task/task.py").write_text("def reward(s, c): return s['reward']")
    train_on(toy("Drift"), run, resume=True, agent__steps=70)
    again, *later = scored = rows(run, "validation")
    assert rows(run, "validation-1") == earlier and later[-1]["total_steps"] == "70"
    assert int(again["total_steps"]) == best.steps
    assert float(again["return"]) == pytest.approx(best.validation[0] - 25)
    assert float(again["baseline_return"]) == pytest.approx(
        float(earlier[0]["baseline_return"]) - 25
    )
    assert Run(run).best().validation[0] == max(float(row["return"]) for row in scored)
    assert drlcouple.best_design(run)["value"] <= 0 < float(rows(run, "designs-1")[0]["value"])


def test_another_solver_is_scored_afresh_too(tmp_path):
    run = train_on(toy("Drift"), tmp_path / "run", **SMALL)
    code = Path(toy()[1]).read_text().replace('"reward": -(self.x**2)', '"reward": -9 - self.x**2')
    train_on(python(code, "Drift"), run, resume=True, agent__steps=50)
    assert Run(run).best().validation[0] < -45 < float(rows(run, "validation-1")[0]["return"])


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("episodes.csv", lambda data: data.replace(b",", b";"), "damaged in line 1: its columns"),
        ("validation.csv", lambda data: data + b"1,x,2,3\n", "validation.csv is damaged in line"),
        ("last.safetensors", None, "last.safetensors is missing"),
    ],
)
def test_what_keeps_a_run_from_going_on_is_named(tmp_path, file, damage, message):
    path = train_on(toy("Drift"), tmp_path / "run", **SMALL) / file
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    (path.parent / "last.previous.safetensors").unlink()
    with pytest.raises(Error, match=message):
        drlcouple.train(path.parent, resume=True, steps=50)


def test_a_full_disk_stops_the_run_and_spares_the_last_checkpoint(tmp_path):
    sac_case(tmp_path, 64)
    run = train_on(toy("Drift"), tmp_path / "run", case=tmp_path)
    room = (run / "last.safetensors").stat().st_size + 500  # the replay buffer will outgrow this

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    full = cli("train", tmp_path, "--out", run, "--resume", "--steps", 160, preexec_fn=limit)
    assert full.returncode == 1 and "cannot write" in full.stderr and "Traceback" not in full.stderr
    assert not [name for name in os.listdir(run) if "partial" in name]  # noqa: PTH208
    assert Run(run).checkpoint(last=True).facts.steps < 160
    train_on(toy("Drift"), run, case=tmp_path, resume=True)
    assert Run(run).checkpoint(last=True).facts.steps == 160 and sound_rows(run)


def test_edits_of_the_template_outlive_any_change_of_its_preparation(tmp_path, monkeypatch):
    monkeypatch.setenv("DRLCOUPLE_CACHE", str(tmp_path / "cache"))
    (flow := tmp_path / "flow").mkdir()
    (flow / "scheme").write_text("as written")
    command = ["sh", "-c", 'cat scheme > read; exec "$@"', "sh", *toy("Drift")]
    run = train_on(command, tmp_path / "run", solver__dir=str(flow), **SMALL)
    (run / "template/scheme").write_text("mended")

    def resume(steps, **keys):
        train_on(command, run, resume=True, agent__steps=steps, **keys)
        return (run / "solvers/0/read").read_text()

    assert resume(50, solver__env={"A": 1}) == "mended"  # a plain copy does not depend on it
    settings = (run / "run.json").read_bytes()
    for wrong in ({"solver__prepare": "false"}, {"solver__dir": str(tmp_path / "absent")}):
        with pytest.raises(Error, match=r"solver\.(prepare|dir)"):
            resume(60, **wrong)
        assert (run / "run.json").read_bytes() == settings
        assert (run / "template/scheme").read_text() == "mended"
    assert resume(60, solver__prepare="touch mesh") == "as written"
    assert (run / "template/mesh").exists() and (run / "template-1/scheme").read_text() == "mended"


def test_edits_of_the_template_outlive_a_fresh_start(tmp_path):
    (flow := tmp_path / "flow").mkdir()
    with pytest.raises(Error, match="before it connected"):
        train_on(toy("Misspelt"), run := tmp_path / "run", solver__dir=str(flow), **SMALL)
    (run / "template/scheme").write_text("mended")
    train_on(toy("Drift"), run, resume=True, solver__dir=str(flow), **SMALL)
    assert (run / "template-1/scheme").read_text() == "mended"


def test_sizes_of_zero_are_chosen_anew_and_a_run_stands_for_its_case(tmp_path):
    run = train_on(toy("Drift"), tmp_path / "run", agent__batch_size=7, **SMALL)
    zeros = ["--set", "agent.rollout_steps=0", "--set", "agent.batch_size=0", "--steps", "50"]
    script = CliRunner().invoke(submit, [str(run), "--resume", "--time=9", "--dry-run", *zeros])
    assert script.exit_code == 0, script.exception
    [line] = (line for line in script.output.splitlines() if "drlcouple train" in line)
    words = shlex.split(line.removesuffix("&"))
    assert CliRunner().invoke(train, words[words.index("train") + 1 :]).exit_code == 0
    agent, usual = Run(run).case().agent, load_case(None).resolved(2).agent
    assert (agent.rollout_steps, agent.batch_size, len(rows(run))) == (400, usual.batch_size, 10)
    with pytest.raises(Error, match="leave out --out"):
        train_on(toy("Drift"), tmp_path / "elsewhere", case=run, resume=True)
