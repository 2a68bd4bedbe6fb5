"""The autoencoder: what it keeps of a field, how steady its code is, and agents behind it."""

import dataclasses
from importlib.metadata import EntryPoint

import numpy as np
import pytest
from msgspec.structs import replace

from drlcouple import Error
from drlcouple.agent import AgentSettings, agent_names, find_agent, onnx_of
from drlcouple.agent.spec import Part, Shuffle, Spec, Symmetry
from drlcouple.case.reading import load_case
from drlcouple.case.usercode import UserCode
from drlcouple.learning.learner import Learner
from drlcouple.store.checkpoint import Checkpoint
from drlcouple_agents import autoencoder
from pages import file_in
from running import cost_left, solver, toy, train_on
from teaching import answered, make_learner, saved

X = np.linspace(-1, 1, 60)
SPEC = Spec((Part("u", (60,), field=True),), 1, (0.0,), ())
STAIN = solver("stain")


def bumps(rng, count, low=-0.8, high=0.8):
    """One number fixes each frame, but a linear code needs about ten."""
    return 1e5 + np.exp(-((X - rng.uniform(low, high, (count, 1, 1))) ** 2) / 0.02)


def feed(learning, frames, steps=20):
    """Returns the last figures."""
    for start in range(0, len(frames) - 1, steps):
        update = learning.learn([answered(learning, frames[start : start + steps + 1])])
    return update.figures


def learner_for(spec, start=None, resume=False, **keys):
    return make_learner(spec, start, resume, **{"autoencoder": 4, "hidden": [8]} | keys)


class Mirror:
    """An agent without torch, whose action is what it is shown. It keeps all that it is given."""

    Settings = AgentSettings
    noise_size = memory_size = 0

    def __init__(self, problem, settings):
        Mirror.problem, Mirror.shown = problem, []

    def act(self, observation, noise, memory):
        return observation, np.zeros(len(observation)), memory

    def learn(self, segments, version, progress):
        Mirror.shown += [
            (s.actions, self.problem.scaling.observations(s.observations)) for s in segments
        ]
        return {}

    def freeze(self):
        return self

    def weights(self):
        return {}

    state = weights

    def load_weights(self, weights):
        assert not weights


@pytest.fixture
def mirror(monkeypatch):
    def make(size, spec=SPEC, start=None, **keys):
        settings = AgentSettings(autoencoder=size, **keys)
        return Learner(spec, settings, UserCode(load_case(None)), start)

    monkeypatch.setattr(EntryPoint, "load", lambda entry: Mirror)
    return make


def codes(actor, frames):
    return actor.policy.act(actor.scaling.observations(frames[:, 0]), *np.zeros((2, 1, 0)))[0]


def pca_error(known, held, size):
    known, held = (frames[:, 0] - known.mean((0, 1)) for frames in (known, held))
    modes = np.linalg.svd(known, full_matrices=False)[2][:size]
    return np.square(held - held @ modes.T @ modes).sum() / np.square(held).sum()


@pytest.mark.parametrize(("size", "steps", "low", "high"), [(12, 20, 0.9, 1.1), (3, 600, 0, 0.2)])
def test_its_error_starts_as_that_of_pca_and_then_falls_below(mirror, size, steps, low, high):
    rng, learning = np.random.default_rng(0), mirror(size)
    feed(learning, known := bumps(rng, steps + 1))
    error = feed(learning, held := bumps(rng, 16))["reconstruction_error"]
    assert low < error / pca_error(known[:-1], held[:-1], size) < high


@pytest.mark.parametrize("scaling", [True, False])
def test_the_code_keeps_its_size_and_settles(mirror, scaling):
    rng, learning = np.random.default_rng(0), mirror(12, scaling=scaling)
    probes, found = bumps(rng, 100), []
    for steps in (40, 160, 100):
        feed(learning, bumps(rng, steps + 1))
        found.append(codes(learning.actor, probes))
    assert all(0.5 < code.std() < 1.2 for code in found)
    assert (found[2] - found[1]).std() < 0.2
    assert (found[2] - found[0]).std() < 0.5


def test_the_agent_learns_from_the_codes_that_it_acted_on_and_replays_through_the_new(mirror):
    rng, learning = np.random.default_rng(0), mirror(6)
    frames = bumps(rng, 101) + np.linspace(0, 0.5, 101)[:, None, None]  # so the scaling moves
    feed(learning, frames)
    for acted_on, learned_from in Mirror.shown:
        assert learned_from[:-1] == pytest.approx(acted_on, abs=1e-4)
    replayed = Mirror.problem.scaling.observations(frames[20:40, 0])
    assert replayed == pytest.approx(codes(learning.actor, frames[20:40]), abs=1e-4)
    assert np.abs(replayed - Mirror.shown[1][0][:, 0]).max() > 0.1


