"""The commands that use a trained run."""

from __future__ import annotations

import json
from typing import Any

import click

from drlcouple.cli.messages import show_messages
from drlcouple.cli.options import COUNT, PATH, SET, overrides


@click.command("eval")
@click.argument("run", type=PATH)
@click.option("--case", type=PATH, help="Use this case's solver and episode length.")
@click.option("--episodes", type=COUNT, help="[default: 4]")
@click.option("--last", is_flag=True, help="Use the last policy rather than the best.")
@click.option("--force", is_flag=True, help="Accept another control interval, shape or bound.")
@click.option("--save", type=PATH, help="Write each episode's trajectory into this folder.")
@click.option("--fields", is_flag=True, help="Ask the solver to write its fields there too.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@SET
def evaluate(as_json: bool, assignments: tuple[str, ...], **options: Any) -> None:
    """Compare the policy of RUN with no control, on test episodes."""
    from drlcouple import evaluation

    show_messages(stdout_is_data=as_json)
    result = evaluation.evaluate(**options, overrides=overrides(assignments, {}))
    if as_json:
        click.echo(json.dumps(result, indent=2))
        return
    click.echo(f"{'seed':>10} {'policy':>12} {'baseline':>12}")
    for pair in zip(result["episodes"], result["baseline_episodes"], strict=True):
        marks = [f"{e['return']:.5g}{' (diverged)' * (e['end'] == 'diverged')}" for e in pair]
        click.echo(f"{pair[0]['seed']:>10} {marks[0]:>12} {marks[1]:>12}")
    click.echo(f"{'mean':>10} {result['return']:>12.5g} {result['baseline_return']:>12.5g}")


COMMANDS = [evaluate]
