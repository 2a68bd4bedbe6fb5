"""Which runs are seeds of one experiment, and how the experiments differ."""

from __future__ import annotations

import colorsys
import json
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drlcouple.agent import AgentSettings
from drlcouple.reporting.contents import Contents, contents
from drlcouple.reporting.records import RunRecords
from drlcouple.wire.controls import read_controls

# Okabe and Ito's, which people with any common colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
# These say where and for how long a run went, and not what it tried.
_INCIDENTAL = {
    *(f"agent.{key}" for key in AgentSettings.incidental),
    *(f"solver.{key}" for key in ("listen", "launcher", "hosts", "stage")),
}
_ENVIRONMENT = re.compile(r"solver\.(.*\.)?env(\.|$)", re.DOTALL)  # a preCICE partner has its own
_FILE = "file "
_EMPTY: tuple[Any, ...] = (None, "", [], {})
_NAMED_DIFFERENCES = 3
_LONGEST_VALUE = 40


@dataclass(frozen=True, eq=False)
class Group:
    label: str
    colour: str
    records: list[RunRecords]


def settings(record: RunRecords) -> dict[str, Any]:
    """By dotted key."""
    flat: dict[str, Any] = {"case": Path(os.path.normpath(record.header["case_folder"])).name}
    for table, keys in record.header["case"].items():
        flat |= _dotted(table, keys, deep=table == "solver")
    flat = {key: "inf" if value == math.inf else value for key, value in flat.items()}
    source = record.header.get("init_from")
    return flat | {"init from": Path(source).name if source else None}


def interface(record: RunRecords) -> dict[str, Any]:
    """What the solver declared, which is all that is known of one that the run did not start."""
    if not (known := record.interface):
        return {}
    controls = read_controls(known.controls)
    return {
        "control interval": known.interval,
        **{f"control {name}": repr(control) for name, control in controls.items()},
        **{f"observed {part.name}": f"shape {part.shape}" for part in known.spec.parts},
    }


def _dotted(name: str, table: dict[str, Any], deep: bool) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = f"{name}.{key}"
        flat |= _dotted(inner, value, deep) if deep and isinstance(value, dict) else {inner: value}
    return flat


def shown(key: str, value: Any) -> str:
    """A report is made to be passed on, and the environment is where licence keys are kept."""
    if value in _EMPTY:
        return ""
    if _ENVIRONMENT.match(key):
        return "(hidden)"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _experiment(record: RunRecords, incidental: set[str], files: Contents) -> dict[str, Any]:
    """Empty keys are left out, since the version that made another run may have lacked them."""
    given = settings(record) | {_FILE + name: digest for name, digest in files.items()}
    if not record.setting("solver", "command"):
        given |= interface(record)
    if given["init from"]:  # each seed may start from a run of its own
        given["init from"] = "a run"
    if record.changed_midway:
        given["edited in training"] = record.name
    keys = {key: value for key, value in given.items() if value not in _EMPTY}
    return {"case": ""} | {key: keys[key] for key in keys if key not in incidental}


def group(records: Sequence[RunRecords]) -> list[Group]:
    """A seed counts once in a group. A second run of it, or a copy, stands apart."""
    # A run notes what its algorithm declares, since loading the algorithm would load torch.
    incidental = _INCIDENTAL.union(*(record.header.get("incidental", ()) for record in records))
    experiments: list[dict[str, Any]] = []
    members: list[list[RunRecords]] = []
    for record, files in zip(records, contents(records), strict=True):
        own, seed = _experiment(record, incidental, files), record.setting("agent", "seed")
        alike = (runs for other, runs in zip(experiments, members, strict=True) if other == own)
        seeds = next(alike, None)
        if seeds and all(other.setting("agent", "seed") != seed for other in seeds):
            seeds.append(record)
        else:
            experiments.append(own)
            members.append([record])
    labels = [_label(experiment, experiments) for experiment in experiments]
    for index, (own, runs) in enumerate(zip(experiments, members, strict=True)):
        if own in experiments[:index]:
            labels[index] += f", seed {runs[0].setting('agent', 'seed')} again"
    return [
        Group(
            label if labels.count(label) == 1 else f"{label} ({runs[0].name})", _colour(index), runs
        )
        for index, (label, runs) in enumerate(zip(labels, members, strict=True))
    ]


def _label(own: dict[str, Any], experiments: list[dict[str, Any]]) -> str:
    """The case and the algorithm, and what sets this experiment apart from others with those."""
    case, algo = own["case"], own["agent.algo"]
    alike = [other for other in experiments if (other["case"], other["agent.algo"]) == (case, algo)]
    differences = [
        _difference(key, own.get(key), [other.get(key) for other in alike])
        for key in dict.fromkeys(key for other in alike for key in other)
        if any(other.get(key) != own.get(key) for other in alike)
    ]
    if more := len(differences[_NAMED_DIFFERENCES:]):
        differences[_NAMED_DIFFERENCES:] = [f"and {more} more"]
    cases = [case] if any(other["case"] != case for other in experiments) else []
    return ", ".join([*cases, str(algo).upper(), *differences])


def _difference(key: str, value: Any, values: list[Any]) -> str:
    """Files and hidden values are told apart by a number, which says nothing of what they hold."""
    file = key.startswith(_FILE)
    name = _short(key.removeprefix(_FILE)) if file else key.rpartition(".")[2]
    if value is not None and (file or _ENVIRONMENT.match(key)):
        variants = list(dict.fromkeys(repr(other) for other in values if other is not None))
        return f"{name} = variant {variants.index(repr(value)) + 1}"
    return f"{name} = {_short(shown(key, value)) or 'none'}"


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"…{text[1 - _LONGEST_VALUE :]}"


def _colour(index: int) -> str:
    if index < len(_COLOURS):
        return _COLOURS[index]
    rgb = colorsys.hls_to_rgb(index * 0.618 % 1, 0.4, 0.6)
    return "#" + bytes(round(255 * part) for part in rgb).hex()
