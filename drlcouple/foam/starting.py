"""`init` in an OpenFOAM case."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path

from drlcouple.errors import Error
from drlcouple.foam import layout
from drlcouple.foam.actuators import Actuator, find_actuators, find_body
from drlcouple.foam.drafts import Draft
from drlcouple.foam.installation import ENVIRONMENT, Installation, find_installation, find_tutorial
from drlcouple.foam.staging import COUPLING, SETUP, copy_parts, made_ready
from drlcouple.foam.survey import read_settings, survey
from drlcouple.system.folders import fresh_copy
from drlcouple.system.processes import scratch_folder

_WRITTEN = ("case.toml", "task.py", COUPLING)
_LISTED = 8

log = logging.getLogger(__name__)


def init_case(
    case: Path,
    patch: str | None = None,
    field: str | None = None,
    spin_up: bool = False,
    installation: Installation | None = None,
) -> str:
    """Write case.toml, task.py and coupling/ into `case`, and say what they do.

    OpenFOAM's tools only ever run in copies, and nothing is written unless all goes well.
    """
    _check_folder(case)
    installation = installation or find_installation()
    env, parts = installation.env, layout.parts(case.absolute())
    with scratch_folder() as scratch:
        (copy := scratch / "case").mkdir()
        copy_parts(parts, copy)
        settings = read_settings(copy, env)
        script = layout.setup_script(case, settings.application, spin_up)
        (setup := scratch / SETUP).write_text(script, "utf-8", "surrogateescape")
        log.info("Making a copy of the case ready to run, and reading it.")
        fresh_copy(made_ready(setup, parts, env), copy)
        found = survey(copy, env, field)
    body = find_body(found)
    actuators = find_actuators(found, settings, body, field)
    draft = Draft(settings, found, _choose(actuators, patch, field), body)
    files = draft.files([part.name for part in parts], installation.conda)
    files[f"{COUPLING}/{SETUP}"] = script
    if installation.conda:
        files[f"{COUPLING}/environment.yml"] = ENVIRONMENT.read_text()
    _check_folder(case)  # again, since meshing takes time
    for name, text in files.items():
        (case / name).parent.mkdir(parents=True, exist_ok=True)
        with (case / name).open("x", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
    return "\n".join(_describe(draft, actuators))


def init_tutorial(
    name: str, case: Path, patch: str | None = None, field: str | None = None, spin_up: bool = False
) -> str:
    """Copy one of the installation's tutorials into a new folder, and `init` that."""
    if case.exists():
        raise Error(f"{case.absolute()} exists already; name a new folder for the tutorial")
    installation = find_installation()
    fresh_copy(find_tutorial(name, installation), case, made_from=())  # it is public
    try:
        return init_case(case, patch, field, spin_up, installation)
    except Error as error:
        raise Error(f"{error}\nThe tutorial is in {case}, for `drlcouple init` there.") from None


def _check_folder(case: Path) -> None:
    if not (case / "system/controlDict").is_file():
        inner = sorted(str(file.parents[1]) for file in case.glob("*/system/controlDict"))
        hint = f"These are: {', '.join(inner)}" if inner else "`init --example` lists the examples."
        raise Error(f"{case.absolute()} is no OpenFOAM case: it has no system/controlDict. {hint}")
    if taken := [name for name in _WRITTEN if (case / name).exists() or (case / name).is_symlink()]:
        raise Error(f"{case.absolute()} already has {', '.join(taken)}; nothing was written")
    if (case / "processor0").is_dir() and layout.has_mesh(case):
        serial, parallel = (layout.times(folder)[-1:] for folder in (case, case / "processor0"))
        if parallel and (not serial or float(serial[0].name) < float(parallel[0].name)):
            raise Error(
                f"time {parallel[0].name} exists only in the processor folders. Run "
                "`reconstructPar -latestTime`, after `reconstructParMesh -constant` if the mesh "
                "was made in parallel; or move those folders away."
            )


def _choose(actuators: list[Actuator], patch: str | None, field: str | None) -> Actuator:
    for actuator in actuators:
        if patch in (None, actuator.patch) and field in (None, actuator.field):
            return actuator
    wanted = [f"of {field}"] if field else []
    if patch:
        wanted.append(f"on the patch {patch!r}")
    asked = " ".join(wanted)
    raise Error(
        f"init can drive no condition {asked or 'of U, T or p in this case'}. It takes over a "
        "fixed value, noSlip, a constant flow rate or a total pressure.\n"
        + (
            "\n".join(["It can drive:", *_options(actuators)])
            if actuators
            else "Name another field with --field, or write the entries as the manual shows."
        )
    )


def _options(actuators: list[Actuator]) -> Iterator[str]:
    for actuator in actuators[:_LISTED]:
        yield f"  --patch {actuator.patch} --field {actuator.field}: {actuator.meaning}"
    if len(actuators) > _LISTED:
        yield f"  and {len(actuators) - _LISTED} more"


def _describe(draft: Draft, actuators: list[Actuator]) -> Iterator[str]:
    found, actuator, starts = draft.survey, draft.actuator, draft.start_times
    later = (
        f" or at one of {len(starts) - 1} later ones, up to {starts[-1]:.12g},"
        if starts[1:]
        else ""
    )
    yield (
        f"\n{draft.settings.application} on {len(found.cells)} cells in "
        f"{found.solved.sum()}-D. Episodes start at time {found.start}{later} and have "
        f"{draft.episode_steps} controls, one every {draft.interval:.12g} s.\n"
    )
    aim = "less drag" if draft.body else "a stand-in, for you to replace"
    signals = ", ".join([*draft.probed, *(["drag", "lift"] if draft.body else [])])
    control = f"the control {actuator.name}, within ±{draft.reach}"
    yield "Wrote these, and changed none of your files:"
    rows = {
        "case.toml": "the solver, what is observed, and the training",
        "task.py": f"the reward: {aim}",
        f"{COUPLING}/system/controlDict": f"{control}; the signals {signals}",
        f"{COUPLING}/0/{actuator.field}": f"on {actuator.patch}, {actuator.meaning}",
        f"{COUPLING}/{SETUP}": "the meshing and any spin-up",
    }
    yield from (f"  {name:<29} {meaning}" for name, meaning in rows.items())
    if others := [other for other in actuators if other is not actuator]:
        yield f"\nFor another control, remove {', '.join(_WRITTEN)} and run init with one of:"
        yield from _options(others)
