"""A preCICE case's partners, as the bridge is told to start them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from drlcouple.case.precice import BRIDGE_VARIABLE, Launch, Orders
from drlcouple.case.settings import Case


def partner_cases(case: Case) -> dict[str, Case]:
    """Each partner as the solver of a case of its own."""
    solver, cases = case.solver, {}
    for name, partner in solver.precice.partners.items() if solver.precice else ():
        keys = msgspec.structs.asdict(partner) | {
            "dir": str(Path(solver.dir, partner.dir)),
            "env": solver.env | partner.env,
            "conda": solver.conda if partner.conda is None else partner.conda,
        }
        cases[name] = replace(case, solver=replace(solver, **keys))
    return cases


def partner_launch(partner: Case, own: Mapping[str, str], bridges: Mapping[str, str]) -> Launch:
    """`own` is the partner's environment, of which only what differs from the bridge's is kept."""
    changes = {key: own.get(key) for key in {**bridges, **own} if own.get(key) != bridges.get(key)}
    # A placeholder in solver.env is the same for both, and is filled in by the bridge.
    changes |= {key: own[key] for key in partner.solver.env}
    ranks = partner.solver.ranks
    mpiexec = [*partner.words("mpiexec"), "-n", str(ranks)] if ranks > 1 else []
    return Launch([*mpiexec, *partner.words("command")], changes)


def bridge_variables(case: Case, launches: dict[str, Launch], template: Path) -> dict[str, str]:
    assert case.solver.precice
    params = case.task.fixed_params
    orders = Orders(
        case.solver.precice, launches, str(template), str(case.home), params, case.task.neutral
    )
    return {BRIDGE_VARIABLE: json.dumps(msgspec.to_builtins(orders))}  # which keeps infinities
