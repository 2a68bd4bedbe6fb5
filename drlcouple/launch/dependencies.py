"""What a command's result depends on: all that the command names, and all that those files name.

Every word is tried as a file, a pattern, a program, a module and a variable. A word that only
happens to be one costs a needless preparation, whereas one that was missed gives a wrong flow.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import glob
import importlib.util
import itertools
import os
import re
import stat
import sys
import tempfile
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from drlcouple.system.cache import cache_root, cached, fingerprint
from drlcouple.system.folders import belongs, files_in

_TEXT_BYTES = 1 << 18  # larger files hold meshes and fields, and name nothing
_HASHED_BYTES = 1 << 26  # larger ones are known by their size and date
_FILES_ELSEWHERE = 10_000  # of one folder outside the case, which may be a whole file system
_SYSTEM = (sys.prefix, sys.base_prefix, "/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/opt")
_VOLATILE = re.compile(r"/(proc|sys|dev(?!/shm/)|run(?!/media/))(/|$)")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
_OF_THE_SHELL = {"PWD", "OLDPWD", "SHLVL", "TMPDIR", "_", *_SEARCH_PATHS}

_COMMENT = re.compile(r"^\s*(#\s(?!\s*include)|//).*", re.MULTILINE)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-?=]([^{}]*))?\})")
_BLANK = re.compile(r"\$?\{[^{}\s]*\}|%[\d.]*[sdfg]")  # filled in when a script runs
_WORD = re.compile(r"[\w*?./~+@-]+")
_QUOTED = re.compile(r""""([^"\n]{1,500})"|'([^'\n]{1,500})'""")
_PATTERN = re.compile(r"\w{3}|\.[A-Za-z]")  # which x*y lacks
_IMPORT = re.compile(r"(?:\bimport|\bfrom| -m)\s+([\w., ]+)|import_module\(\W(\w+)")
_CLIMBING = re.compile(r"\.parents?\b|dirname\(|pardir")  # in Python; a shell writes ..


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


def _installed(job: Job) -> Callable[[Path], bool]:
    """Such software is known by its dates, and is not searched for further names."""
    homes: list[str | Path] = [cache_root(), Path(__file__).parents[1], *_SYSTEM]
    homes += filter(None, map(job.env.get, ("CONDA_PREFIX", "WM_PROJECT_DIR")))
    homes += Path.home().glob(".*")  # where pyenv and its like install
    # A case may itself lie in one of these.
    tops = tuple(f"{home}/" for home in homes if not (job.home and job.home.is_relative_to(home)))
    return lambda path: "site-packages" in path.parts or str(path).startswith(tops)


