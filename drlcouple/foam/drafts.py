"""The text of the files that `init` writes."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from foamlib import FoamFile

from drlcouple.foam.actuators import Actuator, Body, place_probes
from drlcouple.foam.staging import COUPLING
from drlcouple.foam.survey import Entries, Settings, Survey, words

_EPISODE_STEPS = 100
_MOST_TIME_STEPS = 20  # in one control step
_STARTS = 8  # over half an episode, through which each process runs once
_WATCHING = {"sampling", "forces", "fieldFunctionObjects", "utilityFunctionObjects"}
_ACTING = {"coded", "externalCoupled", "limitFields", "setFlow", "setTimeStep", "exprField"}
_ACTING |= {"timeActivatedFileUpdate"}


@dataclass(frozen=True)
class Draft:
    settings: Settings
    survey: Survey
    actuator: Actuator
    body: Body | None

    @property
    def interval(self) -> float:
        """Whole time steps, so many that an episode lasts as long as the case does."""
        settings = self.settings
        steps = max(round(settings.span / _EPISODE_STEPS / settings.step), 2)
        return settings.step * (steps if settings.adjustable else min(steps, _MOST_TIME_STEPS))

    @property
    def episode_steps(self) -> int:
        return min(max(round(self.settings.span / self.interval), 20), _EPISODE_STEPS)

    @property
    def start_times(self) -> list[float]:
        """Several in a flow that has been run before. From time 0, its start-up is the task."""
        start = float(self.survey.start)
        gap = self.interval * max(self.episode_steps // (2 * _STARTS), 1)
        return [start + n * gap for n in range(_STARTS if start > 0 else 1)]

    @property
    def reach(self) -> str:
        return f"{float(f'{self.actuator.reach:.2g}'):g}"

    @property
    def probed(self) -> list[str]:
        """The driven field, and for a flow the velocity and the pressure."""
        fields, driven = self.survey.fields, self.actuator.field
        if driven.startswith("T") or not (driven[0] == "U" or driven in ("p", "p_rgh")):
            return [driven]
        velocity = [driven] if driven[0] == "U" else [name for name in fields if name[0] == "U"][:1]
        return velocity + [name for name in ("p_rgh", "p") if name in fields][:1]

    def files(self, parts: Sequence[str], conda: bool) -> dict[str, str]:
        return {
            "case.toml": self._case(parts, conda),
            "task.py": self._task(),
            f"{COUPLING}/system/controlDict": self._control_dict(),
            f"{COUPLING}/0/{self.actuator.field}": self._condition(),
        }

    def _case(self, parts: Sequence[str], conda: bool) -> str:
        application = self.settings.application
        listed = "".join(f"    {_toml(f'{{case}}/{name}')},\n" for name in parts)
        environment = (
            f'conda = "{COUPLING}/environment.yml"  # OpenFOAM from conda-forge\n'
            'env = { GXX = "g++" }  # with which it compiles coded entries\n'
            if conda
            else "# It runs on the OpenFOAM that is active in your shell.\n"
        )
        # In a conda environment, Python's variables are set for that one's Python.
        python = '"{python}", "-E"' if conda else '"{python}"'
        return f"""\
[solver]
command = {_toml(application)}
# ranks = 4  # for each solver; then the command is {_toml(f"{application} -parallel")}
{environment}build = "openfoam"

# Solvers run in copies of these parts of your case, with the entries in {COUPLING}/ added.
prepare = [
    {python}, "-m", "drlcouple.foam", "{{case}}/{COUPLING}",
{listed}]

[task]
observe = {_toml(self.probed)}  # signals of {COUPLING}/system/controlDict
reward = "task.py:reward"
episode_steps = {self.episode_steps}  # controls in an episode, one every {self.interval:.12g} s

[agent]
algo = "ppo"
steps = 20000  # controls to train for, over all solvers
"""

    def _task(self) -> str:
        name, first = self.actuator.name, self.probed[0]
        if self.body:
            aim = "Less drag, without steering the wake to one side."
            reward = '-signals["drag"] - 0.2 * abs(signals["lift"])'
        else:
            aim = f"A stand-in for your own aim: make {first} the same at all probes."
            reward = f"-signals[{_toml(first)}].std(axis=0).mean()"
        shapes = [f"signals[{_toml(field)}] {self._shape(field)}" for field in self.probed]
        if self.body:
            shapes += ['signals["drag"] ()', 'signals["lift"] ()']
        listed = "\n".join(f"#     {shape}" for shape in [*shapes, f'controls["{name}"] (1,)'])
        return f'''\
# The reward follows each control. It gets NumPy arrays in the solver's units, of these shapes:
{listed}


def reward(signals, controls):
    """{aim}"""
    return {reward}
'''

    def _shape(self, field: str) -> tuple[int, ...]:
        count = len(place_probes(self.survey.cells))
        return (count, 3) if field[0] == "U" else (count,)

    def _condition(self) -> str:
        actuator = self.actuator
        offset = 0 * np.asarray(actuator.gain) if actuator.offset is None else actuator.offset
        profile = f"profile {offset};\n\n" if isinstance(offset, str) else ""
        table: Any = actuator.entries
        text = FoamFile.dumps(table, ensure_header=False).decode()
        entries = "".join(f"    {entry.strip()};\n" for entry in text.split(";") if entry.strip())
        conditions = self.survey.fields[actuator.field].conditions
        patches = "".join(f"//     {name}: {c.get('type')}\n" for name, c in conditions.items())
        return f"""\
