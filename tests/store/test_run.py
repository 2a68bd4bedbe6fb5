"""The run folder, evaluation from it, and the one-off preparation of a case."""

import json
import math
import shutil
import subprocess
import sys

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import drlcouple
from benchmarks.parity import TEST_SEEDS
from drlcouple import Error
from drlcouple.case.reading import build_case, load_case
from drlcouple.evaluation.evaluate import evaluate
from drlcouple.launch.preparation import prepares_alike
from drlcouple.store.run import Run
from running import SMALL, cli, rows, served_by, toy, train_on, write_case


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train_on(
        toy("Drift", "--interval", 0.1), tmp_path_factory.mktemp("runs") / "run", **SMALL
    )


def test_a_run_stands_alone_and_leaves_the_case_untouched(tmp_path, caplog):
    case = tmp_path / "case"
    (case / "flow").mkdir(parents=True)
    (case / "flow" / "mesh").write_text("cells")
    (case / "bonus.txt").write_text("3")
    (case / "shared.py").write_text("def double(x): return 2 * x")
    (case / "task.py").write_text(
        "from pathlib import Path\nfrom shared import double\n"
        "BONUS = float(Path(__file__).with_name('bonus.txt').read_text())\n"
        "def reward(signals, controls): return double(BONUS)"
    )
    (case / "case.toml").write_text("solver.dir = 'flow'\ntask.reward = 'task.py:reward'")
    before = contents(case)
    command = ["sh", "-c", 'echo changed >> mesh; exec "$@"', "sh", *toy("Drift")]
    run = train_on(command, tmp_path / "run", case=case / "case.toml", **SMALL)
    assert contents(case) == before
    assert (run / "solvers/1/mesh").read_text() == "cellschanged\n"

    (case / "flow" / "mesh").write_text("edited")
    train_on(command, run, case=run, resume=True, agent__steps=50)
    assert (run / "solvers/1/mesh").read_text() == "cellschanged\n"
    train_on(command, run, case=run, resume=True, agent__steps=60, solver__dir="flow/")
    assert (run / "solvers/1/mesh").read_text() == "editedchanged\n"

    shutil.rmtree(case)
    assert evaluate(run.rename(tmp_path / "moved"))["return"] == 30
    assert "distinct episode" not in caplog.text  # its starts differ, though its returns do not


def test_parameters_come_back_from_a_run_as_they_went_in(tmp_path):
    params = {"top": math.inf, "range": [-math.inf, 0.0], "none": math.nan, "word": "inf"}
    keys = SMALL | {"task__params": params, "task__divergence": math.inf}
    run = train_on(toy("Drift", "--log", log := tmp_path / "log"), tmp_path / "run", **keys)
    train_on(toy("Drift", "--log", log), run, resume=True, **keys | {"agent__steps": 50})
    evaluate(run, episodes=1)
    sent = {json.dumps(json.loads(line)[2]) for line in log.read_text().splitlines()}
    assert sent == {json.dumps(params)}
    json.loads((run / "run.json").read_text(), parse_constant=pytest.fail)
    assert drlcouple.report(run).is_file()


def test_setting_one_parameter_keeps_the_function_that_draws_the_others(tmp_path):
    (tmp_path / "task.py").write_text("def draw(seed, purpose): return {'re': 1, 'for': purpose}")
    command, keys = toy("Drift", "--log", log := tmp_path / "log"), SMALL | {"agent__steps": 10}
    run = train_on(command, tmp_path / "run", **keys, task__params=f"{tmp_path}/task.py:draw")
    evaluate(run, episodes=1, overrides={"task.params.re": 40})
    assert json.loads(log.read_text().splitlines()[-1])[2] == {"re": 40, "for": "test"}
    table = {"task": {"params": {"re": 1}, "pinned": {"re": 2}}}
    assert build_case(table, tmp_path, {"task.params.re": 3}).task.fixed_params == {"re": 3}


