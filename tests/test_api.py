"""The Python API and the commands that use a run, as their pages show them."""

import json
import pkgutil
import shlex
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import drlcouple
from drlcouple.cli import commands
from pages import blocks
from running import rows, toy


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    (folder / "case.toml").write_text(
        f"[solver]\ncommand = {toy('Drift')}\ncount = 1\n[task]\nepisode_steps = 5\nhistory = 2\n"
        "[agent]\nsteps = 20\nrollout_steps = 10\nhidden = [4]"
    )
    return folder


@pytest.fixture(scope="module")
def notebook(folder):
    names = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for block in blocks("python.md", "python"):
            exec(block, names)
    return names


def command(*words):
    return CliRunner().invoke(commands, list(map(str, words)))


def test_importing_loads_no_more_than_a_solver_has():
    code = (
        "import sys; before = set(sys.modules); import drlcouple\n"
        "print(*{name.partition('.')[0] for name in sys.modules.keys() - before})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    others = {name for name in loaded if "cython" not in name} - sys.stdlib_module_names
    assert {name for name in others if name[0] != "_"} == {"drlcouple", "msgpack", "numpy", "zmq"}
    assert not {m.name for m in pkgutil.iter_modules(drlcouple.__path__)} & set(drlcouple.__all__)


def test_the_notebook_gives_what_the_commands_give(notebook, folder):
    assert (folder / notebook["page"]).is_file() and notebook["model"].is_file()
    assert command("train", folder, "--seed", 1, "--out", folder / "cli").exit_code == 0
    returns = [[row["return"] for row in rows(r)] for r in (folder / "cli", *notebook["runs"])]
    assert returns[0] == returns[2] != returns[1]
    printed = command("eval", notebook["runs"][0], "--episodes", 2, "--json").stdout
    assert json.loads(printed) == notebook["result"]


def test_training_takes_numpy_values_and_resumes(folder):
    run = drlcouple.train(folder, folder / "resumed", seed=np.int64(3), steps=1e1)
    drlcouple.train(folder, run, steps=20, resume=True)
    assert [row["total_steps"] for row in rows(run)] == ["5", "10", "15", "20"]


def test_a_file_in_the_way_is_an_error_of_ours(folder):
    with pytest.raises(drlcouple.Error, match="File exists"):
        drlcouple.train(folder, folder / "case.toml")


def test_bad_signals_are_named_and_leave_the_episode_as_it_was(notebook):
    policy, good = notebook["policy"], [{"p": [1e5 + x, 1e5]} for x in (0.3, -0.2)]
    policy.reset()
    expected = [policy(signals)["u"] for signals in good]
    policy.reset()
    for signals, controls in zip(good, expected, strict=True):
        for bad, message in [
            ([1, 2], "takes signals by name"),
            ({"q": [1, 2]}, "no signal 'p'"),
            ({"p": [1, 2, 3]}, r"'p' has shape \(3,\), not \(2,\)"),
            ({"p": [np.nan, 2]}, "'p' is not finite"),
        ]:
            with pytest.raises(drlcouple.Error, match=message):
                policy(bad)
        assert policy(signals | {"note": "not observed"})["u"] == controls


def test_constant_controls_play_the_same_episodes(notebook, folder, monkeypatch):
    monkeypatch.chdir(folder)
    for name, run in zip(("first", "second"), notebook["runs"], strict=True):
        (folder / "runs" / name).symlink_to(run)
    _, compare, report = (shlex.split(block)[1:] for block in blocks("evaluation.md", "sh"))
    held, *lines = command(*compare).stdout.splitlines()
    table = [line.split() for line in lines]
    assert held.startswith("The baseline holds u = 4.")
    assert table[0] == ["seed", "policy", "baseline", "u=3.5", "u=5"]
    assert command(*report).stdout == "Wrote report.html\n"

    result = drlcouple.evaluate("runs/first", constants=[{"u": 3.5}, {"u": 5}, {"u": 4}])
    steady, strong, neutral = result["constants"]
    assert steady["controls"] == {"u": 3.5}
    assert neutral["episodes"] == result["baseline_episodes"]
    for episode in steady["episodes"]:  # at u = 3.5, x only decays
        start = np.random.default_rng(episode["seed"]).uniform(-1, 1)
        assert episode["return"] == pytest.approx(-sum((start * 0.9 ** np.arange(1, 6)) ** 2))
    assert float(table[-1][-1]) == pytest.approx(strong["return"], rel=1e-4)
    saved = np.load("trajectories/constant-1-3/trajectory.npz")
    assert saved["controls/u"].tolist() == [[5.0]] * 5
    assert saved["rewards"].sum() == pytest.approx(strong["episodes"][3]["return"])
    assert "already holds an evaluation" in str(command(*compare).exception)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["u=7"], "the constant u = 7.0 does not fit the control"),
        (["u=nan"], "does not fit the control"),
        (["u=3,uu=3"], "no control 'uu'; did you mean u?"),
        (["u=3", "u=3.0"], "is given twice"),
        *(([text], "is not like jet=0.005") for text in ("u", "u=", "u=3,4", "u=3,u=4", "=3")),
    ],
)
def test_a_bad_constant_is_named_before_anything_starts(notebook, tmp_path, texts, message):
    options = [word for text in texts for word in ("--constant", text)]
    result = command("eval", notebook["runs"][0], "--save", tmp_path / "saved", *options)
    assert message in f"{result.output}{result.exception}"
    assert not (tmp_path / "saved").exists()
