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
    resume: bool,
    take_edits: bool,
    assignments: tuple[str, ...],
    **options: Any,
) -> None:
    from drlcouple.store.designs.ranking import Ranking, announcement
    from drlcouple.training.train import train

    changes = overrides(assignments, options)
    run = train(
        case,
        out,
        overrides=changes,
        launch=launch,
        init_from=init_from,
        resume=resume,
        take_edits=take_edits,
    )
    if best := Ranking.of(run.folder).best():
        click.echo(announcement(best))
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
@click.option("--policy", type=PATH, metavar="RUN", help="Serve this run's policy, and not train.")
@click.option("--last", is_flag=True, help="With --policy: the last policy rather than the best.")
@click.option("--force", is_flag=True, help="With --policy: accept another interval or bounds.")
def serve(policy: Path | None, last: bool, force: bool, **options: Any) -> None:
    """Train on solvers that you start yourself, or control them. Needs no case file."""
    if not policy:
        if last or force:
            raise click.UsageError("--last and --force go with --policy")
        _train(False, **options)
        return
    from drlcouple.deployment.serve import serve_policy

    assignments = options.pop("assignments")
    kept = {name: options.pop(name) for name in ("listen", "device")}
    for name in (
        name for name, value in options.items() if value is not None and value is not False
    ):
        what = "a case file" if name == "case" else f"--{name.replace('_', '-')}"
        raise click.UsageError(f"--policy takes its settings from the run, and not from {what}")
    serve_policy(policy, overrides(assignments, kept), last=last, force=force)


COMMANDS = [train, serve]
