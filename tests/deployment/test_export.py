"""`export` and `load_policy`, held to the controls that a solver really received."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner

import drlcouple
from drlcouple.agent.graph import Graph
from drlcouple.cli import commands
from drlcouple.deployment.picks import Picker
from drlcouple.evaluation.evaluate import evaluate
from drlcouple.store.run import Run
from drlcouple.task.observations import Pick
from pages import ROOT, blocks
from running import dotted, python, solver, write_case

STEPS = 30

REPLAY = """
import json, sys

file, agents, log = sys.argv[1:]
policy, episodes = Policy(file, int(agents)), []
for line in open(log):
    policy.reset()
    episodes.append([policy(signals) for signals, _ in json.loads(line)])
print(json.dumps(episodes, default=lambda array: array.tolist()))
assert not {"torch", "drlcouple"} & sys.modules.keys()
"""

NETWORKS = """
import torch

def mirror(s, c):
    return [({"p": 2e5 - s["p"][::-1]}, {"jet": [0, 0.5] - c["jet"]})]

def flip(s, c):
    return [({"x": -s["x"]}, {"jet": [0, 2] - c["jet"]})]

class Base(torch.nn.Module):
    def __init__(self, shapes):
        super().__init__()
        self.local, self.calls = torch.nn.Linear(3, 4), 0

class Local(Base):  # `len` fixes the number of rows that torch traces
    def forward(self, signals):
        return self.local(signals["cells[1:-1]"]).tanh().reshape(len(signals["x"]), -1, 4).mean(1)

class Branching(Base):
    def forward(self, signals):
        return signals["p"] if signals["p"].sum() > 0 else -signals["p"]

class Counting(Base):
    def forward(self, signals):
        self.calls += 1
        return signals["p"] * self.calls
"""

CASES = {
    "mlp": ("box", {"task__observe": ["p", "T [K]", "count"], "task__scale": {"T [K]": 0.003}}),
    "conv": (
        "box",
        {"task__observe": ["field[..., ::-2]", "p[[4, 0]]"], "task__history": 2}
        | {"agent__network": "conv", "agent__channels": [4], "agent__algo": "sac"},
    ),
    "history": (
        "box",
        {"task__observe": ["p[1:]", "T [K]"], "task__history": 4, "task__observe_control": True}
        | {"agent__algo": "td3", "task__neutral": {"jet": [0.5, 0.1]}},
    ),
    "lstm": (
        "mixed",
        {"task__observe": ["p"], "task__observe_control": True}
        | {"agent__network": "lstm", "agent__memory": 8},
    ),
    "symmetric": ("box", {"task__observe": ["p"], "task__symmetries": "network.py:mirror"}),
    "symmetric-lstm": (
        "agents",
        {"task__observe": ["x"], "task__symmetries": "network.py:flip", "task__per_agent": True}
        | {"agent__network": "lstm", "agent__memory": 8},
    ),
    "levels": (
        "box",
        {"task__observe": ["x", "u[0]"], "task__scale": {"x": 2}, "task__levels": 4}
        | {"agent__algo": "dqn", "agent__scaling": False},
    ),
    "agents": (
        "agents",
        {"task__observe": ["cells[1:-1, ::2]", "u[1, :]", "x", "x[-1]", "p[2]", "T [K][...]"]}
        | {"task__per_agent": True, "task__history": 2, "task__observe_control": True},
    ),
    "unequal": (
        "unequal",
        {"task__observe": ["x"], "task__per_agent": True, "agent__algo": "ddpg"},
    ),
    "autoencoder": (
        "box",
        {"task__observe": ["T [K]", "field", "p"], "task__fields": ["field"]}
        | {"task__symmetries": "network.py:mirror", "task__history": 2}
        | {"agent__autoencoder": 5, "agent__network": "lstm", "agent__memory": 8},
    ),
    "own": (
        "agents",
        {"task__observe": ["cells[1:-1]", "x"], "task__per_agent": True}
        | {"agent__network": "network.py:Local"},
    ),
}


def trained(folder, kind, keys):
    """A short run's policy hardly reacts, which would hide errors, so its weights are redrawn."""
    (folder / "network.py").write_text(NETWORKS)
    write_case(folder, solver("plant", kind), "count = 1")
    small = {"task.episode_steps": STEPS, "agent.rollout_steps": STEPS, "agent.hidden": [16]}
    overrides = small | {"agent.validate_every": 0} | dotted(keys)
    run = Run(drlcouple.train(folder, folder / "run", steps=STEPS, overrides=overrides))
    checkpoint, rng = run.checkpoint(), np.random.default_rng(0)
    weights = {
        name: rng.normal(0, array[0].size ** -0.5, array.shape).astype(array.dtype)
        for name, array in checkpoint.weights.items()
        if name.startswith("policy.") and array.ndim > 1
    }
    run.save("last", dataclasses.replace(checkpoint, weights=checkpoint.weights | weights))
    return run.folder


def received(run, kind, agents):
    log = run / f"received-{agents}.json"
    command = solver("plant", kind, "--agents", agents, "--log", log)
    evaluate(run, episodes=2, only="policy", overrides={"solver.command": command})
    return log, [json.loads(line) for line in log.read_text().splitlines()]


