"""A reward or an end that looks back gets its own episode's values, or is refused."""

import pytest

from drlcouple import Error
from drlcouple.case.reading import load_case
from drlcouple.check import check_case
from running import python, rows, train_on, write_case

SOLVER = python("""
import drlcouple
with drlcouple.connect({"u": drlcouple.Box(-1, 2)}, interval=0.5) as link:
    for episode in link:
        us, xs = [0.0], [0.0]
        signals = {"x": 0.0}
        while controls := episode.exchange(signals):
            us.append(float(controls["u"]))
            xs.append(0.9 * xs[-1] + us[-1])
            last = xs[1:][-3:]
            signals = {"x": xs[-1], "change": us[-1] - us[-2], "mean": sum(last) / len(last)}
            signals |= {"k": len(us) - 1, "seed": episode.seed}
""")
KEYS = {"task__observe": "x", "task__episode_steps": 9, "agent__steps": 120, "solver__count": 3}


def train(folder, code, **keys):
    (folder / "task.py").write_text(code)
    reward = f"{folder}/task.py:reward"
    return train_on(SOLVER, folder / "run", task__reward=reward, **KEYS | keys)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_each_episode_has_its_own_past(tmp_path, mode):
    code = """
import numpy as np
def reward(signals, controls, episode):
    before, now = episode.recent("u", 2)
    episode.state["calls"] = episode.state.get("calls", 0) + 1
    assert episode.step == episode.state["calls"] == 2 * episode.time == signals["k"]
    assert episode.params["Re"] == 40
    first = np.random.default_rng(signals["seed"]).random()
    assert (episode.rng.random() == first) == (episode.step == 1)
    mean = episode.recent("x", 3).mean()
    return 1 + abs(now - before - signals["change"]) + abs(mean - signals["mean"])
def done(signals, controls, episode):
    return len(episode.recent("x", 8)) == 5
"""
    keys = {"task__terminate": f"{tmp_path}/task.py:done", "task__params": {"Re": 40}}
    episodes = rows(train(tmp_path, code, agent__mode=mode, **keys))
    assert len(episodes) > 20
    assert [float(row["return"]) for row in episodes] == pytest.approx([5] * len(episodes))


REMEMBERS = """
last = [0.0]
def reward(signals, controls):
    last.append(controls["u"])
    return signals["k"] > AFTER and -abs(last[-1] - last[-2])
"""


@pytest.mark.parametrize(
    "code",
    [
        REMEMBERS.replace("AFTER", "0"),
        REMEMBERS.replace("AFTER", "5"),
        "import random\ndef reward(signals, controls):\n    return random.random()",
    ],
)
def test_a_function_that_remembers_is_refused_with_the_way_to_do_it(tmp_path, code):
    with pytest.raises(Error, match=r"(?s)remembers.*def reward\(signals, controls, episode\)"):
        train(tmp_path, code)
    write_case(tmp_path, SOLVER, "[task]\nobserve = 'x'\nreward = 'task.py:reward'")
    with pytest.raises(Error, match="third argument"):
        check_case(load_case(tmp_path, {"task.episode_steps": 9}))


def test_a_cache_and_a_weight_of_ones_own_are_let_be(tmp_path):
    code = """
calls = []
def reward(signals, controls, weight=2.0):
    calls.append(1)
    return weight
"""
    assert {row["return"] for row in rows(train(tmp_path, code))} == {"18.0"}


@pytest.mark.parametrize(
    ("call", "message"), [("'xx', 2", "did you mean x"), ("'x', 5000", "1 to 4096 values of 'x'")]
)
def test_a_bad_window_is_named(tmp_path, call, message):
    with pytest.raises(Error, match=message):
        train(tmp_path, f"def reward(s, c, episode):\n    return episode.recent({call}).sum()")
