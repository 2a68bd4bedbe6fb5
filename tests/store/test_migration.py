"""Runs that earlier releases wrote, which tests/formats holds."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import drlcouple
from drlcouple.store import migration, tables
from drlcouple.store.run import Run
from running import rows, solver, train_on

FORMATS = Path(__file__).parents[1] / "formats"
SAVED = [file.parent for file in sorted(FORMATS.glob("*/*/run.json"))]


@pytest.fixture(params=SAVED, ids=lambda saved: f"{saved.parent.name}-{saved.name}")
def run(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "run")


def command(run):
    header = json.loads((run / "run.json").read_text())
    _, script, *arguments = header["case"]["solver"]["command"]
    return solver(Path(script).stem, *arguments)


def contents(run):
    files = (path for path in run.rglob("*") if path.is_file() and run / "logs" not in path.parents)
    return {path: path.read_bytes() for path in files}


def optimizer_state(run):
    state = Run(run).checkpoint(last=True, state=True).state
    return {key: array for key, array in state.items() if "optimizer" in key}


def test_an_old_run_is_used_as_it_was_and_left_as_it_is(run, tmp_path):
    before, policy = contents(run), drlcouple.load_policy(run)
    for line in (run / "controls.jsonl").read_text().splitlines():
        signals, expected = json.loads(line)
        controls = policy(signals)
        assert controls.keys() == expected.keys()
        for name in expected:
            assert controls[name] == pytest.approx(expected[name], abs=1e-6)

    steps = Run(run).case().task.episode_steps or 5
    seeds = ["--old-seeds"] if Run(run).header.versions["drlcouple"] == "0.1.0" else []
    overrides = {"solver.command": command(run) + seeds, "task.episode_steps": steps}
    result = drlcouple.evaluate(run, overrides=overrides)
    assert result["return"] == pytest.approx(float((run / "return.txt").read_text()), rel=1e-4)
    assert Run(run).checkpoint().facts.steps == result["policy_steps"]

    page = drlcouple.report(run, out=tmp_path).read_text()
    assert f"{'Training return' if rows(run) else 'Mean reward of a step'}, by steps" in page
    assert drlcouple.export(run, tmp_path).stat().st_size
    assert contents(run) == before


def test_an_old_run_resumes(run):
    before, validated = rows(run), rows(run, "validation")
    rewards = tables.read(run, "rewards").tolist()
    adam = optimizer_state(run)
    train_on(command(run), run, resume=True, agent__steps=96)
    later = optimizer_state(run)
    assert {key: later[key].shape for key in adam} == {key: adam[key].shape for key in adam}
    steps = [key for key in adam if key.endswith("/step")]
    assert all(later[key] >= adam[key] for key in steps)
    assert any(later[key] > adam[key] for key in steps) or Run(run).case().agent.algo == "qlearning"
    assert rows(run)[: len(before)] == before
    assert rows(run, "validation")[: len(validated)] == validated
    assert Run(run).checkpoint(last=True).facts.steps == 96
    assert json.loads((run / "run.json").read_text())["format"] == migration.FORMAT
    if best := Run(run).best():
        assert best.edition == Run(run).edition()
    after = tables.read(run, "rewards")
    assert after[: len(rewards)].tolist() == rewards and after["total_steps"][-1] == 96
    assert (np.diff(after["seconds"]) >= 0).all()


@pytest.mark.parametrize("ending", [b"\x20\0\0", b"\x02" + bytes(11) + b"\xff" * 6])
def test_rewards_are_read_from_old_events_up_to_any_damage(tmp_path, ending):
    run = shutil.copytree(FORMATS / "1/endless", tmp_path / "run")
    [events] = run.glob("tensorboard/*")
    whole = tables.read(run, "rewards")
    assert whole["total_steps"][-1] == 64 and (whole["reward"] < 0).all()
    events.write_bytes(events.read_bytes() + ending)
    assert tables.read(run, "rewards").tolist() == whole.tolist()


@pytest.mark.parametrize(("ranges", "edition"), [(True, "abc"), (False, "")])
def test_a_score_on_the_old_seeds_is_not_trusted(ranges, edition):
    facts = {"interface": {"seed_ranges": ranges}, "edition": "abc"}
    assert migration.facts(facts, 1)["edition"] == edition
    assert migration.facts({"interface": {}, "edition": "abc"}, 2)["edition"] == "abc"
