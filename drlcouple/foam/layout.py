"""What a case's folder holds, and the script that makes it ready to run."""

from __future__ import annotations

import logging
import re
import subprocess
from pathlib import Path

from drlcouple.errors import Error

_NOT_INPUTS = re.compile(
    r"\..*|log(\..*|s?)|processors?\d.*|postProcessing|VTK|EnSight|dynamicCode|runs|__pycache__"
    r"|README.*|Allclean|.*\.(foam|OpenFOAM|log|png|jpg|pdf|mp4)"
)
_PREAMBLE = """\
# This runs once, in a copy of the case. Episodes start from the latest time that it leaves.
"""
_SPIN_UP = """\
# To start from a developed flow, let this line run the case to its endTime, uncontrolled:
{command}
"""

log = logging.getLogger(__name__)


def times(case: Path) -> list[Path]:
    """The time directories, earliest first."""
    number = re.compile(r"-?\d+(\.\d*)?(e[-+]?\d+)?")
    found = (entry for entry in case.iterdir() if entry.is_dir() and number.fullmatch(entry.name))
    return sorted(found, key=lambda entry: float(entry.name))


def needless_times(case: Path) -> list[Path]:
    """All but the first, the last, and the last that holds a mesh."""
    found = times(case)
    meshed = [time for time in found if exists(time / "polyMesh/faces")]
    return [time for time in found[1:-1] if time not in meshed[-1:]]


def exists(file: Path) -> bool:
    return file.is_file() or file.with_name(f"{file.name}.gz").is_file()


def has_mesh(case: Path) -> bool:
    return exists(case / "constant/polyMesh/faces")


def parts(case: Path) -> list[Path]:
    """What a copy needs in order to run: no logs, and of the results only the latest."""
    skipped = needless_times(case) if has_mesh(case) else times(case)[1:]
    found = []
    for entry in sorted(case.iterdir()):
        if entry in skipped or _NOT_INPUTS.fullmatch(entry.name):
            continue
        if entry.exists():
            found.append(entry)
        else:
            log.warning(
                "Leaving out %s, a link to %s, which does not exist.", entry, entry.readlink()
            )
    return found


def setup_script(case: Path, application: str, spin_up: bool) -> str:
    """What Allrun does before it starts the solver, unless that has been done already."""
    solve = _SPIN_UP.format(command=application if spin_up else f"# {application}")
    ready = has_mesh(case) and times(case)
    if not ready and (script := _from_allrun(case, application, solve)):
        return script
    steps = [] if times(case) or not (case / "0.orig").is_dir() else ["cp -R 0.orig 0"]
    if not has_mesh(case):
        steps += _meshing(case)
    if not ready and (case / "system/setFieldsDict").exists():
        steps.append("setFields")
    return "\n".join([f"#!/bin/sh\n{_PREAMBLE}set -e\n", *steps, "", solve])


def _meshing(case: Path) -> list[str]:
    for name in ("Allrun.pre", "Allmesh"):
        if (case / name).is_file():
            return [f"./{name}"]
    if (case / "system/snappyHexMeshDict").exists() or not any(
        (case / folder / "blockMeshDict").exists() for folder in ("system", "constant/polyMesh")
    ):
        raise Error(
            f"{case} has no mesh, and neither blockMesh alone nor an Allrun that starts the solver "
            "can make one. Make the mesh, then run init again."
        )
    return ["blockMesh"]


def _from_allrun(case: Path, application: str, solve: str) -> str | None:
    if not (case / "Allrun").is_file():
        return None
    text = (case / "Allrun").read_text("utf-8-sig", "surrogateescape")
    lines = re.sub(r"[ \t]*\\\n\s*", " ", text).splitlines()
    solver = (
        rf"\$\(getApplication\)|`getApplication`|\$\{{?application\}}?|{re.escape(application)}"
    )
    starts = re.compile(rf"\s*((run\w+|mpi\w+)\s+([^#]*\s)?)?\"?({solver})\"?(\s|$)")
    end = next((index for index, line in enumerate(lines) if starts.match(line)), None)
    if end is None:
        return None
    # The first would hide a missing compiler, and the second is done for solver.ranks instead.
    dropped = r"\s*canCompile\s*\|\|"
    if not any(re.match(r"[^#]*(runParallel|mpirun|mpiexec|\./All)", line) for line in lines[:end]):
        dropped += r"|(runApplication\s.*)?decomposePar|restore0Dir\s+-proc"
    shebang = lines[0] if lines[0].startswith("#!") else "#!/bin/sh"
    kept = [line for line in lines[:end] if line != shebang and not re.match(dropped, line)]
    script = "\n".join([shebang, f"{_PREAMBLE}# It is the first part of Allrun.", *kept, solve])
    # Where the solver starts inside an `if` or a loop, the rest is needed to close that.
    parsed = subprocess.run(
        ["bash", "-n"], input=script.encode(errors="replace"), stderr=subprocess.DEVNULL
    )
    return "\n".join([f"{script}exit 0", *lines[end + 1 :], ""]) if parsed.returncode else script