def test_a_script_above_the_case_is_not_stored_outside_the_run(tmp_path):
    (case := tmp_path / "cases/a").mkdir(parents=True)
    write_case(case, toy("Counter"), "[task]\nreward = 'study.py:reward'\nobserve = 'step'")
    (case / "study.py").write_text("def reward(s, c): return 1")
    (tmp_path / "study.py").write_text("import drlcouple; drlcouple.train('.', 'run', steps=2)")
    before = contents(case)
    subprocess.run([sys.executable, "../../study.py"], cwd=case, check=True)
    assert {file: file.read_bytes() for file in before} == before


@pytest.mark.parametrize(
    ("overrides", "key"),
    [
        ({"agent.ppo.scaling": False}, "agent.scaling"),
        ({"task": {"observe_control": True}}, "task.observe_control"),
        ({"task.history": 2}, "task.history"),
    ],
)
def test_what_the_policy_sees_cannot_be_changed_by_any_spelling(run, overrides, key):
    with pytest.raises(Error, match=f"{key} cannot be changed after training"):
        evaluate(run, overrides=overrides)


def test_the_benchmarks_peer_plays_the_episodes_of_eval(run, tmp_path):
    result = evaluate(shutil.copytree(run, tmp_path / "run"), None, len(TEST_SEEDS), only="policy")
    assert [episode["seed"] for episode in result["episodes"]] == TEST_SEEDS


