"""A solver's conda-forge environment, made once from its environment.yml."""

from __future__ import annotations

import importlib.util
import logging
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from drlcouple.errors import Error
from drlcouple.system.cache import cached
from drlcouple.system.processes import run_to_end

_CLIENT_PACKAGES = ("drlcouple", "drlcouple_fenics", "drlcouple_precice")
# What `conda activate` does, without needing any tool's shell hooks.
_ACTIVATE = """
export CONDA_PREFIX="$1" PATH="$1/bin:$PATH"
set --
for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
    [ -e "$script" ] && . "$script" >&2
done
env -0
"""
# One of pip's entries that is a file of requirements or a package on this disk
_LOCAL = re.compile(
    r"""^(?P<start>[ \t]*(?:- +)?["']?(?:(?P<option>-[rce]|--requirement|--constraint|--editable)"""
    r"""[ =]+|(?=[./~])))(?:file:(?://)?)?(?P<path>[^\s"'#\[]+)""",
    re.MULTILINE,
)

log = logging.getLogger(__name__)


def conda_tool() -> str | None:
    found = (shutil.which(name) for name in ("micromamba", "mamba", "conda"))
    # Shell set-ups define these tools as functions, and keep the program in a variable.
    named = (os.environ.get(name) for name in ("MAMBA_EXE", "CONDA_EXE"))
    return next(filter(None, [*found, *named]), None)


def conda_environment(file: Path, base: Mapping[str, str]) -> dict[str, str]:
    """`base` with the environment active, and this installation's client on PYTHONPATH."""
    # While it installs, pip would otherwise count packages from these places as present.
    hidden = ("PYTHONHOME", "PYTHONPATH")
    base = {name: base[name] for name in base if name not in hidden} | {"PYTHONNOUSERSITE": "1"}

    text, local = _anchored(file)

    def create(folder: Path) -> None:
        tool = conda_tool()
        if not tool:
            raise Error(
                f"{file} needs micromamba, mamba or conda, and none is on PATH. Install one, or "
                "activate the solver's environment yourself and pass --set solver.conda=''."
            )
        log.info("Making the environment in %s. This happens once and takes a few minutes.", file)
        (folder / "environment.yml").write_text(text, "utf-8")
        command = [tool, "env", "create", "-y", "-f", "environment.yml", "-p", str(folder / "env")]
        run_to_end(Path(tool).name, command, folder, base, folder / "create.log")

    prefix = cached("conda", [file, *local], create) / "env"
    shell = subprocess.run(
        ["bash", "-c", _ACTIVATE, "bash", prefix], env=base, capture_output=True, check=True
    )
    env = dict(os.fsdecode(entry).split("=", 1) for entry in shell.stdout.split(b"\0") if entry)
    return env | {"PYTHONPATH": str(_client_folder())}


def _anchored(file: Path, seen: tuple[Path, ...] = ()) -> tuple[str, list[str | Path]]:
    """Its text for use in another folder, and what on this disk it has pip install."""
    local: list[str | Path] = []

    def anchor(entry: re.Match[str]) -> str:
        path = (file.parent / Path(entry["path"]).expanduser()).resolve()
        if not path.exists() or path in seen:
            return entry[0]
        if entry["option"] in ("-e", "--editable"):  # which is used in place
            local.append(str(path))
        else:
            nested = _anchored(path, (*seen, path))[1] if entry["option"] else []
            local.extend([path, *nested])
        return entry["start"] + shlex.quote(str(path))

    return _LOCAL.sub(anchor, file.read_text("utf-8")), local


def _client_folder() -> Path:
    """Links to the client's packages alone: the rest was built for another Python."""
    specs = [importlib.util.find_spec(name) for name in _CLIENT_PACKAGES]
    packages = [Path(spec.origin).parent for spec in specs if spec and spec.origin]

    def link(folder: Path) -> None:
        for package in packages:
            (folder / package.name).symlink_to(package)

    return cached("client", map(str, packages), link)
