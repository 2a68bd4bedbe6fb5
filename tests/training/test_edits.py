"""A run uses its own copy of the case, and takes the case's edits only when told to."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner

import drlcouple
from drlcouple import Error
from drlcouple.cli.cluster import submit
from drlcouple.store.run import Run
from drlcouple.training.submitting import queue
from running import rows

FILES = {
    "solver.py": """
from pathlib import Path
import drlcouple
from physics import GAIN
with drlcouple.connect({"u": drlcouple.Box(-1, 1)}) as link:
    for episode in link:
        size = float((Path(__file__).parent / "meshes" / f"{'a'}.txt").read_text())
        while episode.exchange({"x": GAIN * size * float(Path("scheme").read_text())}):
            pass
""",
    "physics.py": "GAIN = 2",
    "meshes/a.txt": "3",
    "flow/scheme": "1",
    "task.py": """
from pathlib import Path
def reward(signals, controls):
    import weights
    return signals["x"] * weights.W + float(Path(__file__).with_name("bonus.txt").read_text())
def other(signals, controls):
    return -1.0
""",
    "weights.py": "W = 1",
    "bonus.txt": "4",
    "notes.txt": "",
    "case.toml": """[solver]
command = "{python} {case}/solver.py"
dir = "flow"
count = 1
env = { KEY = "secret" }
[task]
reward = "task.py:reward"
episode_steps = 1
[agent]
steps = 1000
rollout_steps = 4
validate_episodes = 1
""",
}


def write(case):
    for name, text in FILES.items():
        (case / name).parent.mkdir(parents=True, exist_ok=True)
        (case / name).write_text(text)
    return case


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def baseline(run):
    return float(rows(run, "validation")[-1]["baseline_return"])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    case = write(tmp_path_factory.mktemp("edits") / "case")
    drlcouple.train(case, case / "run", steps=4)
    return case


@pytest.fixture
def case(trained, tmp_path):
    resume(copy := shutil.copytree(trained, tmp_path / "case"))  # which binds the run to the copy
    return copy


def resume(case, **options):
    return drlcouple.train(case, case / "run", resume=True, **options)


def test_a_run_needs_nothing_of_its_case(tmp_path):
    case = write(tmp_path / "case")
    run = drlcouple.train(case, tmp_path / "run", steps=4)
    assert not list(run.rglob("notes.txt"))
    (case / "physics.py").write_text("GAIN = 0")
    assert drlcouple.evaluate(run, episodes=1)["return"] == 10
    assert drlcouple.evaluate(run, case, episodes=1)["return"] == 4
    shutil.copy(case / "solver.py", case / "second.py")
    second = {"solver.command": "{python} {case}/second.py"}
    assert drlcouple.evaluate(run, episodes=1, overrides=second)["return"] == 4
    shutil.rmtree(case)
    edition, run = Run(run).edition(), run.rename(tmp_path / "moved")
    assert baseline(drlcouple.train(run, resume=True, steps=8)) == 10
    assert drlcouple.evaluate(run, episodes=1)["return"] == 10 and Run(run).edition() == edition


def test_training_does_not_follow_an_edit_made_meanwhile(tmp_path):
    case = write(tmp_path / "case")
    spoil = f"Path({str(case)!r}, 'bonus' + '.txt').write_text('0')\n    import weights"
    edit(case / "task.py", "import weights", spoil)
    assert baseline(drlcouple.train(case, tmp_path / "run", steps=4)) == 10


@pytest.mark.parametrize("when", ["B = read()\ndef reward(s, c): return B", "reward = read"])
def test_a_path_from_the_working_folder_cannot_bring_in_an_edit(tmp_path, monkeypatch, when):
    monkeypatch.chdir(write(tmp_path))
    Path("task.py").write_text(
        f"import numpy\ndef read(*_): return numpy.loadtxt('bonus.txt')\n{when}"
    )
    run = drlcouple.train(".", "run", steps=4)
    assert baseline(run) == 4
    Path("bonus.txt").write_text("55")
    with pytest.raises(Error, match=r"bonus.txt, which differs from the run's copy.*__file__"):
        drlcouple.evaluate(run, episodes=1)


def test_a_deleted_case_can_still_be_named(case):
    (case / "case.toml").unlink()
    drlcouple.train(case / "case.toml", case / "run", resume=True)


def test_an_environment_in_the_case_is_used_where_it_is(tmp_path):
    case = write(tmp_path / "case")
    (case / "env").mkdir()
    (case / "env/pyvenv.cfg").touch()
    (case / "env/python").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"')
    (case / "env/python").chmod(0o755)
    edit(case / "case.toml", "{python}", "{case}/env/python")
    run = drlcouple.train(case, case / "run", steps=4)
    assert (run / "case/env").readlink() == case / "env" and baseline(resume(case)) == 10


def test_edits_stop_a_resume_and_are_named(case):
    for name in ("physics.py", "bonus.txt", "flow/scheme"):
        (case / name).write_text("5")
    (case / "meshes/b.txt").touch()
    (case / "weights.py").unlink()
    edit(case / "case.toml", "[agent]", "[agent]\nlearning_rate = 1e-5")
    edit(case / "case.toml", "secret", "hidden")
    with pytest.raises(Error, match="--take-edits") as caught:
        resume(case, steps=8)
    assert {line.strip() for line in str(caught.value).splitlines()[1:-1]} == {
        *("solver.env", "agent.learning_rate", "physics.py", "bonus.txt", "flow/scheme"),
        *("meshes/b.txt (new)", "weights.py (gone)"),
    }
    assert baseline(drlcouple.train(case / "run", resume=True, steps=8)) == 10


def test_what_changes_nothing_is_no_edit(case):
    text = FILES["case.toml"].replace("1000", "2000  # overridden").replace("\n", "\r\n")
    (case / "case.toml").write_bytes(text.encode() + b"gamma = 0.99")
    (case / "notes.txt").write_text("more")
    (case / "plot.py").touch()
    assert Run(resume(case)).case().agent.steps == 4


@pytest.mark.parametrize(
    ("name", "old", "new", "expected", "aside"),
    [
        ("physics.py", "2", "1", 7, "case-1/physics.py"),
        ("weights.py", "1", "2", 16, "task-1/weights.py"),
        ("flow/scheme", "1", "0", 4, "template-1/scheme"),
        ("case.toml", "py:reward", "py:other", -1, None),
    ],
)
def test_taken_edits_are_scored_even_in_a_complete_run(case, name, old, new, expected, aside):
    edit(case / name, old, new)
    run = resume(case, take_edits=True)
    assert baseline(run) == Run(run).best().validation[0] == expected
    assert Run(run).best().edition == Run(run).edition()
    assert [p.name for p in run.glob("*-1")] == ([Path(aside).parts[0]] if aside else [])
    assert not aside or (run / aside).read_text() == FILES[name]
    resume(case)


def test_keys_are_taken_if_they_can_change(case):
    edit(case / "case.toml", 'env = { KEY = "secret" }', "")
    edit(case / "case.toml", "[agent]", "[agent]\nlearning_rate = 1e-5")
    own = Run(resume(case, take_edits=True)).case()
    assert (own.solver.env, own.agent.learning_rate, own.agent.steps) == ({}, 1e-5, 4)
    edit(case / "case.toml", "[agent]", "[agent]\ngamma = 0.5")
    with pytest.raises(Error, match=r"agent.gamma = 0.99, which cannot change"):
        resume(case, take_edits=True)


def test_a_requeued_job_keeps_its_own_copy(case, monkeypatch):
    (case / "case.toml").write_text("half an edit")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert baseline(resume(case, steps=8)) == 10


def test_a_job_is_checked_for_edits_before_it_waits(case):
    (case / "physics.py").write_text("GAIN = 1")
    words = [str(case), f"--out={case}/run", "--resume", "--time=9", "--dry-run"]
    assert "physics.py" in str(CliRunner().invoke(submit, words).exception)
    assert f"train {case}/run " in CliRunner().invoke(submit, [*words, "--take-edits"]).output


def test_an_older_run_names_what_it_can_tell(case, caplog):
    (case / "run/origin.json").unlink()
    resume(case)
    assert "keeps its own agent.steps" in caplog.text
    edit(case / "task.py", "-1.0", "-2.0")
    with pytest.raises(Error, match=r"edited.*\n  task.py\n"):
        resume(case)


def test_options_that_would_have_no_effect_are_refused(case, trained):
    with pytest.raises(Error, match="has begun, so it cannot start from"):
        resume(case, init_from=trained / "run")
    with pytest.raises(Error, match=r"agent.seed = 0, which cannot change"):
        resume(case, seed=1)
    with pytest.raises(Error, match="goes with --resume"):
        drlcouple.train(case, take_edits=True)
    with pytest.raises(Error, match="takes them from a case file"):
        drlcouple.train(case / "run", resume=True, take_edits=True)
    with pytest.raises(Error, match=r"agent.learning_rate .* only says how to train"):
        drlcouple.evaluate(case / "run", overrides={"agent.learning_rate": 0.1})


@pytest.fixture
def public():
    """A folder that anyone can enter, which pytest's are not."""
    usual = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)
    os.umask(usual)


