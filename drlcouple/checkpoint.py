"""A policy on disk: weights, scaling and interface in one safetensors file."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec
import safetensors
import safetensors.numpy

from drlcouple.errors import Error
from drlcouple.interface import Interface
from drlcouple.protocol import Arrays

FORMAT = 1


class Facts(msgspec.Struct, frozen=True):
    interface: Interface
    steps: int
    longest_episode: int  # 0 if none has ended


@dataclass(frozen=True)
class Checkpoint:
    facts: Facts
    weights: Arrays
    scaling: Arrays

    def save(self, path: Path) -> None:
        tensors = {
            f"{group}/{name}": array
            for group in ("weights", "scaling")
            for name, array in getattr(self, group).items()
        }
        metadata = {"format": str(FORMAT), "facts": msgspec.json.encode(self.facts).decode()}
        write_atomically(path, safetensors.numpy.save(tensors, metadata))

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        groups: dict[str, Arrays] = {"weights": {}, "scaling": {}}
        try:
            with safetensors.safe_open(path, "np") as file:
                check_format(int(file.metadata()["format"]), path)
                facts = msgspec.json.decode(file.metadata()["facts"], type=Facts)
                for key in file.keys():  # noqa: SIM118
                    group, name = key.split("/", 1)
                    groups[group][name] = file.get_tensor(key)
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise Error(f"{path} is damaged, or is not a drlcouple checkpoint: {error}") from None
        return cls(facts, **groups)


def check_format(version: int, path: Path) -> None:
    if version != FORMAT:
        raise Error(f"{path} has format {version}, and this drlcouple reads {FORMAT}: upgrade it")


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or on a full disk, the file is either the old one or the new one."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
