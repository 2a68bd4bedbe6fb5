"""Reading and copying a user's folder, without what is no part of their case.

A copy holds each file once, and no link in it leads out, so nothing writes through to an original.
Compute nodes run this file as a script, so it imports the standard library alone.
"""

from __future__ import annotations

import contextlib
import filecmp
import os
import shutil
import stat
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

RUN_FILE, LOCK_FILE = "run.json", ".lock"
_NEVER = {"__pycache__", ".git"}
# Of a run, of a copy of one without its hidden files, and of a virtual environment
_MARKERS = [(RUN_FILE, LOCK_FILE), (RUN_FILE, "last.safetensors"), ("pyvenv.cfg",)]
_GROUP, _OTHERS = stat.S_IRWXG, stat.S_IRWXO


class Entry(NamedTuple):
    """A file, a folder or a link of a copy."""

    place: Path  # within the copy
    source: Path
    link: str = ""  # where it leads in the copy, if it is a link there
    refusal: str = ""  # why it cannot be copied


class _Listing:
    """Links come last, when it is known whether the copy holds what they lead to."""

    def __init__(self, parts: Mapping[Path, Path]) -> None:
        self.entries: list[Entry] = []
        self._places: dict[Path, Path] = {}
        self._links: deque[tuple[Path, Path]] = deque()
        self._parts = [_real(source.parent) / source.name for source in parts.values()]
        for place, source in zip(parts, self._parts, strict=True):
            self._add(place, source)
        while self._links:
            self._follow(*self._links.popleft())

    def _add(self, place: Path, source: Path) -> None:
        if source.is_symlink():
            self._links.append((place, source))
        elif source in self._places:
            self._link(place, source, self._places[source])
        else:
            self._places[source] = place
            self.entries.append(Entry(place, source))
            inside = source.iterdir() if source.is_dir() else ()
            for is_folder, path in sorted((path.is_dir(), path) for path in inside):
                if not (is_folder and _is_foreign(path)):
                    self._add(place / path.name, path)

    def _link(self, place: Path, source: Path, to: Path) -> None:
        self.entries.append(Entry(place, source, os.path.relpath(to, place.parent)))

    def _follow(self, place: Path, link: Path) -> None:
        target = _real(link)
        nearest = next(path for path in (target, *target.parents) if os.path.exists(path))  # noqa: PTH110
        if nearest in self._places:  # what is missing there may yet be made
            self._link(place, link, self._places[nearest] / target.relative_to(nearest))
        elif nearest != target:
            self._refuse(place, link, "does not exist")
        elif any(path.is_relative_to(target) for path in (link, *self._parts)):
            self._refuse(place, link, "holds the folder that is being copied")
        elif target.is_char_device():  # such as /dev/null
            self.entries.append(Entry(place, link, str(target)))
        else:
            self._add(place, target)

    def _refuse(self, place: Path, link: Path, cause: str) -> None:
        refusal = f"{link} is a link to {link.readlink()}, which {cause}: mend or remove it"
        self.entries.append(Entry(place, link, str(link.readlink()), refusal))


def _real(path: Path) -> Path:
    """Unlike Path.resolve, it accepts links that lead in a circle."""
    return Path(os.path.realpath(path))


def _is_foreign(folder: Path) -> bool:
    marked = any(all((folder / name).exists() for name in names) for names in _MARKERS)
    return marked or folder.name in _NEVER


def belongs(folder: Path) -> bool:
    return not (folder.parent.resolve().is_relative_to(folder.resolve()) or _is_foreign(folder))


def entries(root: Path) -> list[Entry]:
    """What a copy of the file or folder holds. A folder comes before what is in it."""
    return _Listing({Path(): _real(root)}).entries


def files_in(root: Path) -> list[Path]:
    """With those that are reached through one link to a folder."""
    found = entries(root)
    places = [entry.place for entry in found]
    for link in found:
        if link.link and not link.refusal and link.source.is_dir():
            to = os.path.normpath(link.place.parent / link.link)
            inside = (entry.place for entry in found if entry.place.is_relative_to(to))
            places += [link.place / place.relative_to(to) for place in inside]
    return [root / place for place in places if (root / place).is_file()]


