"""A private import space, in which a user's files import their neighbours.

Its modules have an `__import__` of their own, and see a `sys.path` of their own. They are run from
source, and are submodules of a package that is named after their folder.
"""

from __future__ import annotations

import builtins
import contextlib
import hashlib
import importlib
import importlib.util
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import machinery
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from drlcouple.case.views import list_weakly, unlist_dead, view


class ImportSpace:
    """The modules of `folder`, and of the folders that they add to `sys.path`.

    It lasts as long as any of their functions. Whatever the process can import from `originals`
    does not count as installed, so it never takes the place of a neighbour.
    """

    def __init__(self, folder: Path, originals: Iterable[Path] = ()) -> None:
        unlist_dead()
        # The same in every process, since numba's cache on disk refers to modules by name.
        self._root = f"drlcouple_task_{hashlib.sha256(bytes(folder)).hexdigest()[:12]}"
        self._libraries = _libraries([folder, *originals])
        self._sys = view(lambda: sys, {"path": [*self._libraries, str(folder)]})
        functions = {"import_module": self._import_module, "reload": self._reload}
        self._views = {"sys": self._sys, "importlib": view(lambda: importlib, functions)}
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._private: dict[str, bool] = {"__main__": False, "drlcouple": False}
        self._locks = _ModuleLocks()
        root = importlib.util.module_from_spec(ModuleSpec(self._root, None, is_package=True))
        self._modules = {self._root: root}
        list_weakly(root)

    def load(self, file: Path) -> ModuleType:
        """The module of a file in the folder. Its neighbours get the same one by importing it."""
        name = f"{self._root}.{file.stem}"
        spec = _find(name, self._folders())
        if not (spec and spec.origin and Path(spec.origin) == file.absolute()):
            name = f"{self._root}.{file.name.replace('.', '-')}"  # which no import can mean
        loader = _SourceLoader(name, str(file))
        return self._load(name, importlib.util.spec_from_file_location(name, file, loader=loader))

    def files(self) -> list[Path]:
        """Those of all the modules so far."""
        files = [vars(module).get("__file__") for module in list(self._modules.values())]
        return [Path(file) for file in files if file]

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        full = self._resolve("." * level + name, (globals or {}).get("__package__"))
        if not self._holds(full):
            module = builtins.__import__(name, globals, locals, fromlist or (), level)
            return self._views.get(name if fromlist else top, module)
        module = self._load(full)
        if not fromlist:
            return self._load(full.removesuffix(name) + top)
        if hasattr(module, "__path__"):
            self._load_submodules(module, fromlist)
        return module

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        full = self._resolve(name, package)
        if self._holds(full):
            return self._load(full)
        return self._views.get(full) or importlib.import_module(full)

    def _reload(self, module: ModuleType) -> ModuleType:
        if module.__name__ not in self._modules:
            return importlib.reload(module)
        _execute(module)
        return module

    def _holds(self, name: str) -> bool:
        return name.partition(".")[0] == self._root

    def _resolve(self, name: str, package: str | None) -> str:
        """The absolute name, which for a neighbour starts with the root's."""
        name = importlib.util.resolve_name(name, package)
        if not self._holds(name) and self._is_neighbour(name.partition(".")[0]):
            return f"{self._root}.{name}"
        return name

    def _folders(self) -> list[str]:
        return [str(entry) for entry in self._sys.path if str(entry) not in self._libraries]

    def _is_neighbour(self, name: str) -> bool:
        """The answer is kept, since a reward may import at every step."""
        if name not in self._private:
            own, installed = _find(name, self._folders()), _find_installed(name, self._libraries)
            if own and installed:
                self._private[name] = self._overrides(own, installed)
            elif own or installed:
                self._private[name] = bool(own)
        return self._private.get(name, False)

    def _overrides(self, own: ModuleSpec, installed: ModuleSpec) -> bool:
        """As in Python, a namespace folder comes last, and then the order of the path decides."""
        if not (own.origin and installed.origin):
            return bool(own.origin)
        if own.name in sys.modules or not installed.has_location:
            return False
        first = _find(own.name, map(str, self._sys.path))
        return bool(first and first.origin == own.origin)

    def _load_submodules(self, package: ModuleType, names: Iterable[str]) -> None:
        """Those that `from package import names` asks for."""
        for name in names:
            full = f"{package.__name__}.{name}"
            if name == "*":
                self._load_submodules(package, set(getattr(package, "__all__", ())) - {"*"})
            elif full in self._modules or not hasattr(package, name):
                try:
                    self._load(full)
                except ModuleNotFoundError as error:
                    # Python reports a missing name itself, unless it finds another space's module.
                    if error.name != self._plain(full) or full in sys.modules:
                        raise

    def _plain(self, name: str) -> str:
        return name.removeprefix(f"{self._root}.")

    def _load(self, name: str, spec: ModuleSpec | None = None) -> ModuleType:
        if name == self._root:
            return self._modules[name]
        above, _, last = name.rpartition(".")
        parent = self._modules.get(above) or self._load(above)
        with self._locks.holding(name):
            if name in self._modules:
                return self._modules[name]
            folders = self._folders() if above == self._root else getattr(parent, "__path__", ())
            if not (spec := spec or _find(name, folders)):
                plain = self._plain(name)
                raise ModuleNotFoundError(f"No module named {plain!r}", name=plain)
            module = self._modules[name] = importlib.util.module_from_spec(spec)
            vars(module)["__builtins__"] = self._builtins
            list_weakly(module)
            setattr(parent, last, module)  # already, for the sake of circular imports
            try:
                _execute(module)
            except BaseException:
                del self._modules[name]
                vars(parent).pop(last, None)
                raise
            return module


