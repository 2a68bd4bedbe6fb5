"""Folders that are slow to make, kept for as long as their inputs are unchanged.

Of each kind, those last used stay, older ones while there is room, and any that is in use.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from drlcouple.system.folders import entries

_ALWAYS_KEPT = 8
_ROOM = 1 << 30  # bytes

_users: dict[Path, int] = {}  # the descriptor of each kind's file of locks
_used: set[Path] = set()
_guard = threading.Lock()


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
    with contextlib.suppress(PermissionError):
        folder.parent.chmod(0o700)  # what it holds may be made from anything
    with FileLock(folder.with_suffix(".lock")):
        _use(folder)
        if new := not (done.exists() and folder.is_dir()):
            done.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
        done.touch()
    if new:
        _evict(folder.parent)
    return folder


def _lock(folder: Path, how: int) -> None:
    """Each folder has a byte in one file, so a process that uses thousands opens only that."""
    file = folder.with_name("users")
    if not (
        file in _users and file.exists() and os.path.samestat(os.fstat(_users[file]), file.stat())
    ):
        _users[file] = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
        os.set_inheritable(_users[file], True)  # `drlcouple exec` becomes its command
    fcntl.lockf(_users[file], how, 1, int(folder.name[:7], 16))


def _use(folder: Path) -> None:
    """Until this process ends, in whatever way."""
    with _guard, contextlib.suppress(OSError):  # without locks, nothing is evicted either
        _used.add(folder)
        _lock(folder, fcntl.LOCK_SH)


def _evict(home: Path) -> None:
    room = _ROOM
    folders = sorted(home.glob("[0-9a-f]" * 16), key=_last_used, reverse=True)
    for rank, folder in enumerate(folders if folders[_ALWAYS_KEPT:] else ()):
        room -= _size(folder)
        if rank < _ALWAYS_KEPT or room >= 0:
            continue
        # A process never conflicts with its own locks, so it also notes them.
        with _guard, contextlib.suppress(OSError):
            if folder not in _used:
                _lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                try:
                    folder.with_suffix(".done").unlink(missing_ok=True)
                    shutil.rmtree(folder, ignore_errors=True)
                finally:
                    _lock(folder, fcntl.LOCK_UN)


def _last_used(folder: Path) -> int:
    """One whose making failed is kept for its logs, and dates from then."""
    for path in (folder.with_suffix(".done"), folder):
        with contextlib.suppress(OSError):
            return path.stat().st_mtime_ns
    return 0


def _size(folder: Path) -> int:
    total = 0
    for here, _, files in os.walk(folder):
        with contextlib.suppress(OSError):  # another process is evicting it
            total += sum(Path(here, file).lstat().st_size for file in files)
    return total


def fingerprint(inputs: Iterable[str | Path], ignored: Callable[[Path], bool] | None = None) -> str:
    digest = hashlib.sha256()
    for item in inputs:
        if isinstance(item, str):
            digest.update(repr(item).encode())
            continue
        for place, source, link, _ in entries(item.resolve(strict=True)):
            if ignored and ignored(item / place):
                continue
            if link or (source.is_dir() and not any(source.iterdir())):
                digest.update(repr((str(place), link)).encode())
            elif source.is_file():
                digest.update(repr((str(place), source.stat().st_size)).encode())
                with source.open("rb") as stream:
                    while block := stream.read(1 << 20):
                        digest.update(block)
    return digest.hexdigest()[:16]