def test_a_bounded_memory_keeps_the_past_through_a_run_and_a_transfer(
    mirror, monkeypatch, tmp_path
):
    monkeypatch.setattr(autoencoder, "_REMEMBERED", 64)
    rng, learning = np.random.default_rng(0), mirror(14)
    feed(learning, bumps(rng, 101, high=-0.3))
    feed(learning, bumps(rng, 301, low=0.3))
    learning = mirror(14, start=saved(learning, SPEC, tmp_path / "file"))
    feed(learning, bumps(rng, 41, low=0.3))
    assert feed(learning, bumps(rng, 16, high=-0.3))["reconstruction_error"] < 0.02


def test_what_is_not_known_to_be_healthy_teaches_it_nothing(mirror):
    rng, learning = np.random.default_rng(0), mirror(6)
    feed(learning, bumps(rng, 21))
    before, segment = learning.actor, answered(learning, bumps(rng, 21) * 1e6)
    nothing = {
        "healthy_observations": segment.observations[:0],
        "healthy_rewards": np.zeros((0, 1)),
    }
    learning.learn([dataclasses.replace(segment, end="diverged", **nothing)])
    np.testing.assert_equal(learning.actor.weights, before.weights)


@pytest.mark.parametrize("place", [0, 5])
def test_one_episode_of_huge_values_does_not_spoil_the_code(mirror, place):
    rng, learning = np.random.default_rng(0), mirror(12)
    for number in range(10):
        frames = bumps(rng, 21)
        feed(learning, frames * rng.uniform(0, 1e25, (21, 1, 1)) if number == place else frames)
    assert feed(learning, bumps(rng, 21))["reconstruction_error"] < 0.1


def test_a_field_that_never_changes_reads_zero(mirror):
    learning, frames = mirror(6), bumps(np.random.default_rng(0), 1).repeat(61, 0)
    assert "reconstruction_error" not in feed(learning, frames)
    assert not codes(learning.actor, frames).any()


def test_each_frame_of_each_agent_is_encoded_and_other_signals_pass(mirror):
    parts = Part("a", (2,)), Part("u", (20,), True), Part("b", ()), Part("v", (20, 2), True)
    rng, learning = np.random.default_rng(0), mirror(5, Spec(parts, 2, (0.0,), ()))
    frames = rng.normal(size=(42, 3, 63))
    feed(learning, seen := np.concatenate([frames[:-1], frames[1:]], 2))
    assert Mirror.problem.spec.parts == (Part("u", (5,)), parts[0], parts[2])
    coded = codes(learning.actor, seen)
    assert coded[1:, :8] == pytest.approx(coded[:-1, 8:], abs=1e-5)
    assert np.array_equal(
        coded[:, 5:8], learning.actor.scaling.observations(seen[:, 0])[:, [0, 1, 22]]
    )
    with pytest.raises(Error, match="no to_onnx"):
        onnx_of(learning.actor.policy, 126)