class _ModuleLocks:
    """A thread waits for a module that another is running, unless that one waits for it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holders: dict[str, int] = {}
        self._wanted: dict[int, str] = {}

    @contextlib.contextmanager
    def holding(self, name: str) -> Iterator[None]:
        thread = threading.get_ident()
        with self._changed:
            while name in self._holders and not self._leads_to(thread, name):
                self._wanted[thread] = name
                try:
                    self._changed.wait()
                finally:
                    del self._wanted[thread]
            taken = name not in self._holders
            self._holders.setdefault(name, thread)
        try:
            yield
        finally:
            if taken:
                with self._changed:
                    del self._holders[name]
                    self._changed.notify_all()

    def _leads_to(self, thread: int, name: str) -> bool:
        holder = self._holders.get(name)
        while holder in self._wanted:
            holder = self._holders.get(self._wanted[holder])
        return holder == thread


class _SourceLoader(machinery.SourceFileLoader):
    """Bytecode is neither written nor read: it misses an edit of equal size within a second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def _execute(module: ModuleType) -> None:
    if module.__spec__ and module.__spec__.origin and module.__spec__.loader:
        module.__spec__.loader.exec_module(module)


def _find(name: str, folders: Iterable[str]) -> ModuleSpec | None:
    """As `PathFinder` does, but without the process's cache of what each folder holds."""
    namespace = ModuleSpec(name, None, is_package=True)
    portions: list[str] = []
    for folder in folders:
        finder = machinery.FileFinder(
            str(Path(folder).absolute()),
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (_SourceLoader, machinery.SOURCE_SUFFIXES),
        )
        if spec := finder.find_spec(name):
            if spec.loader:
                return spec
            portions += spec.submodule_search_locations or ()
    namespace.submodule_search_locations = portions
    return namespace if portions else None


def _find_installed(name: str, libraries: list[str]) -> ModuleSpec | None:
    for finder in sys.meta_path:
        path = libraries if finder is machinery.PathFinder else None
        if spec := finder.find_spec(name, path):
            return spec
    return None


def _libraries(folders: list[Path]) -> list[str]:
    """The process's path, without the user's folders, the working one and the calling script's."""
    inside = [folder.resolve() for folder in folders]
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    callers = {Path.cwd(), Path(script).resolve().parent} if script else {Path.cwd()}

    def is_users(entry: Path) -> bool:
        return entry in callers or any(entry.is_relative_to(folder) for folder in inside)

    entries = {str(entry): Path(entry).resolve() for entry in sys.path}
    return [entry for entry, path in entries.items() if is_installed(path) or not is_users(path)]


def is_installed(path: Path) -> bool:
    """Whether it belongs to Python, a library or drlcouple, which may lie in a case's folder."""
    homes = (sys.prefix, sys.base_prefix, Path(__file__).parents[1])
    return "site-packages" in path.parts or any(path.is_relative_to(home) for home in homes)