def assert_same(episodes, expected, tolerance):
    assert [len(episode) for episode in episodes] == [STEPS, STEPS]
    for name in expected[0][0][1]:
        got = np.array([[controls[name] for controls in episode] for episode in episodes])
        sent = np.array([[controls[name] for _, controls in episode] for episode in expected])
        assert (got.shape, got.dtype) == (sent.shape, sent.dtype)
        assert np.abs(got - sent).max() <= tolerance
        if name == "jet":
            assert sent.std(axis=1).max() > 0.01


@pytest.mark.parametrize("name", CASES)
def test_onnx_runtime_alone_gives_the_servers_controls(tmp_path, name):
    kind, keys = CASES[name]
    run = trained(tmp_path, kind, keys)
    file, policy = drlcouple.export(run), drlcouple.load_policy(run)
    assert file == run / "policy.onnx"
    for folder in (tmp_path, Path(sys.prefix), ROOT):
        assert bytes(folder) not in file.read_bytes()
    for agents in (1, 7) if kind == "agents" else (3,):
        log, expected = received(run, kind, agents)
        [shown] = blocks("deployment.md", "python")
        rows = agents if keys.get("task__per_agent") else 1
        command = python(shown + REPLAY, file, rows, log)
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert_same(json.loads(done.stdout), expected, 1e-5)
        episodes = []
        for episode in expected:
            policy.reset()
            episodes.append([policy(signals) for signals, _ in episode])
        assert_same(episodes, expected, 1e-6)
    state = onnxruntime.InferenceSession(file).get_inputs()[-1]
    assert state.shape[0] == {"agents": "agents", "unequal": 3}.get(kind, 1)


@pytest.mark.parametrize(("name", "reason"), [("Branching", "data-dep"), ("Counting", "different")])
def test_python_that_cannot_go_in_is_refused_by_name(tmp_path, name, reason):
    run = trained(tmp_path, "box", {"task__observe": ["p"], "agent__network": f"network.py:{name}"})
    with pytest.raises(drlcouple.Error, match=f"'network.py:{name}' cannot go into .*{reason}"):
        drlcouple.export(run)
    assert not (run / "policy.onnx").exists()
    assert drlcouple.load_policy(run)({"p": np.full(6, 1e5)}).keys() == {"jet", "heat"}


def test_the_command_needs_no_reward_and_overwrites_only_models(tmp_path):
    (tmp_path / "task.py").write_text("def reward(s, c): return 1\ndef params(s, p): return {}")
    keys = {"task__reward": "task.py:reward", "task__params": "task.py:params"}
    run = trained(tmp_path, "mixed", keys | {"task__observe": ["p[::2]"]})
    (run / "task/task.py").write_text("import what_only_the_cluster_has")
    result = CliRunner().invoke(commands, ["export", str(run), "--out", f"{tmp_path}/a b/m.onnx"])
    assert "signals/p float64 (6)" in " ".join(result.output.split())
    assert "controls/gates int64 (2)" in " ".join(result.output.split())
    facts = {entry.key: entry.value for entry in onnx.load(tmp_path / "a b/m.onnx").metadata_props}
    assert json.loads(facts["interval"]) == 0.25
    with pytest.raises(drlcouple.Error, match=r"is not a \.onnx file"):
        drlcouple.export(run, run / "last.safetensors")


@pytest.mark.parametrize(
    ("text", "shape", "free"),
    [
        ("a", (4, 2, 3), True),
        ("a[::-1, [2, 0], 1]", (4, 3, 2), True),
        ("a[..., None, 1:]", (4, 2, 3), True),
        ("a[-2:0:-1]", (6, 2), True),
        ("a[1, ..., ::2]", (2, 4, 5), True),
        ("a[::2]", (8,), True),
        ("a[..., -1, 0]", (4, 2), True),
        ("a[[3, 1, 0, 2]]", (5, 4), False),
        ("a[[0, 1, 1, 0], :, [1, 0, 2, 2]]", (2, 4, 3), False),
    ],
)
def test_a_pick_in_the_graph_is_numpys(text, shape, free):
    graph, pick = Graph(), Pick(text)
    picker = Picker(graph, {"a": shape}, agents=4)
    graph.output("picked", picker(pick, "column"), np.float64, [None, None])
    graph.input("signals/a", picker.axes["a"])
    graph.input("column", [None, 1])
    like = onnx.ModelProto(ir_version=10, opset_import=[onnx.helper.make_opsetid("", 18)])
    session = onnxruntime.InferenceSession(graph.model(like).SerializeToString())
    assert picker.any_agents == free
    for length in (3, 11):
        sizes = [size if isinstance(size, int) else length for size in picker.axes["a"]]
        signal = np.random.default_rng(0).normal(size=sizes)
        expected = pick({"a": signal})
        rows = expected.reshape(len(expected), -1) if expected.ndim else np.full((2, 1), expected)
        [got] = session.run(None, {"signals/a": signal, "column": np.zeros((len(rows), 1))})
        assert np.array_equal(got, rows)
