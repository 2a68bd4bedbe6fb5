"""The boundary conditions that a control could take over, and by how much it may move them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from drlcouple.foam.survey import Entries, Field, Patch, Settings, Survey
from drlcouple.system.arrays import Array

_SHARE = 0.1  # of the flow's speed, or of an inlet's own
_COURANT = 0.2  # the most that a wall's velocity adds in the cells beside it
_FLOW_RATES = ("volumetricFlowRate", "massFlowRate")
_UNIFORM = {"type": "uniformFixedValue"}
_CLOSED = {"noSlip", "slip", "movingWallVelocity", "rotatingWallVelocity"}


class Actuator(NamedTuple):
    """The entry `key` of the condition becomes offset + gain × control, within ±`reach`."""

    patch: str
    field: str
    name: str  # of the control
    meaning: str
    reach: float
    gain: Array | float = 1.0
    offset: Array | str | None = None
    key: str = "uniformValue"
    entries: Entries = _UNIFORM


@dataclass(frozen=True)
class Body:
    """Walls that stand in a stream."""

    patches: list[Patch]
    stream: Array  # the inflow's velocity
    across: Array  # a unit vector
    width: float
    area: float


def constant(entry: Any) -> Array | None:
    """The value of an entry that is the same on every face and at every time."""
    if isinstance(entry, Mapping):
        entry = entry.get("value") if entry.get("type") == "constant" else None
    elif isinstance(entry, tuple):
        entry = entry[1] if len(entry) == 2 and entry[0] == "constant" else None
    try:
        value = np.asarray(entry, np.float64)
    except (TypeError, ValueError):
        return None
    return value if value.shape in ((), (3,)) and np.isfinite(value).all() else None


def fixed_value(condition: Entries, axes: int = 1) -> Array | None:
    """The mean over the faces, for a field whose values have that many axes."""
    kind = condition.get("type")
    if kind == "noSlip":
        return np.zeros(3)
    if kind == "fixedValue" and np.ndim(condition.get("value", 0)) > axes:
        return np.asarray(np.mean(condition["value"], axis=0))
    keys = {"fixedValue": "value", "uniformFixedValue": "uniformValue"}
    return constant(condition.get(keys[kind])) if kind in keys else None


def _offset(patch: str, condition: Entries, mean: Array) -> Array | str:
    """A profile stays where it is, and a macro refers to it."""
    profile = condition["type"] == "fixedValue" and np.ndim(condition["value"]) > mean.ndim
    return f"${{/boundaryField/{patch}/value}}" if profile else mean


def find_body(survey: Survey) -> Body | None:
    velocity = survey.fields.get("U")
    if not velocity or "p" not in survey.fields or "p_rgh" in survey.fields:
        return None
    inflows = [
        value
        for patch in survey.patches
        for entry in [velocity.conditions[patch.name]]
        for value in (fixed_value(entry), constant(entry.get("freestreamValue")))
        if patch.kind == "patch" and value is not None and value.any()
    ]
    cells = KDTree(survey.cells)

    def surrounded(centres: Array) -> Array:
        """For each axis, whether there are cells beyond both ends of these faces."""
        found = []
        for axis in range(3):
            ends = centres[[centres[:, axis].argmin(), centres[:, axis].argmax()]]
            near = survey.cells[cells.query(ends, min(32, len(survey.cells)))[1], axis]
            found.append(near[0].min() < ends[0, axis] and near[1].max() > ends[1, axis])
        return np.asarray(found & survey.solved)

    walls = [p for p in survey.patches if p.kind == "wall" and surrounded(p.centres).sum() > 1]
    if not (walls and inflows):
        return None
    centres = np.concatenate([wall.centres for wall in walls])
    along = _unit(inflows[0])
    axis = np.eye(3)[np.argmin(np.where(surrounded(centres), np.abs(along), 2))]
    across = _unit(axis - (axis @ along) * along)
    depth = (
        np.ptp(centres @ np.cross(along, across))
        if survey.solved.all()
        else survey.size[~survey.solved][0]
    )
    width = np.ptp(centres @ across)
    return Body(walls, inflows[0], across, width, width * depth) if width * depth else None


def find_actuators(
    survey: Survey, settings: Settings, body: Body | None, also: str | None
) -> list[Actuator]:
    """The likeliest first: on a body, then what drives the flow, then the other walls."""
    ranked = []
    solves_flow = bool({"p", "p_rgh"} & survey.fields.keys())
    heat_drives = "buoyant" in settings.application.lower() or not solves_flow
    for values in survey.fields.values():
        if values.name.partition(".")[0] == "U":
            found = _velocities(survey, settings, body, values)
            ranked += list(found) if solves_flow or values.name == also else []
        else:
            first = heat_drives and values.name.startswith("T")
            ranked += [(-1 if first else 2, actuator) for actuator in _scalars(survey, values)]
    return [actuator for _, actuator in sorted(ranked, key=lambda pair: pair[0])]


def _velocities(
    survey: Survey, settings: Settings, body: Body | None, velocity: Field
) -> Iterator[tuple[int, Actuator]]:
    fixed = {name: fixed_value(condition) for name, condition in velocity.conditions.items()}
    speeds = [velocity.inside, *(value for value in fixed.values() if value is not None)]
    speed = max(float(np.linalg.norm(value, axis=-1).max()) for value in speeds)
    has_outlet = any(
        patch.kind == "patch"
        and fixed[patch.name] is None
        and velocity.conditions[patch.name].get("type") not in _CLOSED
        for patch in survey.patches
    )
    cells, on_body = KDTree(survey.cells), [wall.name for wall in body.patches] if body else []
    for patch in sorted(survey.patches, key=lambda patch: -len(patch.centres)):
        where, value = (patch.name, velocity.name), fixed[patch.name]
        condition = velocity.conditions[patch.name]
        if condition.get("type") == "flowRateInletVelocity":
            for key in _FLOW_RATES:
                if rate := constant(condition.get(key)):
                    rest = {k: v for k, v in condition.items() if k not in (key, "value")}
                    reach, meaning = _SHARE * abs(float(rate)), "the change in the flow rate"
                    yield 1, Actuator(*where, "rate", meaning, reach, 1.0, rate, key, rest)
        if value is None:
            continue
        if value.any():
            reach, meaning = _SHARE * float(np.linalg.norm(value)), "the change in speed"
            offset = _offset(patch.name, condition, value)
            yield 1, Actuator(*where, "speed", meaning, reach, _unit(value), offset)
            continue
        if np.any(condition.get("value", 0)) and condition["type"] == "fixedValue":
            continue  # a profile whose mean is zero has no direction to move in
        height = 2 * float(np.median(cells.query(patch.centres)[0]))
        reach = min(_SHARE * speed or np.inf, _COURANT * height / settings.step)
        if body and patch.name in on_body:
            meaning = "the speed of blowing and suction across the stream"
            yield 0, Actuator(*where, "blow", meaning, reach, body.across)
        elif (tangent := _tangent(patch, survey)) is not None:
            yield 3, Actuator(*where, "slide", "the wall's sliding speed", reach, tangent)
        elif has_outlet:
            kind = {"type": "uniformNormalFixedValue"}
            meaning = "the speed of blowing through the wall"
            yield 4, Actuator(*where, "blow", meaning, reach / 10, -1.0, entries=kind)


def _scalars(survey: Survey, scalar: Field) -> Iterator[Actuator]:
    levels, offsets, entries = {}, {}, {}
    for name, condition in scalar.conditions.items():
        total = condition.get("type") == "totalPressure"
        value = constant(condition.get("p0")) if total else fixed_value(condition, 0)
        if value is not None and not value.ndim:
            levels[name], offsets[name] = float(value), _offset(name, condition, value)
            if total:
                rest = {
                    key: entry for key, entry in condition.items() if key not in ("p0", "value")
                }
                entries[name] = rest | {"type": "uniformTotalPressure"}
    pressure = scalar.name in ("p", "p_rgh")
    # A pressure that is fixed on one patch alone only sets the level of the whole field.
    if not levels or (pressure and len(set(levels.values())) < 2):
        return
    spread = np.ptp([*levels.values(), *([] if pressure else [np.median(scalar.inside)])])
    for name in sorted(levels, key=lambda name: -levels[name]):
        reach = (_SHARE if pressure else 0.5) * spread or 0.01 * abs(levels[name]) or 1.0
        control = "pressure" if pressure else "heat" if scalar.name[0] == "T" else "change"
        meaning = f"the change in {scalar.name}"
        actuator = Actuator(name, scalar.name, control, meaning, reach, 1.0, offsets[name])
        yield actuator._replace(key="p0", entries=entries[name]) if name in entries else actuator


def _tangent(patch: Patch, survey: Survey) -> Array | None:
    """The longest direction of a patch that is one plane."""
    if len(patch.centres) < 3:
        return None
    _, spreads, axes = np.linalg.svd(patch.centres - patch.centres.mean(0), full_matrices=False)
    if spreads[max(int(survey.solved.sum()), 2) - 1] > 1e-6 * spreads[0]:
        return None
    extents = np.ptp(patch.centres, axis=0)
    if extents.min() < 1e-6 * extents.max() and survey.solved.all():
        return np.asarray(np.eye(3)[extents.argmax()])  # a square has no longest direction
    return _unit(axes[0] * np.sign(axes[0][np.abs(axes[0]).argmax()]))


def _unit(vector: Array) -> Array:
    return np.asarray(np.round(vector / np.linalg.norm(vector), 12) + 0.0)


def place_probes(cells: Array, halvings: int = 4) -> Array:
    """A cell from each of 16 blocks with equally many, so that probes crowd where the mesh does."""
    if not halvings or len(cells) < 2:
        return cells[[np.linalg.norm(cells - cells.mean(0), axis=1).argmin()]]
    order = np.argsort(cells[:, cells.std(0).argmax()], kind="stable")
    halves = np.array_split(cells[order], 2)
    return np.concatenate([place_probes(half, halvings - 1) for half in halves])