def test_copies_are_as_private_as_their_sources(public):
    case = write(public / "case")
    for name, mode in {"case.toml": 0o640, "bonus.txt": 0o600, "meshes": 0o700}.items():
        (case / name).chmod(mode)
    run = drlcouple.train(case, public / "run", steps=4)
    drlcouple.train(run, resume=True)
    expected = {"task/task.py": 0o644, "task/bonus.txt": 0o600, "case/meshes/a.txt": 0o600}
    expected |= {"run.json": 0o640, "origin.json": 0o600}
    assert {name: (run / name).stat().st_mode & 0o777 for name in expected} == expected

    drlcouple.train(run, resume=True, overrides={"solver.env.PIN": 1})
    drlcouple.train(run, resume=True)
    assert json.loads((run / "run.json").read_text())["case"]["solver"]["env"]["PIN"] == 1
    assert (run / "run.json").stat().st_mode & 0o777 == 0o600


def test_a_batch_script_is_private(tmp_path, monkeypatch):
    (sbatch := tmp_path / "sbatch").write_text("#!/bin/sh\necho 7")
    sbatch.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert queue(tmp_path / "run", "--set=solver.env.KEY=secret", False, None) == "7"
    assert not (tmp_path / "run/job.sbatch").stat().st_mode & 0o077
