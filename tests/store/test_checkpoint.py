"""Damage to a checkpoint is found, and costs no more than the learning since the one before."""

import dataclasses
import itertools
import json
import os
import shutil
import struct

import numpy as np
import pytest
from msgspec.structs import replace

import drlcouple
from drlcouple.errors import Error
from drlcouple.store import checkpoint
from drlcouple.store.checkpoint import Checkpoint, Damaged
from drlcouple.store.run import Run
from running import SMALL, toy, train_on


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train_on(toy("Drift"), tmp_path_factory.mktemp("trained") / "run", **SMALL)


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


@pytest.fixture
def save(trained, tmp_path):
    """Writes a small last checkpoint that is known by its steps."""
    facts = Run(trained).checkpoint().facts

    def write(steps, **state):
        arrays = {"w": np.arange(6, dtype="f4").reshape(2, 3)}, {"s": np.array(True)}
        state = {"count": np.array(3), "none": np.zeros((0, 2))} | state
        checkpoint.write(tmp_path, "last", Checkpoint(replace(facts, steps=steps), *arrays, state))
        return tmp_path / "last.safetensors"

    return write


def spoil(file, group):
    """Changes the last byte of the group's largest array."""
    data = bytearray(file.read_bytes())
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    spans = [entry["data_offsets"] for key, entry in header.items() if key.startswith(group)]
    data[start + max(spans, key=lambda span: span[1] - span[0])[1] - 1] ^= 1
    file.write_bytes(data)


def test_no_flipped_bit_changes_what_is_read(save):
    file = save(10)
    data, sound = file.read_bytes(), Checkpoint.load(file, state=True)
    for at, bit in enumerate(np.random.default_rng(0).integers(8, size=len(data))):
        file.write_bytes(data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :])
        try:
            read = Checkpoint.load(file, state=True)
        except Damaged:
            continue
        assert repr(dataclasses.astuple(read)) == repr(dataclasses.astuple(sound))


def test_the_weights_are_read_without_the_replay_and_resuming_checks_all(save, tmp_path):
    replay = np.ones((5001, 1000), "u1")
    save(10, replay=replay)
    spoil(save(20, replay=replay), "state")
    assert checkpoint.read(tmp_path, last=True, state=False).facts.steps == 20
    with pytest.raises(Damaged, match="state/replay"):
        checkpoint.read(tmp_path, last=True, state=True)
    checkpoint.recover(tmp_path)
    assert checkpoint.read(tmp_path, last=True, state=True).facts.steps == 10


def test_a_damaged_checkpoint_never_replaces_the_one_before(save, tmp_path):
    save(10)
    spoil(save(20), "state")
    save(30).write_bytes(b"")
    checkpoint.recover(tmp_path)
    assert checkpoint.read(tmp_path, last=True, state=True).facts.steps == 10


@pytest.mark.parametrize("links", [True, False])
def test_a_kill_at_any_moment_leaves_a_checkpoint(save, tmp_path, monkeypatch, links):
    def refuse(*_):
        raise PermissionError

    if not links:
        monkeypatch.setattr("pathlib.Path.hardlink_to", refuse)
    moments, rename = [], type(tmp_path).replace

    def copy_and_rename(path, target):
        moments.append(shutil.copytree(tmp_path, f"{tmp_path}-{len(moments)}"))
        return rename(path, target)

    save(10)
    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.replace", copy_and_rename)
        save(20)
    assert len(moments) == 2
    for folder in map(type(tmp_path), moments):
        checkpoint.recover(folder)
        assert checkpoint.read(folder, last=True, state=True).facts.steps == 10


def test_resuming_goes_on_from_the_checkpoints_before_the_damaged_ones(run, caplog):
    os.truncate(run / "last.safetensors", 1000)
    spoil(run / "best.safetensors", "weights")
    for use, last in itertools.product((drlcouple.evaluate, drlcouple.export), (False, True)):
        with pytest.raises(Error, match=f"{'last' if last else 'best'}.safetensors is damaged"):
            use(run, last=last)
    drlcouple.train(run, resume=True, steps=60)
    assert "last.safetensors is damaged" in caplog.text and "before it, of step" in caplog.text
    assert "best.safetensors is damaged" in caplog.text
    assert Run(run).checkpoint(last=True).facts.steps == 60 and Run(run).best()


def test_a_complete_run_validates_its_last_policy_again_if_the_best_is_damaged(run):
    spoil(run / "best.safetensors", "weights")
    before = (run / "validation.csv").read_text().splitlines()
    drlcouple.train(run, resume=True)
    *earlier, again = (run / "validation.csv").read_text().splitlines()
    assert earlier == before and again.split(",")[:2] == before[-1].split(",")[:2]


def test_with_no_sound_checkpoint_the_run_is_left_as_it_is(run):
    for file in run.glob("last*.safetensors"):
        spoil(file, "weights")
    before = sorted(run.iterdir())
    with pytest.raises(Error, match=r"last.safetensors is damaged.*previous.*--init-from"):
        drlcouple.train(run, resume=True, steps=60)
    assert sorted(run.iterdir()) == before
