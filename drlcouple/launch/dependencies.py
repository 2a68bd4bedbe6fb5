"""What a command's result depends on: all that the command names, and all that those files name.

Every word is tried as a file, a pattern, a program, a module and a variable. A word that only
happens to be one costs a needless preparation, whereas one that was missed gives a wrong flow.
"""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import os
import re
import stat
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from drlcouple.case import mentions
from drlcouple.case.lookup import Lookup, is_incidental, is_log_in
from drlcouple.system.cache import cache_root, cached, fingerprint
from drlcouple.system.folders import belongs, files_in

_HASHED_BYTES = 1 << 26  # larger ones are known by their size and date
_FILES_ELSEWHERE = 10_000  # of one folder outside the case, which may be a whole file system
_SYSTEM = (sys.prefix, sys.base_prefix, "/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/opt")
_VOLATILE = re.compile(r"/(proc|sys|dev(?!/shm/)|run(?!/media/))(/|$)")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
# These tell where, or in which job, a command runs, and not what it is to make.
_OF_THE_SESSION = re.compile(
    r"_|(OLD)?PWD|SHLVL|TMPDIR|TERM|DISPLAY|HOSTNAME|SSH_\w+|SLURMD_NODENAME|SLURM_RESTART_COUNT"
    r"|((SLURM|SLURM_ARRAY|PBS|LSB)_)?(JOB_?ID|(JOB_)?NODELIST|NODEFILE)"
)


@dataclass(frozen=True)
class Job:
    """A command that runs in a copy of some files."""

    words: Sequence[str]
    copied: Sequence[Path]
    env: Mapping[str, str]
    home: Path | None = None  # the case's folder, if the command can find that


def cached_result(
    kind: str, job: Job, inputs: Iterable[str | Path], make: Callable[[Path], None]
) -> Path:
    """Like `cached`, until something that `job` names changes."""
    search = _Search(job)
    read = _inputs(job, search)

    def make_and_note(folder: Path) -> None:
        try:
            make(folder)
        finally:
            for file, stamp in _Search(job).files.items():
                if file not in read and not search.is_installed(file):
                    _mark(job, file).parent.mkdir(0o700, exist_ok=True)
                    _mark(job, file).write_text(stamp)

    # A case that was moved or copied is prepared alike.
    named = [f"{str(file).removeprefix(f'{job.home}/')} {stamp}" for file, stamp in read.items()]
    named += [f"{name}={job.env[name]}" for name in search.variables]
    return cached(kind, [*inputs, *sorted(named)], make_and_note)


def users_files(job: Job) -> list[Path]:
    """Those that it copies or names, without installed software."""
    search = _Search(job)
    return [*search.copied, *(f for f in _inputs(job, search) if not search.is_installed(f))]


def _inputs(job: Job, search: _Search) -> dict[Path, str]:
    """A file that the job created outside its copy is none, while it is as the job left it."""

    def is_output(file: Path, stamp: str) -> bool:
        return (mark := _mark(job, file)).exists() and mark.read_text() == stamp

    return {f: stamp for f, stamp in search.files.items() if stamp and not is_output(f, stamp)}


def _mark(job: Job, file: Path) -> Path:
    """To another case, the same file may be an input."""
    owner = [job.home, *job.words] if job.home else job.copied[-1:]
    return cache_root() / "outputs" / fingerprint(map(str, [*owner, file]))


def _installations(job: Job) -> list[Path]:
    homes: list[str | Path] = [cache_root(), Path(__file__).parents[1], *_SYSTEM]
    homes += filter(None, map(job.env.get, ("CONDA_PREFIX", "WM_PROJECT_DIR")))
    return list(map(Path, homes))


def _installed(job: Job) -> Callable[[Path], bool]:
    """Such software is known by its dates, and is not searched for further names."""
    homes = [*_installations(job), *Path.home().glob(".*")]  # where pyenv and its like install
    # A case may itself lie in one of these.
    tops = tuple(f"{home}/" for home in homes if not (job.home and job.home.is_relative_to(home)))
    return lambda path: "site-packages" in path.parts or str(path).startswith(tops)


