"""A policy on disk, with all that training needs to go on from it, in one safetensors file."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from drlcouple.errors import Error
from drlcouple.store import migration
from drlcouple.store.facts import Facts
from drlcouple.system.arrays import Arrays
from drlcouple.system.files import replacing

_GROUPS = ("weights", "scaling", "state")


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
        with replacing(path) as partial:
            safetensors.numpy.save_file(tensors, partial, metadata)

    @classmethod
    def load(cls, path: Path, state: bool = False) -> Checkpoint:
        groups: dict[str, Arrays] = {group: {} for group in _GROUPS}
        try:
            with safetensors.safe_open(path, "np") as file:
                version = int(file.metadata()["format"])
                migration.check(version, path)
                table = msgspec.json.decode(file.metadata()["facts"], type=dict)
                facts = msgspec.convert(migration.facts(table, version), Facts)
                for key in file.keys():  # noqa: SIM118
                    group, name = key.split("/", 1)
                    if state or group != "state":
                        groups[group][name] = file.get_tensor(key)
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise Error(f"{path} is damaged, or is not a drlcouple checkpoint: {error}") from None
        groups["state"] = migration.state(groups["state"], version)
        return cls(facts, **groups)


def any_in(folder: Path) -> bool:
    return any(folder.glob("*.safetensors"))


def write(folder: Path, name: str, checkpoint: Checkpoint) -> None:
    checkpoint.save(folder / f"{name}.safetensors")


def best_facts(folder: Path) -> Facts | None:
    path = folder / "best.safetensors"
    return Checkpoint.load(path).facts if path.exists() else None


def read(folder: Path, last: bool, state: bool) -> Checkpoint:
    for name in ("last",) if last else ("best", "last"):
        if (path := folder / f"{name}.safetensors").exists():
            return Checkpoint.load(path, state)
    if any_in(folder):
        raise Error(f"{path} is missing. A new run can start from the best, by --init-from.")
    raise Error(f"{folder} has no policy: its training stopped before the first step")
