"""The forced Kuramoto–Sivashinsky equation on a periodic line, in Fourier modes.

u_t + u u_x + u_xx + u_xxxx = Σ a_i g(x − x_i)
"""

import numpy as np
from numpy.typing import NDArray

Field = NDArray[np.float64]  # values at the grid points

LENGTH, POINTS = 22.0, 64
TIME_STEP = 0.1
ACTUATORS, WIDTH = 4, 0.4

X = np.arange(POINTS) * LENGTH / POINTS
_K = 2 * np.pi * np.fft.rfftfreq(POINTS, LENGTH / POINTS)
_LINEAR = _K**2 - _K**4
_ADVECTION = -0.5j * _K * (np.arange(len(_K)) < POINTS / 3)  # of u², without aliasing

_OFFSETS = (X - np.arange(ACTUATORS)[:, None] * LENGTH / ACTUATORS + LENGTH / 2) % LENGTH
GAUSSIANS = np.exp(-0.5 * ((_OFFSETS - LENGTH / 2) / WIDTH) ** 2) / np.sqrt(2 * np.pi * WIDTH**2)

# Exponential time differencing of second order, which leaves a steady state exactly steady.
_Z = TIME_STEP * _LINEAR
_DECAY = np.exp(_Z)
_PHI_1 = TIME_STEP * np.divide(np.expm1(_Z), _Z, np.ones_like(_Z), where=_Z != 0)
_PHI_2 = TIME_STEP * np.divide(np.expm1(_Z) - _Z, _Z**2, np.full_like(_Z, 0.5), where=_Z != 0)


def advance(u: Field, time: float, amplitudes: Field | None = None) -> Field:
    force = 0.0 if amplitudes is None else np.fft.rfft(amplitudes @ GAUSSIANS)
    modes = np.fft.rfft(u)
    for _ in range(round(time / TIME_STEP)):
        advection = _ADVECTION * np.fft.rfft(np.fft.irfft(modes) ** 2)
        modes = _DECAY * modes + _PHI_1 * (advection + force)
        modes += _PHI_2 * (_ADVECTION * np.fft.rfft(np.fft.irfft(modes) ** 2) - advection)
    return np.fft.irfft(modes)


def rate(u: Field) -> Field:
    """u_t without forcing."""
    return np.fft.irfft(_LINEAR * np.fft.rfft(u) + _ADVECTION * np.fft.rfft(u**2))


def jacobian(u: Field) -> NDArray[np.float64]:
    """The derivative of `rate`, exact since that is quadratic."""
    unit = np.eye(POINTS)
    return (rate(u + unit) - rate(u - unit)).T / 2


def steady_state(waves: int, amplitude: float) -> Field:
    """Newton's method from a sine. It keeps to odd functions, as any shift is a solution too."""
    sines = np.sin(np.outer(X, _K[1:-1]))
    u: Field = amplitude * sines[:, waves - 1]
    for _ in range(30):
        step = sines @ np.linalg.solve(sines.T @ jacobian(u) @ sines, sines.T @ rate(u))
        u -= step
        if np.abs(step).max() < 1e-10:
            return u
    raise ArithmeticError(f"no steady state was found near {waves} waves of amplitude {amplitude}")
