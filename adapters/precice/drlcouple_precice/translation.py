"""Mesh data into signals, and controls into mesh data."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from drlcouple.case.precice import ControlSettings, MeshData, PreciceSettings, SignalSettings
from drlcouple.errors import Error
from drlcouple.system.arrays import Array, Arrays
from drlcouple.system.schema import suggest
from drlcouple.task.actions import Actions
from drlcouple.wire.controls import Box
from drlcouple_precice.configuration import Configuration, Field
from drlcouple_precice.meshes import Mesh, evaluate, given_mesh


class _Entry:
    """What a signal and a control share: a field, and a choice among its mesh's vertices."""

    def __init__(
        self, key: str, settings: MeshData, field: Field, config: Configuration, folder: Path
    ) -> None:
        self.key, self.field = key, field
        self._where, self._conservative, self._folder = (
            settings.where,
            settings.conservative,
            folder,
        )
        vector = field.data in config.vectors
        self._components = (config.dimensions[field.mesh],) if vector else ()

    def _evaluate(self, name: str, formula: str, points: Array, shape: tuple[int, ...]) -> Array:
        return evaluate(formula, points, shape, self._folder, f"{self.key}.{name}")

    def bind(self, mesh: Mesh) -> None:
        """A partner's mesh is known only once it is coupled, and may differ between episodes."""
        self._mesh = mesh
        self._chosen = np.flatnonzero(self._evaluate("where", self._where or "1", mesh.points, ()))
        if not len(self._chosen):
            low, high = mesh.points.min(axis=0), mesh.points.max(axis=0)
            raise Error(
                f"{self.key}.where holds at no vertex of {self.field.mesh}, "
                f"which reaches from {low} to {high}"
            )
        if self.field.data and self._conservative is None and mesh.shared[self._chosen].any():
            raise Error(
                f"{self.key} needs `conservative`, since {self.field.mesh} has vertices that "
                f"coincide, as where ranks meet. Set it to true if {self.field.data} is an amount "
                "such as a force, which is summed there, and to false for a value such as a "
                "temperature"
            )


class _Signal(_Entry):
    def __init__(
        self, name: str, settings: SignalSettings, config: Configuration, folder: Path
    ) -> None:
        key = f"solver.precice.signals.{name}"
        if settings.mesh and not settings.data:
            fields = [Field(mesh, "") for mesh in config.provided + config.accessed]
        else:
            fields = config.reads
        super().__init__(key, settings, _find(key, settings, fields, "read"), config, folder)
        self.settings = settings

    def value(self, state: Arrays, fields: Sequence[Field]) -> Array:
        settings, values = self.settings, self._mesh.points
        if self.field.data:
            raw = state[f"{'mean' if settings.average else 'last'}/{fields.index(self.field)}"]
            values = self._mesh.gather(raw, bool(settings.conservative))
        values = values[self._chosen]
        return getattr(values, settings.reduce)(axis=0) if settings.reduce else values


class _Control(_Entry):
    def __init__(
        self, name: str, settings: ControlSettings, config: Configuration, folder: Path
    ) -> None:
        key = f"solver.precice.controls.{name}"
        field = _find(key, settings, config.writes, "write")
        super().__init__(key, settings, field, config, folder)
        if settings.per_vertex and isinstance(settings.profile, list):
            raise Error(f"{key}: per_vertex takes one profile or none, and not a list")
        self.settings = settings

    def bind(self, mesh: Mesh) -> None:
        super().bind(mesh)
        profile, offset = self.settings.profile, self.settings.offset
        points, shape = mesh.points[self._chosen], self._components
        formulas = profile if isinstance(profile, list) else [profile] if profile else []
        self._profiles = np.array([self._evaluate("profile", f, points, shape) for f in formulas])
        self._offset = self._evaluate("offset", offset, points, shape) if offset else np.zeros(())

    def box(self) -> Box:
        profile = self.settings.profile
        shape: tuple[int, ...] = () if profile else self._components
        if isinstance(profile, list):
            shape = (len(profile),)
        if self.settings.per_vertex:
            shape = (len(self._chosen), *shape)
        try:
            return Box(self.settings.low, self.settings.high, shape)
        except ValueError as error:
            raise Error(f"{self.key}: bad low or high for the shape {shape}: {error}") from None

    def data(self, value: Array) -> Array:
        if isinstance(self.settings.profile, list):
            value = np.tensordot(value, self._profiles, 1)
        elif self.settings.profile:
            value = (self._profiles[0].T * value).T
        values = np.zeros((len(self._mesh.points), *self._components))
        values[self._chosen] = self._offset + value
        return self._mesh.scatter(values, bool(self.settings.conservative))


