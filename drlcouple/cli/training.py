"""The commands that train."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import click

from drlcouple.cli.options import PATH, overrides, training_options


def _train(
    launch: bool,
    case: Path | None,
    out: Path | None,
    init_from: Path | None,
    assignments: tuple[str, ...],
    **options: Any,
) -> None:
    from drlcouple import training
    from drlcouple.case import load_case

    loaded = load_case(case, overrides(assignments, options))
    run = training.train(loaded, out, launch=launch, init_from=init_from)
    click.echo(f"Done. Test the policy with: drlcouple eval {shlex.quote(str(out or run.folder))}")


@click.command()
@click.argument("case", type=PATH)
@training_options
def train(**options: Any) -> None:
    """Launch the solvers of CASE and train on them."""
    _train(True, **options)


@click.command()
@click.argument("case", type=PATH, required=False)
@training_options
@click.option(
    "--listen", metavar="HOST[:PORT]", help="Take solvers over encrypted TCP on this address."
)
def serve(**options: Any) -> None:
    """Train on solvers that you start yourself. Needs no case file."""
    _train(False, **options)


COMMANDS = [train, serve]
