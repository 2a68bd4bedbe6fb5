"""The commands that set a case up."""

from __future__ import annotations

import math
import os
import shlex
import sys
from pathlib import Path

import click

from drlcouple.cli.messages import show_messages
from drlcouple.cli.options import PATH, SET, overrides
from drlcouple.stopping import die_on_signals


@click.command()
@click.option("--example", required=True, help="The example to copy, such as cylinder.")
@click.argument("folder", type=PATH, required=False)
def init(example: str, folder: Path | None) -> None:
    """Copy an example into FOLDER, by default a folder of the example's name."""
    from drlcouple.shipped import copy_example

    folder = folder or Path(example)
    copy_example(example, folder)
    click.echo(f"Train it with: drlcouple train {shlex.quote(str(folder / 'case.toml'))}")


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
    from drlcouple.case import load_case
    from drlcouple.check import check_case

    loaded = load_case(case, overrides(assignments, {}))
    result = check_case(loaded, math.inf if whole else seconds)
    click.echo(f"\n{result.text}")
    levels = {finding.level for finding in result.findings}
    sys.exit(1 if "fault" in levels else 3 if "unsure" in levels else 0)


@click.command()
@click.argument("adapter", type=click.Choice(["c", "openfoam", "flexi"]))
@click.option("--prefix", type=PATH, help="Where to install.  [default: the cache]")
def build(adapter: str, prefix: Path | None) -> None:
    """Compile ADAPTER against the active installation, and print the variables that find it."""
    from drlcouple.build import build

    show_messages(stdout_is_data=True)
    for name, value in build(adapter, os.environ, prefix).items():
        click.echo(f"export {name}={shlex.quote(value)}")


@click.command()
@click.argument("env_id")
@click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="For gymnasium.make."
)
def gym(env_id: str, assignments: tuple[str, ...]) -> None:
    """Run the Gymnasium environment ENV_ID as a solver."""
    from drlcouple.case import parse_overrides
    from drlcouple.gym.solver import run_environment

    # Here a signal must not look like an error, which the server would count as a divergence.
    die_on_signals()
    run_environment(env_id, parse_overrides(assignments))


COMMANDS = [init, check, build, gym]
