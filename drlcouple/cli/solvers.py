"""The commands that build, run or stand for a solver."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from pathlib import Path

import click

from drlcouple.cli.options import PATH
from drlcouple.errors import Error
from drlcouple.system.interrupts import die_on_signals
from drlcouple.system.messages import show_messages


@click.command()
@click.argument("adapter", type=click.Choice(["c", "openfoam", "flexi"]))
@click.option("--prefix", type=PATH, help="Where to install.  [default: the cache]")
def build(adapter: str, prefix: Path | None) -> None:
    """Compile ADAPTER against the active installation, and print the variables that find it."""
    from drlcouple.launch.build import build

    show_messages(stdout_is_data=True)
    for name, value in build(adapter, os.environ, prefix).items():
        click.echo(f"export {name}={shlex.quote(value)}")


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("case", type=PATH)
@click.argument("command", nargs=-1, required=True)
def execute(case: Path, command: tuple[str, ...]) -> None:
    """Run COMMAND here, in the environment that the solvers of CASE get."""
    from drlcouple.case.reading import load_case
    from drlcouple.launch.environment import solver_environment
    from drlcouple.wire.address import SERVER_VARIABLE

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
    from drlcouple.case.reading import parse_overrides
    from drlcouple.gym.solver import run_environment
    from drlcouple.launch.environment import CASE_VARIABLE

    # Here a signal must not look like an error, which the server would count as a divergence.
    die_on_signals()
    # For `module:Name-v0`. A solver that was started by hand has no case, and looks where it runs.
    sys.path.append(os.environ.get(CASE_VARIABLE) or str(Path.cwd()))
    run_environment(env_id, parse_overrides(assignments))


COMMANDS = [build, execute, gym]
