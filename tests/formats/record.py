"""Adds runs of a release to this folder: `RELEASE/bin/python record.py FORMAT`.

A run that is there already is kept, and gets only the expected results that it lacks.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import drlcouple

HERE = Path(__file__).resolve().parent
MIRROR = 'def mirror(s, c):\n    return {"p": 2e5 - s["p"]}, {"u": 8 - c["u"]}\n'
SMALL = {"solver.count": 2, "agent.steps": 64, "agent.rollout_steps": 16}
SHORT, NARROW = {"task.episode_steps": 5}, {"agent.hidden": [4]}
RUNS = {
    "ppo-mirror": (
        "toy.py Drift",
        SHORT | NARROW | {"agent.reuse": 3, "task.symmetries": "task.py:mirror"},
    ),
    "autoencoder": ("toy.py Picture", SHORT | NARROW | {"agent.autoencoder": 2}),
    "design": ("drafter.py tuned", NARROW | {"task.design": True, "task.params": {"Re": 40}}),
    "qlearning": ("toy.py Drift", SHORT | {"agent.algo": "qlearning", "agent.warmup_steps": 16}),
    "endless": ("toy.py Drift", NARROW),
}


def command(words):
    return [sys.executable, str(HERE.parent / "solvers" / words[0]), *words[1:]]


def train(target, solver, keys, scratch):
    (scratch / "task.py").write_text(MIRROR)
    (scratch / "case.toml").touch()
    keys = SMALL | keys | {"solver.command": command(solver.split())}
    run = drlcouple.train(scratch, scratch / target.name, overrides=keys)
    shutil.copytree(run, target, ignore=shutil.ignore_patterns("logs", "solvers", ".*", "__*"))
    # Nothing may name this machine or its folders.
    header = json.loads((target / "run.json").read_text())
    header["case_folder"] = "/case"
    header["case"]["solver"]["command"] = ["python", *solver.split()]
    (target / "run.json").write_text(json.dumps(header, indent=2) + "\n")
    for file in list(target.glob("tensorboard/*")):
        file.rename(file.with_name("events.out.tfevents.0"))


def write_return(run, scratch):
    case = json.loads((run / "run.json").read_text())["case"]
    keys = {"solver.command": command(case["solver"]["command"][1:])}
    keys["task.episode_steps"] = case["task"]["episode_steps"] or 5
    result = drlcouple.evaluate(shutil.copytree(run, scratch / "copy"), overrides=keys)
    (run / "return.txt").write_text(f"{result['return']}\n")


def write_controls(run):
    policy, rng, lines = drlcouple.load_policy(run), np.random.default_rng(0), []
    for x in (-0.9, 0.7, 0.2, -0.3, 1.0):
        field = (x + 0.1 * rng.normal(size=(10, 4, 2))).round(2) * [1e-3, 1e4]
        sent = {"p": [1e5 + x, 1e5], "field": field.round(5), "Re": 40 + x}
        signals = {name: sent[name] for name in policy.observe}
        lines.append(json.dumps([signals, policy(signals)], default=np.ndarray.tolist) + "\n")
    (run / "controls.jsonl").write_text("".join(lines))


def main(folder):
    for name in sorted({*RUNS, *(run.name for run in folder.glob("*"))}):
        with tempfile.TemporaryDirectory() as scratch:
            if not (run := folder / name).exists():
                train(run, *RUNS[name], Path(scratch))
                write_return(run, Path(scratch))
        if not (run / "controls.jsonl").exists():
            write_controls(run)


if __name__ == "__main__":
    main(HERE / sys.argv[1])
