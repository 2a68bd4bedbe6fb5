import sys

import pytest

from drlcouple import Error
from drlcouple.case.reading import load_case, parse_overrides, with_options

CLEAN = """[solver]
command = "{python} '{case}/my solver.py' --ranks={ranks}"
[task]
observe = ["p"]
[agent]
steps = 100000
"""


def load(tmp_path, text, *assignments):
    (tmp_path / "case.toml").write_bytes(text.encode())
    return load_case(tmp_path / "case.toml", parse_overrides(assignments))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("100000", "1e5"),
        CLEAN.replace("100000", "100_000.0"),
        CLEAN.replace("100000", '"100000"'),
        CLEAN + 'algo = "PPO"',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert load(tmp_path, text) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[task]\nepisode_step = 3",
            "unknown key task.episode_step; did you mean task.episode_steps",
        ),
        ("[agent]\nbatchsize = 3", "did you mean agent.batch_size"),
        ("[agent.sac]\ntua = 0.1", "did you mean agent.sac.tau"),
        ("[solvers]\ncount = 3", r"did you mean solver\?"),
        ("command = 'x'", "did you mean solver.command"),
        ("[agent]\nalgo = 'pp0'", "unknown algorithm 'pp0'; did you mean ppo"),
        ("[agent]\nsteps = 2.5", "agent.steps = 2.5: expected `int`"),
        ("[agent]\ngamma = nan", "agent.gamma = nan"),
        ("[agent]\nhidden = [64, 0]", r"agent.hidden = \[64, 0\]: expected `int` >= 1"),
        ("[solver]\ncount = 0", "solver.count = 0"),
        ("[solver]\ncommand = 'a && b'", "without a shell"),
        ("[solver]\ncommand = 'a \"b'", "cannot be split"),
        ("[solver]\ncommand = pimpleFoam", "case.toml: .*line 2"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(Error, match=message):
        load(tmp_path, text)


def test_a_path_with_spaces_stays_one_word(tmp_path):
    folder = tmp_path / "it's a {python} case"
    folder.mkdir()
    words = load(folder, CLEAN, "solver.ranks=2").words("command")
    assert words == [sys.executable, f"{folder}/my solver.py", "--ranks=2"]


def test_a_pattern_may_start_at_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert load(tmp_path, CLEAN).matches("task.files", "~/*.toml") == [tmp_path / "case.toml"]


def test_a_number_may_be_typed_without_its_zero():
    assert parse_overrides(["a=.9", "b=-3.", "c=.5e-3", "d=./run"]) == {
        "a": 0.9,
        "b": -3,
        "c": 5e-4,
        "d": "./run",
    }


def test_overrides_beat_the_algorithms_table_which_beats_the_shared_one(tmp_path):
    text = "[agent]\ngamma = 0.1\nsteps = 5\nepochs = 3\n[agent.dqn]\ngamma = 0.2\nsteps = 6"
    ppo, dqn = (
        load(tmp_path, text).agent,
        load(tmp_path, text, "agent.algo=dqn", "agent.steps=7").agent,
    )
    assert (ppo.gamma, ppo.steps, ppo.epochs) == (0.1, 5, 3)
    assert (dqn.gamma, dqn.steps) == (0.2, 7)


def test_a_syntax_error_shows_its_line_with_invisible_characters(tmp_path):
    (tmp_path / "case.toml").write_text("[agent]\nsteps =\xa0100", encoding="utf-8")
    with pytest.raises(Error, match=r"line 2.*'steps =\\xa0100'"):
        load_case(tmp_path)


def test_keys_that_another_algorithm_skips_are_named(tmp_path, caplog):
    load(tmp_path, text := "[agent]\nepochs = 3\ngamma = 0.5\n[agent.sac]\ntau = 0.1")
    assert not caplog.text
    load(tmp_path, text, "agent.algo=dqn")
    assert caplog.messages == ["These keys of [agent] do not apply to dqn, and are skipped: epochs"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"task.reward": load}, "task.reward cannot be a Python object.*'task.py:load'"),
        ({"task": {"params": {"re": lambda: 1}}}, "task.params.re cannot be a Python object"),
        ({"solver.env.A": object()}, "solver.env.A must be a number, a text"),
        ({"solver.command": ["x", b"y"]}, "solver.command must be a number, a text"),
        ({"task.observe": {"p", "u"}}, "task.observe must be a number, a text"),
        ({"agent.sac.tau": 0.1}, "agent.sac would have no effect: the algorithm is ppo"),
    ],
)
def test_an_override_that_cannot_take_effect_is_refused(overrides, message):
    with pytest.raises(Error, match=message):
        load_case(None, overrides)


def test_an_option_and_an_override_must_agree():
    assert with_options({"agent.steps": 5}, {"steps": "5", "seed": None}) == {"agent.steps": 5}
    with pytest.raises(Error, match=r"agent\.steps is given twice, as 5 and as 7"):
        with_options({"agent.steps": 5}, {"steps": 7})
