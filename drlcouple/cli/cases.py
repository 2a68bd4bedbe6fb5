"""The commands that set a case up."""

from __future__ import annotations

import functools
import math
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

import click

from drlcouple.cli.messages import show_messages
from drlcouple.cli.options import PATH, SET, overrides
from drlcouple.errors import Error
from drlcouple.stopping import die_on_signals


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
    from drlcouple import shipped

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
    from drlcouple.case import load_case
    from drlcouple.check import check_case

    loaded = load_case(case, overrides(assignments, {}), learning=False)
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


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("case", type=PATH)
@click.argument("command", nargs=-1, required=True)
def execute(case: Path, command: tuple[str, ...]) -> None:
    """Run COMMAND here, in the environment that the solvers of CASE get."""
    from drlcouple.address import SERVER_VARIABLE
    from drlcouple.case import load_case
    from drlcouple.environment import solver_environment

    show_messages(stdout_is_data=True)
    env = solver_environment(load_case(case, learning=False), 1)
    env |= {name: value for name, value in os.environ.items() if name == SERVER_VARIABLE}
    if not (program := shutil.which(command[0], path=env["PATH"])):
        raise Error(f"the solvers' environment has no program {command[0]!r}")
    os.execve(program, command, env)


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


COMMANDS = [init, check, build, execute, gym]
