"""From a user's case to the copy that solvers run: meshed, and with the coupling's entries."""

from __future__ import annotations

import gzip
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from drlcouple.errors import Error
from drlcouple.foam import layout
from drlcouple.launch.dependencies import Job, cached_result
from drlcouple.system.folders import copy_into, files_in, fresh_copy
from drlcouple.system.processes import log_tail, run_to_end

COUPLING, SETUP = "coupling", "setup"
_TOOLS = ("reconstructParMesh", "reconstructPar")  # that follow the setup script


def stage(coupling: Path, parts: Sequence[Path], target: Path, env: Mapping[str, str]) -> None:
    """Each file in coupling's 0, constant and system is added to the case's file of that name."""
    if any(target.iterdir()):
        raise Error(f"{target} is not empty. This command is for solver.prepare, without a `dir`.")
    copy_into(made_ready(coupling / SETUP, parts, env).iterdir(), target)
    fresh_copy(coupling, target / COUPLING)
    start = layout.times(target)[-1].name
    for name, folder in (("0", start), ("constant", "constant"), ("system", "system")):
        for file in files_in(coupling / name):
            if not re.fullmatch(r"[.#].*|.*~", file.name):  # an editor's
                line = f'#include "<case>/{COUPLING}/{file.relative_to(coupling)}"'
                append(target / folder / file.relative_to(coupling / name), line, name != "0")
    if (ranks := env.get("DRLCOUPLE_RANKS", "1")) != "1":
        method = "" if (coupling / "system/decomposeParDict").exists() else " method scotch;"
        append(target / "system/decomposeParDict", f"numberOfSubdomains {ranks};{method}")
        run_tool(["decomposePar", "-latestTime"], target, env)


def append(file: Path, text: str, may_be_new: bool = True) -> None:
    """OpenFOAM lets a later entry change an earlier one, also at the end of a binary file."""
    packed = file.with_name(f"{file.name}.gz")
    if not file.exists() and packed.exists():
        file.write_bytes(gzip.decompress(packed.read_bytes()))
        packed.unlink()
    if not file.exists():
        if not may_be_new:
            raise Error(
                f"{COUPLING}/0 has {file.name}, but the case's start time has no such field"
            )
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"FoamFile {{ format ascii; class dictionary; object {file.name}; }}")
    with file.open("ab") as stream:
        stream.write(f"\n{text}\n".encode())


def run_tool(command: Sequence[str], case: Path, env: Mapping[str, str]) -> None:
    run_to_end(command[0], command, case, env, case / f"log.{command[0]}")


def copy_parts(parts: Sequence[Path], target: Path) -> None:
    copy_into(parts, target)
    for script in filter(Path.is_file, target.glob("All*")):
        script.chmod(script.stat().st_mode | 0o700)


def made_ready(setup: Path, parts: Sequence[Path], env: Mapping[str, str]) -> Path:
    """The case after its setup script. It is kept, so that a new probe costs no new spin-up."""

    def make(folder: Path) -> None:
        copy_parts(parts, folder)
        script = folder / "Allsetup.drlcouple"
        script.write_bytes(setup.read_bytes().replace(b"\r\n", b"\n"))
        script.chmod(0o700)
        try:
            run_to_end(f"{COUPLING}/{SETUP}", [str(script)], folder, env, folder / "log.setup")
        finally:
            _check_logs(folder)
        _gather(folder, env)
        if not layout.times(folder):
            raise Error(f"the case has no time directory. {log_tail(folder / 'log.setup')}")
        for needless in [*layout.needless_times(folder), folder / "postProcessing"]:
            shutil.rmtree(needless, ignore_errors=True)
        for log in filter(Path.is_file, folder.glob("log.*")):
            log.unlink()

    for part in parts:
        if not part.exists():
            raise Error(f"solver.prepare names {part}, which does not exist")
    inputs: list[str | Path] = [Path(__file__), env.get("WM_PROJECT_DIR", ""), setup]
    inputs += [*(part.name for part in parts), *parts]
    return cached_result("openfoam", Job(_TOOLS, [setup, *parts], env), inputs, make)


def _check_logs(case: Path) -> None:
    """An Allrun sends each tool's output to a file, and carries on when one fails."""
    for log in sorted(filter(Path.is_file, case.glob("log.*")), key=lambda f: f.stat().st_mtime_ns):
        tail = log_tail(log, 40)
        if re.search(r"FOAM FATAL|: (command )?not found", tail):
            raise Error(f"{COUPLING}/{SETUP} failed. {tail}")


def _gather(case: Path, env: Mapping[str, str]) -> None:
    """A script may have meshed in parallel, and solver.ranks need not be its number of ranks."""
    if processors := list(case.glob("processor[0-9]*")):
        run_tool(["reconstructParMesh", "-constant"], case, env)
        if layout.times(case / "processor0"):
            run_tool(["reconstructPar", "-withZero", "-latestTime"], case, env)
        for processor in processors:
            shutil.rmtree(processor)
