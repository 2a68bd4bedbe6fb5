"""The energy spectrum in the convention of the reference data.

E(k) sums |û|² over the shell round(|k|) = k of a real transform's half spectrum, with no doubling
and no factor ½.
"""

import numpy as np
from elements import POINTS, Field
from numpy.typing import NDArray

Modes = NDArray[np.complex128]

_FULL, _HALF = np.fft.fftfreq(POINTS, 1 / POINTS), np.fft.rfftfreq(POINTS, 1 / POINTS)
WAVES = np.stack(np.meshgrid(_FULL, _FULL, _HALF, indexing="ij")[::-1], -1)  # (kx, ky, kz)
SHELL = np.rint(np.linalg.norm(WAVES, axis=-1)).astype(np.int64)
# How many modes of the whole spectrum each one stands for.
MULTIPLICITY = np.where(_HALF % (POINTS // 2), 2, 1)


def transform(grid: Field) -> Modes:
    return np.fft.rfftn(grid, axes=(0, 1, 2), norm="forward")


def synthesise(modes: Modes) -> Field:
    return np.fft.irfftn(modes, axes=(0, 1, 2), norm="forward")


def shell_sums(values: Field) -> Field:
    """Indexed by k, from 0."""
    return np.bincount(SHELL.ravel(), values.ravel()).astype(np.float64)


def spectrum(modes: Modes) -> Field:
    """E(k), indexed by k from 0."""
    return shell_sums((modes.real**2 + modes.imag**2).sum(-1))


def model_spectrum(energy: float, highest: int) -> Field:
    """Kolmogorov's k^(-5/3) on this lattice, holding the kinetic `energy` in k = 1 … `highest`."""
    resolved = (SHELL >= 1) & (highest >= SHELL)
    squares = np.where(resolved, np.square(WAVES).sum(-1), np.inf) ** (-11 / 6)
    return shell_sums(squares * energy / (0.5 * (squares * MULTIPLICITY).sum()))
