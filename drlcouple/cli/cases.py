"""The commands that set a case up."""

from __future__ import annotations

import functools
import math
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from drlcouple.cli.options import PATH, SET, overrides
from drlcouple.system.wording import printable


@click.command()
@click.argument("folder", type=PATH, required=False)
@click.option(
    "--example",
    is_flag=False,
    flag_value="",
    metavar="[NAME]",
    help="Copy this example into FOLDER instead. Without a name, list the examples.",
)
@click.option("--tutorial", metavar="NAME", help="First copy this OpenFOAM tutorial into FOLDER.")
@click.option("--patch", help="The patch to control.  [default: a body, or what drives the flow]")
@click.option("--field", help="The field to control.  [default: U, T or p]")
@click.option("--spin-up", is_flag=True, help="Start episodes where the case's own run ends.")
def init(folder: Path | None, example: str | None, tutorial: str | None, **choices: Any) -> None:
    """Write a case file, a task and a coupling for the OpenFOAM case in FOLDER, by default here.

    No file is overwritten or changed.
    """
    from drlcouple.system import shipped

    if example is not None and (tutorial or any(choices.values())):
        raise click.UsageError("--example goes with no other option")
    if example == "":
        for name in shipped.examples():
            click.echo(f"{name:<28} {shipped.title(name)}")
        click.echo("\nCopy one with: drlcouple init --example NAME [FOLDER]")
        return
    if example:
        shipped.copy_example(example, folder := folder or Path(example))
    else:
        from drlcouple.foam.starting import init_case, init_tutorial

        folder = folder or Path(Path(tutorial or "").name)
        start = functools.partial(init_tutorial, tutorial) if tutorial else init_case
        click.echo(f"{start(folder, **choices)}\n")
    case = shlex.quote(str(folder / "case.toml"))
    click.echo(f"Try it with:   drlcouple check {case}\nTrain it with: drlcouple train {case}")


@click.command()
@click.argument("case", type=PATH)
@click.option(
    "--seconds",
    type=click.FloatRange(min=0),
    default=60,
    show_default=True,
    help="Cut episodes so that the solver computes for about this long.",
)
@click.option("--whole", is_flag=True, help="Play whole episodes, however long that takes.")
@SET
def check(case: Path, seconds: float, whole: bool, assignments: tuple[str, ...]) -> None:
    """Try CASE on one solver: show its signals, look for faults and estimate the run.

    The exit status is 1 after a fault, and 3 if only longer episodes could tell.
    """
    from drlcouple.case.reading import load_case
    from drlcouple.check import check_case

    loaded = load_case(case, overrides(assignments, {}), learning=False)
    result = check_case(loaded, math.inf if whole else seconds)
    click.echo(printable(f"\n{result.text}"))
    levels = {finding.level for finding in result.findings}
    sys.exit(1 if "fault" in levels else 3 if "unsure" in levels else 0)


COMMANDS = [init, check]
