"""Reading a case. OpenFOAM expands its includes and macros, and foamlib parses the result."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from foamlib import FoamFile

from drlcouple.errors import Error
from drlcouple.foam import layout
from drlcouple.foam.staging import append, run_tool
from drlcouple.system.arrays import Array

Entries = Mapping[str, Any]
_STEADY = re.compile(r".*([Ss]imple|[Pp]otentialFoam|Equilibrium|[Aa]djoint|boundaryFoam).*")
_BY_HAND = "The manual's page on OpenFOAM shows how to write the entries yourself."


def expanded(case: Path, file: str, env: Mapping[str, str]) -> Entries:
    command = ["foamDictionary", "-precision", "15", file]
    done = subprocess.run(
        command, cwd=case, env={**env, "PWD": str(case)}, capture_output=True, check=False
    )
    if done.returncode:
        raise Error(f"OpenFOAM cannot read {file}:\n{done.stderr.decode(errors='replace').strip()}")
    text = done.stdout.decode(errors="replace")
    # What comes before the header is a compiler's chatter, and foamlib does not read C++.
    text = re.sub(r"#\{.*?#\}", "code", text[max(text.find("FoamFile\n"), 0) :], flags=re.DOTALL)
    if file == "system/controlDict":  # nor all that function objects take, such as formulas
        text = re.sub(r"(?m)^ {8}(?!(type|libs|functionObjectLibs) ).*\n", "", text)
    try:
        return FoamFile.loads(text)  # type: ignore[return-value]
    except ValueError as error:
        raise Error(f"foamlib cannot read {file}: {error}\n{_BY_HAND}") from None


@dataclass(frozen=True)
class Settings:
    """What the controlDict says."""

    application: str
    step: float
    adjustable: bool
    span: float  # from startTime to endTime
    libraries: list[str]
    functions: dict[str, Entries]


def read_settings(case: Path, env: Mapping[str, str]) -> Settings:
    """Refuses what cannot be controlled."""
    control = expanded(case, "system/controlDict", env)
    for key, kind in (("application", str), ("deltaT", int | float), ("endTime", int | float)):
        if not isinstance(control.get(key), kind):
            raise Error(f"system/controlDict needs an entry {key!r}")
    application, functions = control["application"], control.get("functions")
    functions = functions if isinstance(functions, Mapping) else {}
    functions = {name: entry for name, entry in functions.items() if isinstance(entry, Mapping)}
    if any(entry.get("type") == "drlcouple" for entry in functions.values()):
        raise Error("system/controlDict has a drlcouple function object already")
    if (case / "constant/regionProperties").exists() and not _STEADY.fullmatch(application):
        raise Error(f"init reads cases with one mesh, and this has several regions. {_BY_HAND}")
    steady = application if _STEADY.fullmatch(application) else _steady_scheme(case, env)
    if steady:
        raise Error(
            f"{steady} iterates to a steady state, and a controller acts in time. Set the case up "
            "for a transient solver such as pimpleFoam, with the ddtScheme Euler or backward."
        )
    return Settings(
        application,
        control["deltaT"],
        control.get("adjustTimeStep") in (True, "y", "t"),
        control["endTime"] - control.get("startTime", 0),
        words(control.get("libs")),
        functions,
    )


def words(entry: Any) -> list[str]:
    return [entry] if isinstance(entry, str) else [str(word) for word in entry or ()]


def _steady_scheme(case: Path, env: Mapping[str, str]) -> str:
    schemes = expanded(case, "system/fvSchemes", env).get("ddtSchemes", {}).values()
    used = {word for scheme in schemes for word in np.atleast_1d(scheme).tolist()}
    used -= {"none", "bounded"}
    return f"The ddtScheme {min(used)}" if used and used <= {"steadyState", "localEuler"} else ""


@dataclass(frozen=True)
class Patch:
    name: str
    kind: str
    groups: list[str]
    centres: Array  # of its faces


@dataclass(frozen=True)
class Field:
    name: str
    kinematic: bool  # its dimensions have no mass
    inside: Array
    conditions: dict[str, Entries]  # by patch


@dataclass(frozen=True)
class Survey:
    start: str
    cells: Array  # their centres
    size: Array  # of the mesh's bounding box
    patches: list[Patch]  # those with faces and values
    fields: dict[str, Field]

    @property
    def solved(self) -> Array:
        """For each axis, whether the mesh has more than one cell along it."""
        return np.asarray(np.ptp(self.cells, axis=0) > 1e-4 * self.size)


def survey(case: Path, env: Mapping[str, str], also: str | None) -> Survey:
    """Reads the velocities, temperatures and pressures, and the field `also`. Writes in `case`."""
    start = layout.times(case)[-1]
    meshes = [
        t for t in [case / "constant", *layout.times(case)] if layout.exists(t / "polyMesh/faces")
    ]
    if not meshes:
        raise Error("the case's script made no mesh. Make the mesh, then run init again.")
    append(case / "system/controlDict", "#remove functions\nwriteFormat ascii; writePrecision 15;")
    # foamDictionary cannot read binary fields.
    run_tool(["foamFormatConvert", "-noConstant", "-time", start.name], case, env)
    append(case / "system/controlDict", "writeFormat binary;")
    run_tool(["postProcess", "-func", "writeCellCentres", "-time", start.name], case, env)
    centres, points = _load(start / "C"), _load(meshes[-1] / "polyMesh/points")[None]
    patches = []
    for name, entry in _load(meshes[-1] / "polyMesh/boundary")[None]:
        if entry["nFaces"] and "value" in (faces := centres["boundaryField"][name]):
            groups = [*words(entry.get("inGroups")), entry["type"]]
            patches.append(Patch(name, entry["type"], groups, np.atleast_2d(faces["value"])))
    names = sorted({file.name.removesuffix(".gz") for file in start.iterdir() if file.is_file()})
    names = sorted({name.removesuffix(".orig") for name in names} & set(names))
    if also and also not in names:
        raise Error(f"time {start.name} has no field {also!r}; it has {', '.join(names)}")
    fields = {}
    for name in names:
        if name == also or re.fullmatch(r"(U|T)(\.\w+)?|p|p_rgh", name):
            entries = expanded(case, f"{start.name}/{name}", env)
            conditions = {p.name: _condition(entries["boundaryField"], p) for p in patches}
            kinematic = not entries["dimensions"][0]
            fields[name] = Field(name, kinematic, np.asarray(entries["internalField"]), conditions)
    cells = np.atleast_2d(centres["internalField"])
    return Survey(start.name, cells, np.ptp(points, axis=0), patches, fields)


def _load(file: Path) -> Any:
    """A file that OpenFOAM wrote, which has no macros but may be binary or gzipped."""
    try:
        return FoamFile(file if file.exists() else f"{file}.gz").as_dict()
    except ValueError as error:
        raise Error(f"foamlib cannot read {file.name}: {error}\n{_BY_HAND}") from None


def _condition(conditions: Entries, patch: Patch) -> Entries:
    """As OpenFOAM looks it up: by name, then by group, then by pattern, and the last one wins."""
    latest = [(key, entry) for key, entry in conditions.items() if isinstance(entry, Mapping)][::-1]
    for matches in (
        lambda key: key.strip('"') == patch.name,
        lambda key: key in patch.groups,
        lambda key: key.startswith('"') and re.fullmatch(key.strip('"'), patch.name),
    ):
        for key, entry in latest:
            if matches(key):
                return entry
    return {}
