"""The table [solver.precice], and what the launcher hands on to the bridge that it sets up."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from drlcouple.errors import Error
from drlcouple.system.schema import Count, Finite, Positive, convert

BRIDGE_VARIABLE = "DRLCOUPLE_PRECICE"

Point = Annotated[list[Finite], Meta(min_length=2, max_length=3)]


class Partner(Struct, frozen=True):
    command: Annotated[str, Meta(min_length=1)] | Annotated[list[str], Meta(min_length=1)]
    dir: str = ""
    ranks: Count = 1
    env: dict[str, str | int | float] = {}
    conda: str | None = None
    prepare: str | list[str] = ""


class Line(Struct, frozen=True):
    first: Point
    last: Point
    count: Annotated[int, Meta(ge=2, le=1 << 24)]


class MeshData(Struct, frozen=True):
    data: str = ""
    mesh: str = ""
    where: str = ""
    conservative: bool | None = None


class SignalSettings(MeshData, frozen=True):
    reduce: Literal["", "mean", "sum", "min", "max"] = ""
    average: bool = False


class ControlSettings(MeshData, frozen=True, kw_only=True):
    low: Finite | list[Finite]
    high: Finite | list[Finite]
    profile: str | Annotated[list[str], Meta(min_length=1)] = ""
    per_vertex: bool = False
    offset: str = ""
    ramp: bool = True


class PreciceSettings(Struct, frozen=True):
    partners: Annotated[dict[str, Partner], Meta(min_length=1)]
    signals: Annotated[dict[str, SignalSettings], Meta(min_length=1)]
    controls: Annotated[dict[str, ControlSettings], Meta(min_length=1)]
    meshes: dict[str, Annotated[list[Point], Meta(min_length=1)] | Line | str] = {}
    config: str = "precice-config.xml"
    interval: Positive | None = None
    isolate: bool = True
    network: str = ""
    ahead: Annotated[int, Meta(ge=0, le=16)] = 1
    start_timeout: Positive = 600.0


class Launch(Struct, frozen=True):
    """How to start a partner. `env` changes the bridge's own variables; None removes one."""

    command: list[str]
    env: dict[str, str | None]


class Orders(Struct, frozen=True):
    """The content of $DRLCOUPLE_PRECICE."""

    settings: PreciceSettings
    launches: dict[str, Launch]
    template: str  # the folder of which each episode gets a copy
    case_folder: str
    params: dict[str, Any]  # for a coupling that is started only to learn the partners' meshes
    neutral: dict[str, Any] = {}  # the task's, from which an episode's first ramp starts


_WHERE = "solver.precice"
_ENTRIES: dict[str, type[Struct]] = {
    "partners": Partner,
    "signals": SignalSettings,
    "controls": ControlSettings,
    "meshes": Line,
}


def with_bridge(solver: dict[str, Any]) -> dict[str, Any]:
    """Check a [solver] table's `precice`, if it has one, and make the bridge its command."""
    table = solver.get("precice")
    if table is None:
        return solver
    for group, kind in _ENTRIES.items():
        entries = table.get(group) if isinstance(table, dict) else None
        for name, entry in entries.items() if isinstance(entries, dict) else ():
            if kind is not Line or isinstance(entry, dict):
                convert(entry, kind, f"{_WHERE}.{group}.{name}")
    for name, partner in convert(table, PreciceSettings, _WHERE).partners.items():
        if Path(partner.dir).is_absolute() or {"..", "{case}"} & set(Path(partner.dir).parts):
            raise Error(f"{_WHERE}.partners.{name}.dir must be a relative path inside solver.dir")
    if not solver.get("dir"):
        raise Error(f"{_WHERE} needs solver.dir, the folder that holds preCICE's configuration")
    if solver.get("ranks", 1) != 1:
        raise Error(f"solver.ranks: the bridge is serial; set {_WHERE}.partners.NAME.ranks")
    python = "python" if solver.get("conda") else "{python}"
    return {"command": f"{python} -m drlcouple_precice"} | solver
