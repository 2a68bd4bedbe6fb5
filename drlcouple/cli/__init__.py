"""The command line. Each command imports what it needs, so that --help is quick."""

from __future__ import annotations

import signal
import sys

import click

from drlcouple.cli import cases, cluster, policies, training
from drlcouple.cli.messages import show_messages
from drlcouple.errors import Error
from drlcouple.stopping import Stopped, stop_on_signals


@click.group(
    commands=[*cases.COMMANDS, *training.COMMANDS, *cluster.COMMANDS, *policies.COMMANDS],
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
        sys.exit(f"Error: {error}")
    except Stopped as stopped:
        print(f"Stopped by {signal.Signals(stopped.number).name}.", file=sys.stderr)
        sys.exit(128 + stopped.number)
