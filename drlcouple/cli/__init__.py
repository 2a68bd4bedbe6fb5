"""The command line. Each command imports what it needs, so that --help is quick."""

from __future__ import annotations

import signal
import sys

import click

from drlcouple.cli import cases, cluster, policies, solvers, training
from drlcouple.errors import Error
from drlcouple.system.interrupts import Stopped, stop_on_signals
from drlcouple.system.messages import show_messages
from drlcouple.system.wording import printable


@click.group(
    commands=[c for group in (cases, solvers, training, cluster, policies) for c in group.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="drlcouple")
def commands() -> None:
    """Train reinforcement-learning controllers on the CFD solver that you already use."""


def main() -> None:
    stop_on_signals()
    show_messages()
    try:
        commands()
    except (Error, OSError) as error:
        sys.exit(printable(f"Error: {error}"))
    except Stopped as stopped:
        print(f"Stopped by {signal.Signals(stopped.number).name}.", file=sys.stderr)
        sys.exit(128 + stopped.number)
