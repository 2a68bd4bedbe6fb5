"""Runs are pooled only if they are different seeds of one experiment."""

import shutil

import pytest

from drlcouple.reporting.groups import group
from drlcouple.reporting.records import RunRecords
from drlcouple.reporting.tables import settings_rows
from running import SMALL, toy, train_on

FILES = {
    "flow/viscosity": "0.1",
    "weights.py": "DRAG = 1",
    "task.py": "import weights\ndef reward(signals, controls): return weights.DRAG",
}
CASE = """
[solver]
dir = "flow"
prepare = "sh -c 'echo $$ > log.blockMesh'"
[task]
observe = ["p"]
reward = "task.py:reward"
"""


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    home = tmp_path_factory.mktemp("pooling")
    (home / "case/flow").mkdir(parents=True)

    def run(name, seed, edits=(), **keys):
        for file, text in (FILES | {"case.toml": CASE} | dict(edits)).items():
            (home / "case" / file).write_text(text)
        keys |= SMALL | {"agent__steps": 10, "agent__seed": seed, "solver__count": 1}
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DRLCOUPLE_CACHE", str(home / f"cache-{name}"))
            return train_on(toy("Drift"), home / name, case=home / "case", **keys)

    return run


@pytest.fixture(scope="module")
def seeds(train):
    return train("a", 0), train("b", 1)


def grouped(*runs):
    return group([RunRecords.read(run, run.name) for run in runs])


def pooled(*runs):
    return {one.label: [record.name for record in one.records] for one in grouped(*runs)}


def test_seeds_pool_though_their_preparations_left_other_logs_and_a_copy_does_not(seeds, tmp_path):
    assert len({(run / "template/log.blockMesh").read_text() for run in seeds}) == 2
    copy = shutil.copytree(seeds[1], tmp_path / "copy")
    assert pooled(*seeds, copy) == {"PPO": ["a", "b"], "PPO, seed 1 again": ["copy"]}


@pytest.mark.parametrize(
    ("file", "stored"),
    [("flow/viscosity", "template/viscosity"), ("weights.py", "task/weights.py")],
)
def test_another_flow_or_task_is_another_experiment(seeds, train, file, stored):
    other = train(name := file[:4], 2, {file: "DRAG = 2"})
    labels = [f"PPO, {stored} = variant {number}" for number in (1, 2)]
    assert pooled(*seeds, other) == dict(zip(labels, [["a", "b"], [name]], strict=True))

    (other / stored).write_text(FILES[file])  # which does not change what it was trained on
    assert list(pooled(*seeds, other).values()) == [["a", "b"], [name]]


def test_variables_set_experiments_apart_and_stay_hidden(train):
    groups = grouped(*(train(f"pin{n}", n, solver__env={"PIN": 918273640 + n}) for n in (0, 1)))
    assert [one.label for one in groups] == ["PPO, PIN = variant 1", "PPO, PIN = variant 2"]
    assert ("solver.env.PIN", ["(hidden)"] * 2, True) in settings_rows(groups)
