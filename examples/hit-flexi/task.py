"""The reward of Kurz et al., shared out among the elements by what each did to the spectrum."""

from collections.abc import Mapping

import numpy as np
from elements import BOX, CELLS, Field, average, from_grid, places, strain, to_grid
from spectrum import MULTIPLICITY, SHELL, Modes, spectrum, synthesise, transform

Arrays = Mapping[str, Field]

# By the nodes along an element's edge: the highest k that is rewarded, and the error's scale α.
SETUPS = {6: (9, 0.4), 8: (12, 0.2)}
INTERVAL = 0.1
MEMORY = 20.0  # control steps for which a change in the largest scales is taken to last
COMMON = 0.15  # the weight of the part of the credit that is the same for all elements


def velocity_of(solution: Field) -> Field:
    return solution[..., 1:4] / solution[..., :1]


def score(energy: Field, target: Field, nodes: int) -> tuple[float, Field]:
    """r = 2 exp(−mean(((E − E*) / E*)²) / α) − 1, and ∂r/∂E. Spectra are indexed by k from 0."""
    highest, alpha = SETUPS[nodes]
    band = slice(1, highest + 1)
    error = energy[band] / target[band] - 1
    height = 2 * np.exp(-np.mean(error**2) / alpha)
    slope = np.zeros_like(energy)
    slope[band] = -height / alpha * 2 * error / (highest * target[band])
    return float(height - 1), slope


def magnitude(rate: Field) -> Field:
    """|S| = √(2 S : S)."""
    return np.array(np.sqrt(2 * np.square(rate).sum((-1, -2))))


def sensitivity(velocity: Field, position: Field, modes: Modes, slope: Field) -> Field:
    """∂(slope · E)/∂Cs² over one control step for each element, to first order.

    With φ the field whose modes are slope(k) û, a change δu changes slope · E by 2 ⟨φ · δu⟩, and
    the model's stress gives ⟨φ · δu⟩ = −Δt ⟨2 (Cs Δ)² |S| S(u) : S(φ)⟩.
    """
    count = velocity.shape[1]
    weighted = modes * (slope[SHELL] / MULTIPLICITY)[..., None]
    adjoint = from_grid(synthesise(weighted), places(position), count)
    rate = strain(velocity)
    work = average(2 * magnitude(rate) * (rate * strain(adjoint)).sum((-1, -2)))
    return np.array(-2 * INTERVAL * (BOX / CELLS / count) ** 2 * work / len(velocity))


def worth(slope: Field, energy: Field, highest: int) -> Field:
    """What a change of E(k) made now adds to the rewards of all the steps for which it lasts."""
    k = np.arange(len(energy))
    # The discretisation damps like a hyperviscosity, so a change at high k is soon forgotten.
    memory = (k > 0) * MEMORY / (1 + (2 * k / highest) ** 4)
    # The forcing gives back what the model takes, to every mode in proportion to its energy.
    return np.array(memory * (slope - np.average(slope, weights=memory * energy)))


def reward(signals: Arrays, controls: Arrays) -> Field:
    """One reward for each element. Their mean is exactly the published reward."""
    velocity, position = velocity_of(signals["solution"]), signals["position"]
    nodes = velocity.shape[1]
    modes = transform(to_grid(velocity, places(position)))
    energy = spectrum(modes)
    shared, slope = score(energy, signals["target"], nodes)
    value = worth(slope, energy, SETUPS[nodes][0])
    rate = sensitivity(velocity, position, modes, value)
    # A high Cs has by now smoothed its element, and would seem to have done little. So every
    # element's rate is brought to the same dissipation.
    dissipation = average(magnitude(strain(velocity)) ** 3) + 1e-12
    rate *= dissipation.mean() / dissipation
    # What all elements have in common swings with the spectrum, which lags behind the policy. At
    # full weight it drowns their differences, and those are what the policy has to learn.
    effect = (rate - (1 - COMMON) * rate.mean()) * controls["cs"] ** 2
    return np.array(shared + len(effect) * (effect - effect.mean()))