def ring(field):
    """Three actuators on a ring that can be turned and mirrored, over a field of 12 values."""
    members = []
    for sign in (1, -1):
        for turn in range(3):
            on_field, on_ring = ((sign * np.arange(n) + turn * n // 3) % n for n in (12, 3))
            index = (*on_field.tolist(), *(12 + on_ring).tolist())
            action = Shuffle(tuple(on_ring.tolist()), (sign,) * 3, (0.0,) * 3)
            members.append(Symmetry(Shuffle(index, (sign,) * 15, (0.0,) * 15), action))
    return Spec((Part("u", (12,), True), Part("p", (3,), field)), 2, (0.0,) * 3, (), tuple(members))


@pytest.mark.parametrize(("field", "network"), [(False, "mlp"), (True, "lstm")])
def test_the_image_of_a_field_gets_the_image_of_its_action(field, network):
    spec, rng = ring(field), np.random.default_rng(0)
    learning = learner_for(spec, learning_rate=0.02, network=network)
    feed(learning, seen := rng.normal(1, 1, (41, 1, 30)))
    actor, frames = learning.actor, seen.reshape(41, 2, 15)

    def act(frames):
        blank = [np.zeros((41, size), np.float32) for size in (3, actor.policy.memory_size)]
        return actor.policy.act(actor.scaling.observations(frames.reshape(41, 30)), *blank)[0]

    assert np.abs(act(frames) - act(frames * (np.arange(15) >= 12))).max() > 0.01
    for image in spec.symmetries:
        wanted = image.action.apply(act(frames))
        assert act(image.frame.apply(frames)) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    ("algo", "network"),
    [(algo, "mlp") for algo in agent_names() if algo != "qlearning"]
    + [("ppo", "lstm"), ("dqn", "lstm")],
)
def test_every_algorithm_goes_on_bit_for_bit_from_a_checkpoint(tmp_path, algo, network):
    kind = find_agent(algo)
    spec = replace(SPEC, neutral=(), choices=(3,)) if kind.choices_only else SPEC
    keys = {"algo": algo, "network": network, "mode": "sync"}
    if "warmup_steps" in kind.Settings.__struct_fields__:
        keys |= {"warmup_steps": 30, "updates_per_step": 0.3, "batch_size": 8}
    frames, first = bumps(np.random.default_rng(0), 61), learner_for(spec, **keys)
    feed(first, frames[:44])
    middle = saved(first, spec, tmp_path / "file")
    assert len(middle.state["autoencoder/waiting"]) == 3
    feed(first, frames[43:])
    feed(second := learner_for(spec, middle, resume=True, **keys), frames[43:])
    np.testing.assert_equal(second.actor.weights, first.actor.weights)
    changed = {n for n, array in middle.weights.items() if (array != first.actor.weights[n]).any()}
    assert {"policy", "autoencoder/policy"} <= {name.split(".")[0] for name in changed}


def test_the_manuals_plug_in_algorithm_learns_behind_it(monkeypatch):
    scope, rng = {}, np.random.default_rng(0)
    exec(file_in("agents.md", "reinforce.py"), scope)
    monkeypatch.setattr(EntryPoint, "load", lambda entry: scope["Reinforce"])
    settings = scope["ReinforceSettings"](autoencoder=8, gamma=0.0, learning_rate=0.003)
    learning = Learner(SPEC, settings, UserCode(load_case(None)))
    for _ in range(30):
        wanted = X[(seen := bumps(rng, 41))[:-1].argmax(2)]
        segment = answered(learning, seen, reward=lambda a, at=wanted: -np.square(a[..., 0] - at))
        learning.learn([segment])
    assert np.corrcoef(segment.actions.ravel(), wanted.ravel())[0, 1] > 0.7


def test_what_cannot_work_is_refused(tmp_path):
    swap = Shuffle((2, 3, 0, 1), (1,) * 4, (0.0,) * 4)
    group = tuple(Symmetry(frame, Shuffle.identity(1)) for frame in (Shuffle.identity(4), swap))
    mixed = Spec((Part("u", (2,), True), Part("p", (2,))), 1, (0.0,), (), group)
    with_one, without = (
        saved(learner_for(SPEC, autoencoder=size), SPEC, tmp_path / str(size)) for size in (4, 0)
    )
    for spec, size, start, message in [
        (SPEC, 60, None, "less than the fields' 60 values"),
        (mixed, 1, None, "name both in task.fields"),
        (SPEC, 5, with_one, "agent.autoencoder = 4, not 5"),
        (SPEC, 4, without, "agent.autoencoder = 0, not 4"),
        (SPEC, 0, with_one, "Use the same .*agent.autoencoder"),
    ]:
        with pytest.raises(Error, match=message):
            learner_for(spec, start, autoencoder=size)
    with pytest.raises(Error, match=r"needs a field: .* observes 'p' \(2,\)"):
        train_on(toy("Drift"), tmp_path / "run", agent__autoencoder=1, solver__count=1)
    with pytest.raises(Error, match=r"leaves no field for agent\.network = 'conv'"):
        train_on(STAIN, tmp_path / "conv", agent__autoencoder=1, agent__network="conv")


def test_a_policy_finds_a_stain_among_8000_values_through_a_code_of_70(tmp_path):
    keys = {"agent__autoencoder": 70, "agent__gamma": 0.0, "agent__validate_every": 0}
    keys |= {"task__episode_steps": 16, "agent__rollout_steps": 64, "agent__steps": 768}
    assert cost_left(first := train_on(STAIN, tmp_path / "first", **keys), 2) < 0.25
    keys |= {"agent__steps": 128, "agent__mode": "async", "agent__seed": 1, "solver__count": 1}
    assert cost_left(train_on(STAIN, tmp_path / "next", first, **keys), 2) < 0.25


def test_sync_runs_repeat_however_the_solvers_are_timed(tmp_path):
    keys = {"agent__autoencoder": 3, "agent__steps": 120, "agent__rollout_steps": 20}
    keys |= {"task__episode_steps": 7, "agent__hidden": [8], "agent__validate_every": 0}
    runs = [
        train_on(toy("Picture", "--delay", delay), tmp_path / str(delay), **keys)
        for delay in (0, 0.005)
    ]
    np.testing.assert_equal(*(Checkpoint.load(run / "last.safetensors").weights for run in runs))
