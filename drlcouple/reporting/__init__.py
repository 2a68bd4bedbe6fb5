"""`report`: one self-contained page about some runs, finished or not."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from pathlib import Path

import jinja2

from drlcouple.errors import Error
from drlcouple.reporting import curves, designs, tables
from drlcouple.reporting.drawing import styled
from drlcouple.reporting.groups import group, settings
from drlcouple.reporting.records import ENDS, RunRecords
from drlcouple.reporting.traces import trace_charts
from drlcouple.system.files import output_file, write_atomically
from drlcouple.system.folders import RUN_FILE, allowed_in
from drlcouple.system.wording import duration

_TRACED_RUNS = 12


def write_report(runs: Sequence[Path], out: Path | None = None) -> Path:
    if not runs:
        raise Error("a report needs at least one run")
    # A run that is named twice is still one seed.
    folders = list({run.resolve(): run for run in runs}.values())
    paths = [os.path.normpath(folder.absolute()) for folder in folders]
    # The page is passed on, so it tells no more of the paths than sets the runs apart.
    top = os.path.commonpath([Path(path).parent for path in paths])
    records = [
        RunRecords.read(folder, os.path.relpath(path, top))
        for folder, path in zip(folders, paths, strict=True)
    ]
    out = output_file(out, runs[0] / "report.html")
    page = _page(records).encode(errors="replace")  # paths need not be UTF-8
    write_atomically(out, page, allowed_in(out.parent, [run / RUN_FILE for run in runs]))
    return out


def _page(records: Sequence[RunRecords]) -> str:
    groups = group(records)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"number": tables.number, "duration": duration, "moment": tables.moment}
    pages.filters["flaws"] = tables.flaws
    # Every experiment's first run comes before any one's second.
    turns = [(n, g, record) for g in groups for n, record in enumerate(g.records)]
    turns = [turn for turn in sorted(turns, key=lambda turn: turn[0]) if len(turn[2].validations)]
    with styled():
        learning, endings = curves.learning_charts(groups), curves.ending_charts(groups)
        found = designs.section(groups)
        traces = [(g, r, trace_charts(r, g.colour)) for _, g, r in turns[:_TRACED_RUNS]]
    return pages.get_template("page.html").render(
        title=", ".join(dict.fromkeys(settings(record)["case"] for record in records)),
        now=time.time(),
        records=records,
        groups=groups,
        ends=ENDS,
        tables=tables,
        designs=found,
        learning=learning,
        endings=endings,
        traces=[trace for trace in traces if trace[2].charts],
        untraced=len(turns[_TRACED_RUNS:]),
    )