class _Search:
    def __init__(self, job: Job) -> None:
        self.files: dict[Path, str] = {}  # with a stamp that changes when they do
        self.variables: set[str] = set()
        self.copied = [f for part in job.copied for f in files_in(part)]
        self.is_installed = _installed(job)
        self._job, self._seen = job, set(job.copied)
        self._folders: set[tuple[Path, bool]] = set()
        self._unread: deque[Path] = deque()
        self._listing = functools.cache(_listing)
        lists = (job.env.get(name, "").split(os.pathsep) for name in _SEARCH_PATHS)
        self._programs, self._libraries, self._modules = (
            [Path(folder) for folder in folders if folder.startswith("/")] for folders in lists
        )
        home = [job.home] if job.home else []
        # In a copy, a relative name leads nowhere else, unless the command tells of the case.
        command = " ".join(job.words)
        told = home if re.search(rf"{re.escape(str(job.home))}/?(?![\w./-])", command) else []
        self._read(command, told, job.words)
        for file in self.copied:
            self._read(_text(file), told)
        while self._unread:
            file = self._unread.popleft()
            above = file.parents[1:3] if _CLIMBING.search(_content(file)) else ()
            self._read(_text(file), [file.parent, file.resolve().parent, *above, *home])

    def _read(self, text: str, bases: Sequence[Path], whole: Iterable[str] = ()) -> None:
        env, text = self._job.env, _COMMENT.sub("", text)
        names = {match[1] or match[2] for match in _VARIABLE.finditer(text)}
        names |= {
            *re.findall(r"\b[A-Z][A-Z0-9_]+\b", text),
            *re.findall(r"env\w*(?:\.get)?\W+(\w+)", text),
        }
        self.variables |= (names := (names & env.keys()) - _OF_THE_SHELL)
        bare = [env[name] for name in names if f"{name}}}/" not in text and f"{name}/" not in text]
        text = _VARIABLE.sub(
            lambda m: env[n] if (n := m[1] or m[2]) in names else m[3] or "*", text
        )
        text = _BLANK.sub("*", text)
        words = {*whole, *bare, *_WORD.findall(text), *map("".join, _QUOTED.findall(text))}
        if re.search(r"#include(Etc|Func)", text):
            words.add("~/.OpenFOAM")
        bases = list(dict.fromkeys(bases))
        paths = [path for word in sorted(words) for path in self._paths(word, bases)]
        for path in paths:
            self._take(path)
        bases += filter(os.path.isdir, paths)  # which a script may add to its search path
        for listed in map("".join, _IMPORT.findall(text)):
            for module in re.findall(r"[\w.]+", listed):
                for path in self._module(module.lstrip("."), bases):
                    self._take(path, code=True)

    def _paths(self, word: str, bases: Sequence[Path]) -> Iterator[Path]:
        if not any(map(str.isalnum, word)) or not word.isprintable():
            return
        word = os.path.expanduser(re.sub(r"^\*+/", "/", word))  # noqa: PTH111
        if re.fullmatch(r"\.[A-Za-z]\w*", word):  # name + ".stl"
            word = f"*{word}"
        pattern = not {"*", "?"}.isdisjoint(word)
        if pattern and not _PATTERN.search(word):
            return
        if not pattern and "/" not in word:
            yield from (base / word for base in bases if word in self._listing(base))
            for folders in (self._programs, self._libraries):
                found = (folder / word for folder in folders if word in self._listing(folder))
                yield from itertools.islice(filter(os.path.isfile, found), 1)
            return
        # "$(dirname "$0")"/settings is relative, though its last word begins with a slash.
        for base in [*bases, Path("/")] if word.startswith("/") else bases:
            names = glob.glob(word.lstrip("/").replace("[", "[[]"), root_dir=base)  # noqa: PTH207
            yield from (Path(os.path.normpath(base / name)) for name in sorted(names))

    def _module(self, module: str, bases: Sequence[Path]) -> Iterator[Path]:
        top = module.partition(".")[0]
        for base, name in itertools.product([*bases, *self._modules], (top, f"{top}.py")):
            if name in self._listing(base):
                yield base / name
        with contextlib.suppress(ImportError, ValueError):
            spec = None if top in sys.stdlib_module_names else importlib.util.find_spec(top)
            if spec and spec.origin and spec.has_location:
                file = Path(spec.origin)  # which pip writes anew with any other of the package
                editable = spec.submodule_search_locations and "site-packages" not in file.parts
                yield file.parent if editable else file

    def _take(self, path: Path, code: bool = False) -> None:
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
        through the whole disk. A folder above the case or the cache is only a place to start."""
        home = self._job.home
        if folder in self._job.copied or (folder, code) in self._folders:
            return
        self._folders.add((folder, code))
        places = (home, cache_root(), Path.home(), Path(tempfile.gettempdir()))
        if any(place and place.resolve().is_relative_to(folder.resolve()) for place in places):
            return
        inside = home and folder.is_relative_to(home)
        for file in itertools.islice(_walk(folder), None if inside else _FILES_ELSEWHERE):
            if inside or (code and file.suffix == ".py"):
                self._take(file)
            else:
                self._date(file)


def _walk(folder: Path) -> Iterator[Path]:
    seen = set()
    for name, folders, files in os.walk(folder, followlinks=True):
        here = Path(name)
        if here.resolve() in seen or not belongs(here):
            folders.clear()
            continue
        seen.add(here.resolve())
        folders.sort()
        yield from (here / file for file in sorted(files))


def _listing(folder: Path) -> set[str]:
    try:
        return {entry.name for entry in folder.iterdir()}
    except OSError:
        return set()


def _content(file: Path) -> str:
    content = file.read_bytes() if file.stat().st_size < _TEXT_BYTES else b""
    return "" if b"\0" in content else os.fsdecode(content)


def _text(file: Path) -> str:
    """In Python, only imports and texts name anything, and docstrings do not."""
    content = _content(file)
    if file.suffix != ".py":
        return content
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = list(ast.walk(ast.parse(content)))
    except (SyntaxError, ValueError, RecursionError):  # it may be for another Python
        return content
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    lines = re.findall(r"(?:environ|getenv|import_module)\b.*", content)
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            lines.append(ast.unparse(node))
        elif isinstance(node, ast.JoinedStr):
            parts = (part.value if isinstance(part, ast.Constant) else "*" for part in node.values)
            lines.append(f'"{"".join(map(str, parts))}"')
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            lines.append("" if node in docstrings else f'"{node.value}"')
    return "\n".join(lines)