def test_folders_of_data_reach_the_solver_and_the_run_whole(tmp_path):
    for name in ("flow/config/run.json", "flow/config/mesh", "tables/deep/cd.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("data")
    write_case(tmp_path, toy("Drift"), "dir = 'flow'\n[task]\nfiles = ['tables']")
    run = train_on(toy("Drift"), tmp_path / "flow/run", case=tmp_path, **SMALL)
    assert (run / "task/tables/deep/cd.txt").read_text() == "data"
    assert sorted(path.name for path in run.glob("template/**/*")) == [
        "config",
        "mesh",
        "run.json",
    ]


def test_a_preparation_depends_on_its_conda_environment():
    one, other = (load_case(None, {"solver.prepare": "mesh", "solver.conda": f}) for f in "ab")
    assert not prepares_alike(one, other)


def test_a_run_that_travels_with_its_case_belongs_to_that_case(tmp_path):
    (first := tmp_path / "first").mkdir()
    write_case(first, command := toy("Drift", "--log", "{case}/log"))
    run = train_on(command, first / "runs/a", case=first, **SMALL)
    second = shutil.copytree(first, tmp_path / "second")
    other = shutil.copytree(first, tmp_path / "other")
    write_case(other, "another solver")
    for folder, case in ((second, second), (other, first)):
        evaluate(copy := (folder / "runs/a").rename(folder / "runs/b"), episodes=1)
        assert (copy / "case/log").read_text().count('"test"') == 2
        assert Run(copy).case().folder == case and Run(copy).edition() == Run(run).edition()
    alone = run.rename(tmp_path / "alone")
    shutil.rmtree(first)
    assert Run(other / "runs/b").case().folder == other
    evaluate(alone, episodes=1)

    header = json.loads((alone / "run.json").read_text())
    del header["home"]  # as before version 0.4
    (alone / "run.json").write_text(json.dumps(header))
    with pytest.raises(Error, match=r"first, which does not exist.*--case"):
        evaluate(alone)


def test_a_script_with_windows_line_endings_is_named(tmp_path):
    (script := tmp_path / "mesh.sh").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    script.chmod(0o755)
    with pytest.raises(Error, match="Windows line endings"):
        train_on(toy("Drift"), tmp_path / "run", solver__prepare=str(script))


def test_exec_gives_a_command_the_solvers_environment(tmp_path):
    (tmp_path / "case.toml").write_text("solver.env.FLOW = '{case}/flow'")
    env = served_by("connection")
    done = cli("exec", tmp_path, "sh", "-c", "echo $FLOW $DRLCOUPLE_SERVER; exit 3", env=env)
    assert (done.stdout, done.returncode) == (f"{tmp_path}/flow connection\n", 3)


def test_a_run_never_overwrites_another(run):
    before = contents(run)
    with pytest.raises(Error, match="never overwrites"):
        train_on(toy("Drift"), run, **SMALL)
    assert contents(run) == before


def test_the_record(run):
    episodes = rows(run)
    assert list(episodes[0])[:7] == [
        "episode",
        "solver",
        "steps",
        "return",
        "end",
        "total_steps",
        "seconds",
    ]
    assert [int(row["episode"]) for row in episodes] == list(range(8))
    assert episodes[-1]["total_steps"] == "40"
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    logged = [event.value for event in events.Scalars("validation/return")]
    assert logged == pytest.approx([float(row["return"]) for row in rows(run, "validation")])
    assert {"episode/return", "train/value_loss"} <= set(events.Tags()["scalars"])


def test_the_best_policy_is_kept_when_the_reward_collapses(tmp_path):
    code = "calls = []\ndef reward(*_):\n    calls.append(1)\n    return -(len(calls) > 100)"
    (tmp_path / "task.py").write_text(code)
    keys = SMALL | {"agent__steps": 100, "agent__validate_every": 10}
    run = train_on(
        toy("Drift"), tmp_path / "run", **keys, task__reward=f"{tmp_path}/task.py:reward"
    )
    good = [int(row["total_steps"]) for row in rows(run, "validation") if float(row["return"]) == 0]
    assert evaluate(run)["policy_steps"] == max(good) < 100
    assert evaluate(run, last=True)["policy_steps"] == 100


def test_another_case_replaces_the_solver_and_the_length_only(run, tmp_path):
    log = tmp_path / "log"

    def other(interval):
        command = toy("Drift", "--interval", interval, "--log", log)
        text = (
            f"solver.command = {command}\n[task]\nepisode_steps = 9\nhistory = 4\nparams.re = 150"
        )
        (tmp_path / "case.toml").write_text(text)
        return tmp_path / "case.toml"

    evaluate(run, other(0.1), 1, tmp_path / "saved")
    assert json.loads(log.read_text().splitlines()[0])[2] == {"re": 150}
    baseline = np.load(tmp_path / "saved/baseline-0/trajectory.npz")
    assert baseline["controls/u"].tolist() == [[4.0]] * 9
    assert baseline["rewards"] == pytest.approx(-((baseline["signals/p"][:, 0] - 1e5) ** 2))
    with pytest.raises(Error, match=r"control interval is 0.2, not 0.1"):
        evaluate(run, other(0.2))
    assert evaluate(run, other(0.2), force=True)["episodes"][0]["steps"] == 9


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("run.json", lambda data: data.replace(b'"format": 2', b'"format": 99'), "99.*upgrade"),
        ("run.json", lambda data: data[:50], "run.json is damaged"),
        ("best.safetensors", lambda data: data[:-50], "best.safetensors is damaged"),
    ],
)
def test_a_damaged_or_newer_run_is_named(run, tmp_path, file, damage, message):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / file).write_bytes(damage((copy / file).read_bytes()))
    with pytest.raises(Error, match=message):
        evaluate(copy)


def test_preparation_is_reused_until_an_input_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("DRLCOUPLE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "flow").mkdir()
    (tmp_path / "mesh.py").write_text(
        "import shutil, sys\nshutil.copy('geometry', 'mesh')\nprint(file=open(sys.argv[1], 'a'))"
    )
    count = tmp_path.with_suffix(".count")
    prepare = [sys.executable, "{case}/mesh.py", str(count)]
    (tmp_path / "case.toml").write_text(f"[solver]\ndir = 'flow'\nprepare = {prepare}")

    def train(name):
        return train_on(
            toy("Drift"), tmp_path / "flow" / name, case=tmp_path / "case.toml", **SMALL
        )

    with pytest.raises(Error, match=r"(?s)solver.prepare exited with status 1.*geometry"):
        train("failed")
    for number, (geometry, times) in enumerate([("round", 1), ("round", 1), ("square", 2)]):
        (tmp_path / "flow" / "geometry").write_text(geometry)
        assert (train(f"run{number}") / "template/mesh").read_text() == geometry
        assert len(count.read_text()) == times
    assert not (tmp_path / "flow" / "mesh").exists()