// Added to the end of {actuator.field}, at the time that episodes start from. Its patches:
{patches}
{profile}#overwrite "/boundaryField/{actuator.patch}"
{{
{entries}
    // offset + gain*control
    {actuator.key}
    {{
        type    drlcouple;
        control {actuator.name};
        gain    {_foam(actuator.gain)};
        offset  {"$profile" if profile else _foam(offset)};
    }}
}}
"""

    def _control_dict(self) -> str:
        actuator, settings = self.actuator, self.settings
        probes = place_probes(self.survey.cells)
        probes[np.abs(probes) < 1e-12 * self.survey.size] = 0
        points = "".join(f"    {_foam(point, 8)}\n" for point in probes)
        signals = [
            f"{field} {{ type probes; field {field}; points $probePoints; }}"
            for field in self.probed
        ]
        signals += [
            f"{name} {{ type result; functionObject bodyForces; result {result}; average yes; }}"
            for name, result in (("drag", "Cd"), ("lift", "Cl"))
            if self.body
        ]
        return f"""\
// Added to the end of system/controlDict.

libs        ({" ".join([*settings.libraries, "drlcoupleFoam"])});
startFrom   latestTime;
stopAt      endTime;
runTimeModifiable no;

// Cell centres, spread over the mesh
probePoints
(
{points});

functions
{{
{self._silenced()}{self._forces()}\
    coupling  // must be the last
    {{
        type        drlcouple;
        interval    {self.interval:.12g};  // between controls; deltaT is {settings.step:.12g}

        // Times of the flow to start episodes from. The last quarter of them is kept for tests.
        {self._starts()}

        controls
        {{
            // On {actuator.patch}, {actuator.meaning}; see ../0/{actuator.field}
            {actuator.name} {{ min -{self.reach}; max {self.reach}; }}
        }}

        signals
        {{
{textwrap.indent(chr(10).join(signals), " " * 12)}
        }}
    }}
}}
"""

    def _starts(self) -> str:
        if len(self.start_times) > 1:
            return f"startTimes  {_foam(self.start_times)};"
        later = [self.start_times[0] + 3 * n * self.interval for n in range(4)]
        return f"// startTimes {_foam(later)};  // none may lie before the end of a spin-up"

    def _silenced(self) -> str:
        names = [name for name, entry in self.settings.functions.items() if _only_watches(entry)]
        lines = "".join(f"    {name} {{ enabled no; }}\n" for name in names)
        why = "    // These of yours only watch, and would cost time, disk or restarts.\n"
        return f"{why}{lines}\n" if names else ""

    def _forces(self) -> str:
        if not (body := self.body):
            return ""
        speed = np.linalg.norm(body.stream)
        kinematic = self.survey.fields["p"].kinematic
        return f"""\
    bodyForces
    {{
        type        forceCoeffs;
        libs        (forces);
        writeControl none;
        log         no;

        patches     ({" ".join(patch.name for patch in body.patches)});
        dragDir     {_foam(body.stream / speed)};
        liftDir     {_foam(body.across)};
        CofR        (0 0 0);
        rho         {"rhoInf" if kinematic else "rho"};

        // These only scale the coefficients. The body's size is estimated from the mesh.
        rhoInf      1;
        magUInf     {speed:.6g};
        lRef        {body.width:.2g};
        Aref        {body.area:.2g};
    }}

"""


def _only_watches(function: Entries) -> bool:
    libraries = words(function.get("libs", function.get("functionObjectLibs")))
    names = {name.strip('"').removeprefix("lib").removesuffix(".so") for name in libraries}
    return bool(names) and names <= _WATCHING and function.get("type") not in _ACTING


def _foam(value: Any, digits: int = 12) -> str:
    numbers = [f"{number + 0.0:.{digits}g}" for number in np.atleast_1d(value)]
    return f"({' '.join(numbers)})" if np.ndim(value) else numbers[0]


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
