"""A policy on disk, with all that training needs to go on from it, in one safetensors file.

Each array has a checksum of its own, so the weights can be read without the replay buffer. Beside
each checkpoint lies the last sound one that it replaced.
"""

from __future__ import annotations

import contextlib
import logging
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from drlcouple.errors import Error
from drlcouple.store import migration, trajectories
from drlcouple.store.facts import Facts
from drlcouple.system.arrays import Array, Arrays
from drlcouple.system.files import replacing

_GROUPS = ("weights", "scaling", "state")
_BLOCK_VALUES = 1 << 22
_FROM_BEST = "A new run can start from the best, by --init-from."

log = logging.getLogger(__name__)


class Damaged(Error):
    """A checkpoint is not what was written."""


@dataclass(frozen=True)
class Checkpoint:
    facts: Facts
    weights: Arrays
    scaling: Arrays
    state: Arrays = field(default_factory=dict)  # optimisers, replay, counters, random states

    def save(self, path: Path) -> None:
        tensors = {
            f"{group}/{name}": np.asarray(array, order="C")
            for group in _GROUPS
            for name, array in getattr(self, group).items()
        }
        facts = msgspec.json.encode(self.facts).decode()
        metadata = {"format": str(migration.FORMAT), "facts": facts}
        sums = {key: _checksum(array.shape, [array]) for key, array in tensors.items()}
        sums["facts"] = _header_checksum(metadata, tensors)
        metadata["checksums"] = msgspec.json.encode(sums).decode()
        with replacing(path) as partial:
            safetensors.numpy.save_file(tensors, partial, metadata)
            if path.exists() and not _damage(path):
                _keep_as_previous(path, partial.parent)

    @classmethod
    def load(cls, path: Path, state: bool = False) -> Checkpoint:
        groups: dict[str, Arrays] = {group: {} for group in _GROUPS}
        with _opened(path) as file:
            for key in file.names:
                group, name = key.split("/", 1)
                if state or group != "state":
                    groups[group][name] = file.array(key)
        groups["state"] = migration.state(groups["state"], file.version)
        return cls(file.facts, **groups)


def _checksum(shape: Iterable[int], blocks: Iterable[Array]) -> int:
    total, kind = zlib.crc32(repr(tuple(shape)).encode()), ""
    for block in blocks:
        total, kind = zlib.crc32(block.reshape(-1).view(np.uint8).data, total), block.dtype.str
    return zlib.crc32(kind.encode(), total)


def _header_checksum(metadata: dict[str, str], names: Iterable[str]) -> int:
    return zlib.crc32(msgspec.json.encode([metadata["format"], metadata["facts"], sorted(names)]))


class _File:
    """Checks what it reads. Format 1 has no checksums, nor has a file that was edited by hand."""

    def __init__(self, tensors: Any, path: Path) -> None:
        self._tensors, metadata = tensors, tensors.metadata() or {}
        self.names: list[str] = tensors.keys()
        self._sums = msgspec.json.decode(metadata.get("checksums", "{}"), type=dict[str, int])
        self._compare("facts", _header_checksum(metadata, self.names))
        self.version = int(metadata["format"])
        migration.check(self.version, path)
        table = msgspec.json.decode(metadata["facts"], type=dict)
        self.facts = msgspec.convert(migration.facts(table, self.version), Facts)

    def _compare(self, key: str, checksum: int) -> None:
        if self._sums and self._sums.get(key) != checksum:
            raise ValueError(f"the checksum of {key} does not match")

    def array(self, key: str) -> Array:
        array: Array = self._tensors.get_tensor(key)
        self._compare(key, _checksum(array.shape, [array]))
        return array

    def check(self, key: str) -> None:
        """Block by block, since memory need not have room for a second replay buffer."""
        rows = self._tensors.get_slice(key)
        shape = rows.get_shape()
        if math.prod(shape) <= _BLOCK_VALUES:
            self.array(key)
            return
        stride = max(1, _BLOCK_VALUES // math.prod(shape[1:]))
        blocks = (rows[at : min(at + stride, shape[0])] for at in range(0, shape[0], stride))
        self._compare(key, _checksum(shape, blocks))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[_File]:
    try:
        with safetensors.safe_open(path, "np") as tensors:
            yield _File(tensors, path)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise Damaged(f"{path} is damaged, or is not a drlcouple checkpoint: {error}") from None


def _damage(path: Path) -> str | None:
    """What is wrong with any part of the file."""
    if not path.exists():
        return f"{path} is missing"
    try:
        with _opened(path) as file:
            for key in file.names:
                file.check(key)
    except Damaged as error:
        return str(error)
    return None


def _path(folder: Path, name: str) -> Path:
    return folder / f"{name}.safetensors"


def _previous(path: Path) -> Path:
    return path.with_suffix(".previous.safetensors")


def _keep_as_previous(path: Path, scratch: Path) -> None:
    """By a second name, so that a reader never finds `path` missing."""
    second = scratch / "previous"
    try:
        second.hardlink_to(path)
    except OSError:  # some file systems have no such links
        second = path
    second.replace(_previous(path))


def any_in(folder: Path) -> bool:
    return any(folder.glob("*.safetensors"))


def write(folder: Path, name: str, checkpoint: Checkpoint) -> None:
    checkpoint.save(_path(folder, name))


def recover(folder: Path) -> bool:
    """Before resuming: a checkpoint that is damaged or missing gives way to the one before it.

    Returns whether the best policy has, so that the last one may now be better.
    """
    last, best = _path(folder, "last"), _path(folder, "best")
    if damage := _damage(last):
        if earlier := _damage(_previous(last)):
            raise Damaged(f"{damage}, and {earlier}. {_FROM_BEST}")
        _step_back(last, damage)
    if (best.exists() or _previous(best).exists()) and (damage := _damage(best)):
        trajectories.remove(folder, "policy")
        _step_back(best, damage)
        return True
    return False


def _step_back(path: Path, damage: str) -> None:
    if path.exists():
        path.replace(path.with_suffix(".damaged"))
    if _damage(_previous(path)):
        _previous(path).unlink(missing_ok=True)
        log.warning("%s. The last policy stands in for it until the next validation.", damage)
        return
    steps = Checkpoint.load(_previous(path).replace(path)).facts.steps
    log.warning("%s. The checkpoint before it, of step %d, takes its place.", damage, steps)


def best_facts(folder: Path) -> Facts | None:
    path = _path(folder, "best")
    return Checkpoint.load(path).facts if path.exists() else None


def read(folder: Path, last: bool, state: bool) -> Checkpoint:
    """Never another policy in place of a damaged one: its results would pass for that one's."""
    for name in ("last",) if last else ("best", "last"):
        if (path := _path(folder, name)).exists():
            try:
                return Checkpoint.load(path, state)
            except Damaged as error:
                advice = f"`drlcouple train {folder} --resume` goes back to the one before it."
                raise Damaged(f"{error}. {advice}" if _previous(path).exists() else error) from None
    if any_in(folder):
        raise Error(f"{path} is missing. {_FROM_BEST}")
    raise Error(f"{folder} has no policy: its training stopped before the first step")
