"""Judge a run's policy against constant Cs on the test state: print returns, and draw spectra."""

import argparse
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from elements import Field, places, to_grid
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter
from spectrum import spectrum, transform
from task import SETUPS, velocity_of

from drlcouple import evaluate

SMAGORINSKY, IMPLICIT = 0.17, 0.0
COLOURS = ["#b2182b", "#2166ac", "#e08214", "#5aae61"]


class Outcome(NamedTuple):
    returns: Field  # for each episode
    energy: Field  # E(k), the mean over all episodes' second halves
    target: Field
    cs: Field
    highest: int  # the last k that is rewarded


def read(saved: Path, side: str, episodes: list[dict[str, Any]]) -> Outcome:
    spectra, controls = [], []
    for file in saved.glob(f"{side}-*/trajectory.npz"):
        with np.load(file) as data:
            solutions, target = data["signals/solution"], data["signals/target"][0]
            place = places(data["signals/position"][0])
            controls.append(data["controls/cs"].ravel())
        late = velocity_of(solutions[len(solutions) // 2 :])
        spectra += [spectrum(transform(to_grid(velocity, place))) for velocity in late]
    returns = np.array([episode["return"] for episode in episodes])
    highest, _ = SETUPS[solutions.shape[2]]
    return Outcome(returns, np.nanmean(spectra, 0), target, np.concatenate(controls), highest)


def play(
    run: Path, others: list[float], episodes: int, overrides: dict[str, Any]
) -> tuple[Outcome, dict[float, Outcome]]:
    """The same episodes under the policy, and under the constants: those, and Smagorinsky's."""
    held = [{"cs": cs} for cs in dict.fromkeys(others) if cs != SMAGORINSKY]
    overrides = overrides | {"task.neutral.cs": SMAGORINSKY}
    with tempfile.TemporaryDirectory() as name:
        saved = Path(name)
        result = evaluate(run, None, episodes, saved, constants=held, overrides=overrides)
        constants = {SMAGORINSKY: read(saved, "baseline", result["baseline_episodes"])}
        for number, side in enumerate(result["constants"]):
            constants[side["controls"]["cs"]] = read(saved, f"constant-{number}", side["episodes"])
        return read(saved, "policy", result["episodes"]), constants


def describe(values: Field, sign: str = "") -> str:
    spread = f" ± {values.std(ddof=1):.2f}" if len(values) > 1 else ""
    return f"{values.mean():{sign}6.2f}{spread}"


def draw(outcomes: dict[str, Outcome], path: Path) -> None:
    """The policy comes first."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    spectra, choices = figure.subplots(1, 2, width_ratios=[1.4, 1])
    policy = outcomes["policy"]
    k = np.arange(1, policy.highest + 4)
    spectra.loglog(k, policy.target[k], "k--", label="reference", zorder=3)
    for (name, outcome), colour in zip(outcomes.items(), COLOURS, strict=True):
        label = f"{name}: {outcome.returns.mean():.1f}"
        first = outcome is policy
        spectra.loglog(
            k, outcome.energy[k], c=colour, lw=1.2 + first, zorder=2 + first, label=label
        )
        if not first:
            choices.axvline(outcome.cs[0], c=colour, lw=1.2)
    spectra.axvspan(policy.highest, k[-1], color="0.93", zorder=0)
    spectra.set(xlabel="k", ylabel="E(k)", xlim=(1, k[-1]), title="Spectrum, and return")
    ticks = [1, 2, 3, 4, 6, 9, 12]
    spectra.set_xticks(ticks, map(str, ticks))
    spectra.xaxis.set_minor_formatter(NullFormatter())
    spectra.legend(frameon=False, loc="lower left")
    choices.hist(policy.cs, np.linspace(0, 0.5, 51).tolist(), density=True, color=COLOURS[0])
    choices.set(xlabel="Cs", ylabel="density", xlim=(-0.01, 0.5), title="The policy's Cs")
    for panel in (spectra, choices):
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--episodes", type=int, default=1, help="several are each perturbed")
    parser.add_argument("--perturbation", type=float, default=1e-3, help="relative, in momentum")
    parser.add_argument("--pressure", type=float, help="1 as published; by default the run's")
    parser.add_argument(
        "--constants", type=float, nargs="+", default=[0.12], help="candidates for the best Cs"
    )
    options = parser.parse_args()
    if options.episodes < 1:
        parser.error("--episodes must be at least 1")
    overrides = {"task.params.perturbation": options.perturbation * (options.episodes > 1)}
    if options.pressure is not None:
        overrides["solver.env.HIT_PRESSURE"] = options.pressure

    others = [*options.constants, IMPLICIT]
    policy, constants = play(options.run, others, options.episodes, overrides)
    print(f"{'':12} {'return':14} the policy's lead, paired")
    print(f"{'policy':12} {describe(policy.returns)}")
    for cs, outcome in constants.items():
        lead = describe(policy.returns - outcome.returns, "+")
        print(f"{f'Cs = {cs:.3f}':12} {describe(outcome.returns):14} {lead}")
    best = max(constants, key=lambda cs: constants[cs].returns.mean())
    outcomes = {
        "policy": policy,
        f"best constant, {best:g}": constants[best],
        f"Smagorinsky, {SMAGORINSKY:g}": constants[SMAGORINSKY],
        "implicit": constants[IMPLICIT],
    }
    draw(outcomes, options.run / "spectrum.png")
    print(f"Spectrum: {options.run / 'spectrum.png'}")


if __name__ == "__main__":
    main()
