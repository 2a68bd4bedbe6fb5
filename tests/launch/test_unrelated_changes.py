"""What merely lies beside a case is not read, prepares nothing again, and is no edit."""

import os
import shutil
from pathlib import Path

import pytest

from drlcouple.case import mentions
from drlcouple.case.reading import load_case
from drlcouple.launch import dependencies
from drlcouple.launch.preparation import prepare
from drlcouple.store import origin

EXAMPLES = Path(__file__).parents[2] / "examples"
# Each line could be taken to name something that has nothing to do with the result.
SCRIPT = """\
import os
from pathlib import Path
HERE = Path(__file__).parent
def unused(name):
    import precice
    return f"{name}.log", f"slurm-{name}.out", HERE / name / "steps.csv", "runs", "thesis"
print(os.environ.get("SLURM_JOB_ID"), os.environ.get("DRLCOUPLE_CASE"))
"""


def litter(folder, mark):
    run = ["run.json", ".lock", "steps.csv", "task/task.py"]
    names = [f"{where}{mark}/{name}" for where in ("run", "runs/", "../run") for name in run]
    names += ["train.log", f"slurm-{mark}.out", "runs/train.log", f"notes{mark}.txt"]
    names += [f"{top}/{n}.py" for top in ("../thesis", "../precice", "precice") for n in range(9)]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"# {mark}")


@pytest.fixture
def looked_at(monkeypatch, tmp_path):
    """The files that either search reads or dates."""
    monkeypatch.setenv("DRLCOUPLE_CACHE", str(tmp_path / "cache"))
    files, read, date = set(), mentions.in_file, dependencies._Search._date
    monkeypatch.setattr(mentions, "in_file", lambda f, *a, **k: files.add(f) or read(f, *a, **k))
    monkeypatch.setattr(dependencies._Search, "_date", lambda s, f: files.add(f) or date(s, f))
    return files


def test_logs_runs_and_the_job_change_nothing(tmp_path, monkeypatch, looked_at):
    (folder := tmp_path / "work/case").mkdir(parents=True)
    (folder / "make.py").write_text(SCRIPT)
    command = "'{python} -B {case}/make.py'"
    (folder / "case.toml").write_text(
        f"[solver]\nlauncher = 'local'\ncommand = {command}\nprepare = {command}"
    )
    results = []
    for job in "12":
        monkeypatch.setenv("SLURM_JOB_ID", job)
        litter(folder, job)
        case = load_case(folder, learning=False)
        stored = [origin.digests(files) for files in origin.sources(case, [], None).values()]
        results.append((prepare(case, 1, tmp_path).template, stored))
    assert results[0] == results[1]
    assert {file for file in looked_at if file.is_relative_to(tmp_path)} == {folder / "make.py"}


def test_logs_and_runs_change_nothing_where_the_case_is_the_solvers_folder(tmp_path, looked_at):
    (folder := tmp_path / "case").mkdir()
    (folder / "case.toml").write_text("[solver]\ncommand = 'true'\nprepare = 'true'\ndir = '.'")
    results = []
    for job in "12":
        (folder / "runs" / job).mkdir(parents=True)
        for name in ("train.log", f"slurm-{job}.out", f"runs/{job}/run.json", f"runs/{job}/.lock"):
            (folder / name).write_text(job)
        case = load_case(folder, learning=False)
        stored = [origin.digests(files) for files in origin.sources(case, [], None).values()]
        results.append((prepare(case, 1, tmp_path).template, stored))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "line", [". ${WM_PROJECT_DIR:?}/bin/tools", "ls $WM_PROJECT_DIR/bin/tools $CONDA_PREFIX"]
)
def test_an_installation_is_not_walked(tmp_path, looked_at, line):
    for name in ("foam/bin/tools", "foam/src/a.C", "conda/lib/a.so"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("text")
    (script := tmp_path / "Allrun").write_text(line)
    env = {"WM_PROJECT_DIR": str(tmp_path / "foam"), "CONDA_PREFIX": str(tmp_path / "conda")}
    dependencies.users_files(dependencies.Job([], [script], env))
    assert looked_at == {script, tmp_path / "foam/bin/tools"}


@pytest.mark.parametrize("name", ["cylinder-openfoam", "heat-precice", "hit-flexi"])
def test_an_example_looks_at_few_files_whatever_lies_beside_it(
    tmp_path, looked_at, monkeypatch, name
):
    monkeypatch.delenv("FLEXI_DIR", raising=False)  # a build that is named is rightly looked at
    examples = shutil.copytree(
        EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("runs")
    )
    case = load_case(examples / name, learning=False)
    origin.sources(case, [], None)
    before = set(looked_at)
    litter(case.folder, "1")
    for number in range(1000):
        for folder in (case.folder, examples):
            (folder / f"other{number}.txt").touch()
    origin.sources(case, [], None)
    assert looked_at == before
    package = str(Path(dependencies.__file__).parents[1]) + os.sep
    assert len([file for file in looked_at if not str(file).startswith(package)]) < 150