def check_links(found: Iterable[Entry]) -> None:
    for entry in found:
        if entry.refusal:
            raise OSError(entry.refusal)


def _admitted(path: Path) -> int:
    """The bits of the group and of others, for each that may read the file or enter the folder."""
    mode = path.stat().st_mode
    group, others = (stat.S_IXGRP, stat.S_IXOTH) if path.is_dir() else (stat.S_IRGRP, stat.S_IROTH)
    return (_GROUP if mode & (group | others) else 0) | (_OTHERS if mode & others else 0)


def _readers(paths: Iterable[Path]) -> int:
    """Those who can reach and read every one of them."""
    bits = _GROUP | _OTHERS
    for path in {step for real in map(_real, paths) for step in (real, *real.parents)}:
        bits &= _admitted(path)
    return bits


def allowed_in(folder: Path, sources: list[Path]) -> int:
    """The permissions that a file may have there, if it tells of all these sources."""
    bits = 0o777 & ~(_readers([folder]) & ~_readers(sources))
    for source in sources:
        admitted = _admitted(source)
        if source.stat().st_gid != folder.stat().st_gid and not admitted & _OTHERS:
            admitted = 0
        bits &= stat.S_IRWXU | admitted
    return bits


def keep_private(path: Path, sources: Iterable[Path]) -> None:
    """Shut out of `path` whoever cannot read all that it was made from."""
    if strangers := _readers([path.parent]) & ~_readers(sources):
        path.chmod(stat.S_IMODE(path.stat().st_mode) & ~strangers)


def _copy_mode(source: Path, copy: Path, own: int) -> None:
    original = source.stat()
    mode = original.st_mode & 0o777 | own
    if copy.stat().st_gid != original.st_gid:  # to the original, this group's members are others
        mode &= ~_GROUP | (mode & _OTHERS) << 3
    copy.chmod(mode | copy.stat().st_mode & stat.S_ISGID)


def _copy(found: list[Entry], target: Path, made_from: Iterable[Path] | None = None) -> None:
    """Everything begins private, and is opened only as far as its original is."""
    sources = {entry.place: entry.source for entry in found}
    for place, source, link, _ in found:
        copy = target / place
        if link:
            copy.symlink_to(link)
            continue
        if source.is_dir():
            copy.mkdir(0o700, exist_ok=True)
        elif source.is_file():
            copy.touch(0o600)
            shutil.copyfile(source, copy)
            times = source.stat()
            os.utime(copy, ns=(times.st_atime_ns, times.st_mtime_ns))
        elif source.is_fifo():
            os.mkfifo(copy, 0o600)
        else:
            continue  # a socket belongs to the process that made it
        _copy_mode(source, copy, stat.S_IRWXU if source.is_dir() else stat.S_IWUSR)
        if place == Path():
            keep_private(copy, [source] if made_from is None else made_from)
        elif sources.get(place.parent) != source.parent:  # it has left the folders that hid it
            keep_private(copy, [source])


def fresh_copy(source: Path | None, target: Path, made_from: Iterable[Path] | None = None) -> None:
    """Make `target` a writable copy of `source`, or an empty folder.

    `made_from` decides who may enter it, if `source` is only a stage on the way from those.
    """
    found = entries(source) if source else []
    check_links(found)
    shutil.rmtree(target, ignore_errors=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    _copy(found, target, made_from)
    target.mkdir(exist_ok=True)


def copy_into(parts: Iterable[Path], target: Path) -> None:
    """Each under its own name, with the links between them kept."""
    found = _Listing({Path(part.name): part for part in parts}).entries
    check_links(found)
    _copy(found, target)


def remove_unchanged(copy: Path, original: Path) -> None:
    """Leave of a copy only what has been written there since."""
    for folder, folders, files in os.walk(copy, topdown=False):
        for path in (Path(folder, name) for name in (*files, *folders)):
            with contextlib.suppress(OSError):  # it is new, or holds what is
                before = original / path.relative_to(copy)
                if path.is_symlink():
                    if path.readlink() == before.readlink():
                        path.unlink()
                elif path.is_dir() and before.is_dir():
                    path.rmdir()
                elif filecmp.cmp(path, before):
                    path.unlink()
    with contextlib.suppress(OSError):
        copy.rmdir()
