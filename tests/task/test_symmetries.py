"""A task's mirror images become a group, and every policy follows it exactly."""

import numpy as np
import pytest

from drlcouple import Box, Choice, Error
from drlcouple.case.reading import load_case
from drlcouple.case.usercode import UserCode
from drlcouple.learning.learner import Learner
from drlcouple.task.task import Task
from drlcouple.wire.controls import describe_controls
from teaching import answered

# Three probes and three actuators on a ring, which can be turned and mirrored.
RING = """
import numpy as np
def images(s, c):
    turned = {"p": np.roll(s["p"], 1)}, {"u": np.roll(c["u"], 1)}
    return [turned, ({"p": 2e5 - s["p"][::-1], "spin": -s["spin"]}, {"u": 2 - c["u"][::-1]})]
"""
SIGNALS = {"p": np.zeros(3), "spin": np.array(0.0), "reward": np.array(0.0)}


def fitted(folder, code, control, signals=SIGNALS, **keys):
    (folder / "task.py").write_text(code)
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    case = load_case(None, {"task.symmetries": f"{folder}/task.py:images"} | keys)
    user = UserCode(case)
    task = Task(case, user)
    declaration = task.admit({"controls": describe_controls({"u": control})})
    task.check(declaration, signals)
    return case, user, task, declaration


@pytest.mark.parametrize(
    ("algo", "control", "keys"),
    [
        ("ppo", Box(0, 2, shape=(3,)), {"task__history": 2, "task__observe_control": True}),
        ("ppo", Box(0, 2, shape=(3,)), {"agent__network": "lstm"}),
        ("ppo", Choice(3, shape=(3,)), {"task__observe_control": True}),
        ("dqn", Box(0, 2, shape=(3,)), {"task__levels": 4, "agent__warmup_steps": 0}),
        ("sac", Box(0, 2, shape=(3,)), {"agent__warmup_steps": 0}),
        ("td3", Box(0, 2, shape=(3,)), {"agent__warmup_steps": 0}),
    ],
)
def test_the_image_of_an_episode_gets_the_image_of_its_controls(tmp_path, algo, control, keys):
    keys = keys | {"agent__algo": algo, "agent__hidden": [16], "agent__learning_rate": 0.02}
    case, user, task, declaration = fitted(tmp_path, RING, control, agent__batch_size=8, **keys)
    spec, rng = task.interface.spec, np.random.default_rng(0)
    assert len(spec.symmetries) == 6
    learner = Learner(spec, case.agent.for_solvers(1), user)
    steps = [{"p": 1e5 + 3 + rng.normal(size=3), "spin": rng.normal(size=())} for _ in range(17)]
    neutral = {"u": np.ones(3)}
    seen = np.array([task.observe(declaration, s, {"u": rng.random(3)}, None) for s in steps])
    learner.learn([answered(learner, seen)])
    actor = learner.actor

    def play(steps):
        observation, controls, sent = None, neutral, []
        memory = np.zeros((1, actor.policy.memory_size), np.float32)
        for signals in steps:
            observation = task.observe(declaration, signals, controls, observation)
            noise = np.zeros((1, actor.policy.noise_size), np.float32)
            scaled = actor.scaling.observations(observation)
            action, _, memory = actor.policy.act(scaled, noise, memory)
            sent.append(controls := declaration.actions.controls(action))
        return sent

    sent, images = play(steps), user.find(case.task.symmetries)
    assert np.ptp([controls["u"] for controls in sent]) > 0.01
    for which in (0, 1):
        pairs = [images(*step)[which] for step in zip(steps, sent, strict=True)]
        mirrored = play([old | new for old, (new, _) in zip(steps, pairs, strict=True)])
        for got, (_, wanted) in zip(mirrored, pairs, strict=True):
            assert got["u"] == pytest.approx(wanted["u"], abs=1e-4)


def test_agents_may_change_places(tmp_path):
    code = "def images(s, c): return {'v': s['v'][::-1] * [1, -1]}, {'u': -c['u'][::-1]}"
    signals = {"v": np.zeros((5, 2)), "reward": np.array(0.0)}
    task = fitted(tmp_path, code, Box(-1, 1, shape=(5,)), signals, task__per_agent=True)[2]
    mirror = task.interface.spec.symmetries[1]
    assert (mirror.frame.index, mirror.frame.sign, mirror.action.sign) == ((0, 1), (1, -1), (-1,))


@pytest.mark.parametrize(
    ("result", "keys", "message"),
    [
        ("{'p': 2 * s['p']}, c", {}, "only reorder observed values"),
        ("{'p': s['p'][::-1]}, c", {"task__observe": ["p[:2]"]}, "leave out the mirror image"),
        ("{'p': -s['p']}, {'u': -c['u']}", {}, "each bound lands on a bound"),
        ("{'p': -s['p']}, {'jet': 0}", {}, r"returns \['jet'\], and the controls are \['u'\]"),
        ("{'p': s['p'][:2]}, c", {}, r"gives 'p' the shape \(2,\)"),
        ("{'p': s['p'] + 1}, c", {}, "over 48 images"),
        ("s, {'u': 2 - c['u']}", {}, "leaves all that is observed"),
        ("s", {}, r"must return \(signals, controls\)"),
    ],
)
def test_what_is_no_symmetry_is_refused(tmp_path, result, keys, message):
    with pytest.raises(Error, match=message):
        fitted(tmp_path, f"def images(s, c): return {result}", Box(0, 2, shape=(3,)), **keys)