class Translation:
    """Arrays for the participant are named by their field's place in the configuration."""

    def __init__(
        self,
        settings: PreciceSettings,
        config: Configuration,
        folder: Path,
        neutral: Mapping[str, Any],
    ) -> None:
        self._config, self._neutral = config, neutral
        self._signals = {n: _Signal(n, s, config, folder) for n, s in settings.signals.items()}
        self._controls = {n: _Control(n, c, config, folder) for n, c in settings.controls.items()}
        for field in config.writes:
            if all(control.field != field for control in self._controls.values()):
                raise Error(
                    f"{config.name} writes {field.data} on {field.mesh}, and nothing in "
                    "solver.precice.controls sets it"
                )
        self._given = _given_meshes(settings, config, folder)
        self._bind(self._given)
        self._last: Arrays = {}

    def _bind(self, meshes: Mapping[str, Mesh]) -> None:
        for entry in (*self._signals.values(), *self._controls.values()):
            if entry.field.mesh in meshes:
                entry.bind(meshes[entry.field.mesh])

    @property
    def needs_partners(self) -> bool:
        """Whether the controls' shapes are unknown until a coupling has begun."""
        controls = self._controls.values()
        return any(c.settings.per_vertex and c.field.mesh not in self._given for c in controls)

    def boxes(self) -> dict[str, Box]:
        return {name: control.box() for name, control in self._controls.items()}

    def _at_rest(self, names: Collection[str]) -> Arrays:
        boxes = {name: self._controls[name].box() for name in names}
        given = {name: self._neutral[name] for name in names if name in self._neutral}
        return Actions(boxes, False, None, given).neutral

    def setup(self) -> Arrays:
        """The bridge's own meshes, and its initial data on them."""
        arrays = {f"vertices/{name}": mesh.points for name, mesh in self._given.items()}
        own = [name for name, c in self._controls.items() if c.field.mesh in self._given]
        return arrays | self._data("from", self._at_rest(own))

    def begin(self, state: Arrays) -> None:
        """Take the partners' meshes from an episode's first state."""
        for name in self._config.accessed:
            if not len(vertices := state[f"vertices/{name}"]):
                raise Error(f"the partner's mesh {name} has no vertices")
            self._bind({name: Mesh.sorted(vertices)})
        self._last = self._at_rest(self._controls)
        for field in self._config.zero_at_first:
            if self._data("from", self._last)[f"from/{self._config.writes.index(field)}"].any():
                raise Error(
                    f"{self._config.file}: the first window would run with {field.data} = 0 in "
                    "place of the neutral control, since preCICE takes no initial data on a mesh "
                    "that is accessed directly. Make that scheme serial-explicit, with "
                    f'first="{self._config.name}"'
                )

    def signals(self, state: Arrays) -> Arrays:
        return {name: s.value(state, self._config.reads) for name, s in self._signals.items()}

    def ramp(self, controls: Arrays) -> Arrays:
        """The mesh data at both ends of the next control step."""
        first = {}
        for name, value in controls.items():
            if value.shape != self._last[name].shape:
                raise Error(
                    f"control {name!r} has the shape {value.shape}, but this episode's mesh needs "
                    f"{self._last[name].shape}"
                )
            first[name] = self._last[name] if self._controls[name].settings.ramp else value
        self._last = controls
        return self._data("from", first) | self._data("to", controls)

    def _data(self, prefix: str, values: Arrays) -> Arrays:
        """Controls of one field add up."""
        arrays: Arrays = {}
        for name, value in values.items():
            control = self._controls[name]
            key = f"{prefix}/{self._config.writes.index(control.field)}"
            arrays[key] = arrays.get(key, 0.0) + control.data(value)
        return arrays


def _find(key: str, wanted: MeshData, fields: Sequence[Field], verb: str) -> Field:
    for part in ("data", "mesh"):
        if name := getattr(wanted, part):
            known = sorted({getattr(field, part) for field in fields})
            fields = [field for field in fields if getattr(field, part) == name]
            if not fields:
                hint = suggest(name, known) if known else f"it has no <{verb}-data>"
                raise Error(f"{key}.{part}: the controller cannot {verb} {name!r}; {hint}")
    if len(fields) != 1:
        choices = ", ".join(f"{field.data} on {field.mesh}" for field in fields) or "nothing"
        raise Error(f"{key} needs `data` and `mesh`, since the controller can {verb} {choices}")
    return fields[0]


def _given_meshes(
    settings: PreciceSettings, config: Configuration, folder: Path
) -> dict[str, Mesh]:
    meshes = {}
    for name, given in settings.meshes.items():
        key = f"solver.precice.meshes.{name}"
        if name not in config.provided:
            hint = suggest(name, config.provided) if config.provided else "it provides none"
            raise Error(f"{key}: {config.name} does not provide this mesh; {hint}")
        meshes[name] = given_mesh(given, folder, config.dimensions.get(name, 3), key)
    for name in config.provided:
        if name not in meshes:
            raise Error(f"{config.name} provides {name}: give solver.precice.meshes.{name}")
    return meshes