class _Search:
    def __init__(self, job: Job) -> None:
        self.files: dict[Path, str] = {}  # with a stamp that changes when they do
        self.variables: set[str] = set()
        copied = (file for part in job.copied for file in files_in(part))
        self.copied = [file for file in copied if not is_log_in(job.home, file)]
        self.is_installed = _installed(job)
        self._job, self._seen = job, set(job.copied)
        self._folders: set[tuple[Path, bool]] = set()
        self._unread: deque[Path] = deque()
        self._lookup = Lookup()
        lists = (job.env.get(name, "").split(os.pathsep) for name in _SEARCH_PATHS)
        self._programs, self._libraries, self._modules = (
            [Path(folder) for folder in folders if folder.startswith("/")] for folders in lists
        )
        env = {
            name: value
            for name, value in job.env.items()
            if name not in _SEARCH_PATHS and not _OF_THE_SESSION.fullmatch(name)
        }
        home = [job.home] if job.home else []
        # In a copy, a relative name leads nowhere else, unless the command tells of the case.
        command = " ".join(job.words)
        told = home if re.search(rf"{re.escape(str(job.home))}/?(?![\w./-])", command) else []
        self._follow(mentions.in_command(job.words, env), told)
        for file in self.copied:
            self._follow(mentions.in_file(file, env, every_word=True), told)
        while self._unread:
            file = self._unread.popleft()
            found = mentions.in_file(file, env, every_word=True)
            self._follow(found, [*file.parents[: found.climbs + 1], file.resolve().parent, *home])

    def _follow(self, found: mentions.Mentions, bases: Sequence[Path]) -> None:
        self.variables |= found.variables
        paths = list(self._lookup.paths(Path("/"), found.absolute_paths()))
        paths += [path for base in bases for path in self._lookup.paths(base, found.paths())]
        for path in [*paths, *self._on_search_paths(found.texts)]:
            self._take(path)
        # A script may add any folder that it names to its search path.
        modules = sorted(found.modules)
        for base in [*bases, *filter(os.path.isdir, paths), *self._modules]:
            for path in self._lookup.modules(base, modules):
                self._take(path, code=True)
        for path in filter(None, map(_importable, modules)):
            self._take(path, code=True)

    def _on_search_paths(self, words: set[str]) -> Iterator[Path]:
        for folders in (self._programs, self._libraries):
            wanted = set(words)
            for folder in folders:
                for name in sorted(wanted & self._lookup.listing(folder)):
                    if os.path.isfile(folder / name):  # noqa: PTH113
                        wanted.remove(name)
                        yield folder / name

    def _take(self, path: Path, code: bool = False) -> None:
        path = Path(os.path.normpath(path))
        if _VOLATILE.match(str(path)):
            return
        with contextlib.suppress(OSError):  # what cannot be read here, the command cannot read
            if path.is_dir():
                self._take_folder(path, code)
            elif path.is_file() and path not in self._seen:
                self._seen.add(path)
                self._date(path)
                if 0 < path.stat().st_size <= _HASHED_BYTES and not self.is_installed(path):
                    self.files[path] = fingerprint([path])
                    self._unread.append(path)

    def _date(self, file: Path) -> None:
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := file.stat()).st_mode):
                stamp = f"{status.st_size} {status.st_mtime_ns}" if status.st_size else ""
                self.files.setdefault(file, stamp)

    def _take_folder(self, folder: Path, code: bool) -> None:
        """Outside the case, only a package's files are searched, or one stray word would lead on
        through the whole disk. One that holds the case or an installation is a place to start."""
        home = self._job.home
        if folder in self._job.copied or (folder, code) in self._folders:
            return
        self._folders.add((folder, code))
        places = [home, Path.home(), Path(tempfile.gettempdir())]
        places += [] if code else _installations(self._job)
        real = folder.resolve()
        if any(place and place.resolve().is_relative_to(real) for place in places):
            return
        inside = home and folder.is_relative_to(home)
        for file in itertools.islice(_walk(folder), None if inside else _FILES_ELSEWHERE):
            if inside or (code and file.suffix == ".py"):
                self._take(file)
            else:
                self._date(file)


def _importable(module: str) -> Path | None:
    """Where this Python has it, if it is no part of Python."""
    top = module.partition(".")[0]
    with contextlib.suppress(ImportError, ValueError):
        spec = None if top in sys.stdlib_module_names else importlib.util.find_spec(top)
        if spec and spec.origin and spec.has_location:
            file = Path(spec.origin)  # which pip writes anew with any other of the package
            editable = spec.submodule_search_locations and "site-packages" not in file.parts
            return file.parent if editable else file
    return None


def _walk(folder: Path) -> Iterator[Path]:
    seen = set()
    for name, folders, files in os.walk(folder, followlinks=True):
        here = Path(name)
        if here.resolve() in seen or not belongs(here):
            folders.clear()
            continue
        seen.add(here.resolve())
        folders.sort()
        yield from itertools.filterfalse(is_incidental, (here / file for file in sorted(files)))
