"""The commands that use a trained run."""

from __future__ import annotations

import atexit
import gc
import json
import re
from pathlib import Path
from typing import Any

import click

from drlcouple import api
from drlcouple.cli.options import COUNT, PATH, SET, overrides
from drlcouple.system.messages import show_messages
from drlcouple.system.wording import printable

_LAST = click.option("--last", is_flag=True, help="Use the last policy rather than the best.")


def _constants(context: object, option: object, texts: tuple[str, ...]) -> list[dict[str, float]]:
    constants = []
    for text in texts:
        # A name may hold commas, so only one that follows a value separates.
        pairs = re.findall(r"([^=]+)=([^,]*)(?:,|$)", text)
        try:
            values = {name.strip(): float(value) for name, value in pairs}
        except ValueError:
            values = {}
        if len(values) != len(pairs) or ",".join(map("=".join, pairs)) != text:
            raise click.BadParameter(f"{text!r} is not like jet=0.005, or top=1,bottom=-1")
        constants.append(values)
    return constants


@click.command("eval")
@click.argument("run", type=PATH)
@click.option("--case", type=PATH, help="Use this case's solver and episode length.")
@click.option("--episodes", type=COUNT, help="[default: 4]")
@click.option(
    "--constant",
    "constants",
    multiple=True,
    callback=_constants,
    metavar="NAME=VALUE[,...]",
    help="Also play the episodes with these controls held. May be repeated.",
)
@_LAST
@click.option("--force", is_flag=True, help="Accept another control interval, shape or bound.")
@click.option("--save", type=PATH, help="Write each episode's trajectory into this folder.")
@click.option("--fields", is_flag=True, help="Ask the solver to write its fields there too.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@SET
def evaluate(as_json: bool, assignments: tuple[str, ...], **options: Any) -> None:
    """Compare the policy of RUN with no control, on test episodes."""
    show_messages(stdout_is_data=as_json)
    result = api.evaluate(**options, overrides=overrides(assignments, {}))
    if as_json:
        click.echo(json.dumps(result, indent=2))
    else:
        click.echo(printable(_table(result) + _designs(result)))


def _designs(result: dict[str, Any]) -> str:
    from drlcouple.store.designs.ranking import stated

    reached = [episode for episode in result["episodes"] if episode.get("design")]
    if not reached:
        return ""
    given = reached[0]["conditions"]
    if result["design"] and all(episode["conditions"] == given for episode in reached):
        return f"\n\nThe policy's design: {stated(result | {'conditions': given})}"
    lines = [f"  seed {episode['seed']}: {stated(episode)}" for episode in reached]
    return "\n".join(["\n\nThe policy's designs:", *lines])


def _mark(episode: dict[str, Any]) -> str:
    """For an episode that did not run to its limit."""
    if episode["end"] == "truncated" and not episode["short"]:
        return ""
    how = "short" if episode["end"] == "truncated" else episode["end"]
    return f" ({how} at step {episode['steps']})"


def _table(result: dict[str, Any]) -> str:
    baseline = {key: result[f"baseline_{key}"] for key in ("return", "episodes")}
    sides = [("policy", result), ("baseline", baseline)]
    for side in result.get("constants", ()):
        sides.append((",".join(f"{n}={v:.10g}" for n, v in side["controls"].items()), side))
    columns = [["seed", *(str(episode["seed"]) for episode in result["episodes"]), "mean"]]
    for title, side in sides:
        cells = [f"{episode['return']:.5g}{_mark(episode)}" for episode in side["episodes"]]
        columns.append([title, *cells, f"{side['return']:.5g}"])
    widths = [max(10, *map(len, column)) for column in columns]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in zip(*columns, strict=True))


@click.command()
@click.argument("runs", metavar="RUN...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, help="The page.  [default: report.html in the first RUN]")
def report(runs: tuple[Path, ...], out: Path | None) -> None:
    """Write one self-contained HTML page about runs, finished or not."""
    click.echo(f"Wrote {click.format_filename(api.report(*runs, out=out))}")


@click.command()
@click.argument("run", type=PATH)
@click.option("--out", type=PATH, help="The file.  [default: RUN/policy.onnx]")
@_LAST
def export(run: Path, out: Path | None, last: bool) -> None:
    """Write the policy of RUN as an ONNX file, from raw signals to controls."""
    from drlcouple.deployment.export import describe

    atexit.register(gc.freeze)  # spares searching torch's compiler for garbage at exit
    file = api.export(run, out, last=last)
    click.echo("\n".join([f"Wrote {click.format_filename(file)}", *describe(file)]))
    click.echo("Start each episode with a state of zeros, then feed next_state back in.")


COMMANDS = [evaluate, report, export]
