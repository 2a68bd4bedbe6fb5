"""Which files in a folder a mentioned path or module stands for."""

from __future__ import annotations

import fnmatch
import functools
import glob
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from drlcouple.system.folders import belongs

# Not OpenFOAM's log.blockMesh, which makes an Allrun skip that tool.
_LOG = re.compile(r"log(\.txt)?|.*\.log|(slurm-.*|nohup)\.(out|err)")


def is_incidental(path: Path) -> bool:
    """Logs and runs come and go beside a case, so a wildcard or a folder does not bring them."""
    return not belongs(path) if path.is_dir() else bool(_LOG.fullmatch(path.name))


def is_log_in(folder: Path | None, path: Path) -> bool:
    """Shells and Slurm write theirs into the case's folder, which may also be solver.dir."""
    return path.parent == folder and path.is_file() and is_incidental(path)


class Lookup:
    """Lists each folder once, and only then asks for a name that is in it."""

    def __init__(self) -> None:
        self.listing = functools.cache(_listing)

    def paths(self, folder: Path, patterns: Iterable[str]) -> Iterator[Path]:
        """One level for each *, so that no pattern searches a whole tree."""
        listing = self.listing(folder)
        for pattern in patterns:
            first = pattern.partition("/")[0]
            if first in listing or (glob.has_magic(first) and fnmatch.filter(listing, first)):
                names = sorted(glob.glob(pattern, root_dir=folder))  # noqa: PTH207
                yield from (folder / n for n in names if not _by_chance(folder, pattern, n))

    def modules(self, folder: Path, modules: Iterable[str]) -> Iterator[Path]:
        """A package is taken whole, since its modules are often imported by computed names."""
        for module in modules:
            name = module.lstrip(".")
            stem = "../" * max(0, len(module) - len(name) - 1)
            for part in name.split("."):
                stem += part
                yield from self.paths(folder, [f"{stem}.py", f"{stem}.so", f"{stem}.*.so"])
                yield from (file.parent for file in self.paths(folder, [f"{stem}/__init__.py"]))
                stem += "/"


def _by_chance(folder: Path, pattern: str, name: str) -> bool:
    for wanted, part in zip(Path(pattern).parts, Path(name).parts, strict=True):
        folder /= part
        if wanted != part and is_incidental(folder):
            return True
    return False


def _listing(folder: Path) -> set[str]:
    try:
        return {".", "..", *(entry.name for entry in folder.iterdir())}
    except OSError:
        return set()
