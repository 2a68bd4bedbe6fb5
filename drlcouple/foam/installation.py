"""Which OpenFOAM a new case will run on."""

from __future__ import annotations

import difflib
import logging
import os
from pathlib import Path
from typing import NamedTuple

from drlcouple.case.reading import build_case
from drlcouple.errors import Error
from drlcouple.launch.conda import conda_tool
from drlcouple.launch.environment import solver_environment
from drlcouple.system.shipped import shipped

ENVIRONMENT = shipped("examples") / "cylinder-openfoam/environment.yml"

log = logging.getLogger(__name__)


class Installation(NamedTuple):
    env: dict[str, str]
    conda: bool  # made from ENVIRONMENT, and not the one that is active


def find_installation() -> Installation:
    """The active OpenFOAM if the adapter compiles against it, and otherwise conda-forge's."""
    if home := os.environ.get("WM_PROJECT_DIR"):
        try:
            return Installation(_environment({}), False)
        except Error as error:
            if not conda_tool():
                raise
            log.warning("%s\n\nSo the case will use conda-forge's OpenFOAM, not %s.", error, home)
    elif not conda_tool():
        raise Error(
            "no OpenFOAM is active. Source its etc/bashrc; or install micromamba, mamba or conda, "
            "with which drlcouple fetches OpenFOAM itself."
        )
    # conda-forge's wmake has no compiler for coded entries unless GXX names one.
    return Installation(_environment({"conda": str(ENVIRONMENT), "env": {"GXX": "g++"}}), True)


def _environment(keys: dict[str, object]) -> dict[str, str]:
    case = build_case({"solver": {"build": "openfoam", **keys}}, Path.cwd(), learning=False)
    return solver_environment(case, 1)


def find_tutorial(name: str, installation: Installation) -> Path:
    env = installation.env
    root = Path(env.get("FOAM_TUTORIALS") or Path(env["WM_PROJECT_DIR"], "tutorials"))
    cases = sorted(
        str(file.parents[1].relative_to(root)) for file in root.rglob("system/controlDict")
    )
    found = [case for case in cases if f"/{case}".endswith(f"/{name.strip('/')}")]
    if len(found) != 1:
        near = found or [case for case in cases if name.lower() in case.lower()]
        alike = difflib.get_close_matches(name, {Path(case).name for case in cases})
        near = near or [case for case in cases if Path(case).name in alike]
        message = f"{len(found)} tutorials in {root} are called {name!r}."
        if near:
            message += " Try:" + "".join(f"\n  {case}" for case in near)
        raise Error(message)
    return root / found[0]
