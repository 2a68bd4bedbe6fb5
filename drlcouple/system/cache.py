"""Folders that are slow to make, kept for as long as their inputs are unchanged."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from drlcouple.system.folders import entries


def cache_root() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("DRLCOUPLE_CACHE") or home / "drlcouple").absolute()


def cached(kind: str, inputs: Iterable[str | Path], make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills for these inputs. A path stands for its content.

    `make` works in the final place, since builds and environments record their own path.
    """
    from filelock import FileLock  # not among the packages that every solver has

    folder = cache_root() / kind / fingerprint(inputs)
    done = folder.with_suffix(".done")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (done.exists() and folder.is_dir()):
            done.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            done.touch()
    return folder


def fingerprint(inputs: Iterable[str | Path]) -> str:
    digest = hashlib.sha256()
    for item in inputs:
        if isinstance(item, str):
            digest.update(repr(item).encode())
            continue
        for place, source, link, _ in entries(item.resolve(strict=True)):
            if link or (source.is_dir() and not any(source.iterdir())):
                digest.update(repr((str(place), link)).encode())
            elif source.is_file():
                digest.update(repr((str(place), source.stat().st_size)).encode())
                with source.open("rb") as stream:
                    while block := stream.read(1 << 20):
                        digest.update(block)
    return digest.hexdigest()[:16]
