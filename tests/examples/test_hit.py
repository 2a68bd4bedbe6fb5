"""The turbulence task's mathematics, which needs no FLEXI."""

import itertools
import os
import subprocess
import sys

import h5py
import numpy as np
import pytest
import torch

import drlcouple
from gallery import EXAMPLES, modules

EXAMPLE = EXAMPLES / "hit-flexi"
hit = modules(EXAMPLE.name)
PLACE = np.random.default_rng(0).permutation(list(np.ndindex(4, 4, 4)))


def positions(count):
    """Of the nodes, with the elements in a shuffled order."""
    within = (hit.elements.nodes(count) + 1) / 2
    corner = np.stack(np.meshgrid(within, within, within, indexing="ij"), -1)
    return ((PLACE[:, None, None, None] + corner) * np.pi / 2)[..., ::-1]


def wave(position, k, direction):
    return np.sin(position @ k)[..., None] * np.array(direction, float)


def modes_of(velocity):
    return hit.spectrum.transform(hit.elements.to_grid(velocity, PLACE))


def test_nodes_and_weights_are_gauss_lobatto():
    outer, inner = np.sqrt(1 / 3 + 2 * 7**0.5 / 21 * np.array([1, -1]))
    assert hit.elements.nodes(6) == pytest.approx([-1, -outer, -inner, inner, outer, 1])
    half = np.array([2, 14 - 7**0.5, 14 + 7**0.5]) / 60
    assert hit.elements.weights(6) == pytest.approx([*half, *half[::-1]])


@pytest.mark.parametrize("count", [6, 8])
def test_polynomials_reach_the_grid_and_return_exactly(count):
    position = positions(count)
    assert np.array_equal(hit.elements.places(position), PLACE)
    grid = hit.elements.to_grid(position**5, PLACE)
    centres = (np.arange(32) + 0.5) * 2 * np.pi / 32
    assert np.allclose(grid[3, 5, :, 0], centres**5) and np.allclose(grid[:, 7, 9, 2], centres**5)
    assert np.allclose(hit.elements.from_grid(grid, PLACE, count), position**5)
    with pytest.raises(ValueError, match="cube of side 2π"):
        hit.elements.places(position / 2)


@pytest.mark.parametrize(
    ("k", "shell", "energy"), [((2, 0, 0), 2, 1), ((0, 0, 3), 3, 2), ((2, 2, 1), 3, 1)]
)
def test_a_wave_has_its_energy_in_its_shell(k, shell, energy):
    """Amplitude 2 is two modes of size 1. The half spectrum holds both only where kx = 0."""
    found = hit.spectrum.spectrum(modes_of(wave(positions(8), k, (0, 2, 0))))
    assert found == pytest.approx(energy * (np.arange(len(found)) == shell), abs=1e-3)


def test_the_model_spectrum_and_its_random_flow():
    target = hit.spectrum.model_spectrum(1.2, 9)
    assert np.polyfit(np.log(range(3, 10)), np.log(target[3:10]), 1)[0] == pytest.approx(-1.7, 0.1)
    flow = hit.prepare.random_flow(target, 8)
    velocity = hit.task.velocity_of(flow)
    grid = hit.elements.to_grid(velocity, np.array(list(np.ndindex(4, 4, 4))))
    assert hit.spectrum.spectrum(hit.spectrum.transform(grid)) == pytest.approx(target, abs=1e-12)
    assert np.square(grid).sum(-1).mean() / 2 == pytest.approx(1.2, rel=0.1)
    lowered = hit.prepare.with_pressure(flow, 0.1)
    assert np.allclose(0.4 * (lowered[..., 4] - np.square(velocity).sum(-1) / 2), 163.4)


@pytest.mark.parametrize(("nodes", "highest", "alpha"), [(6, 9, 0.4), (8, 12, 0.2)])
def test_the_score_on_paper(nodes, highest, alpha):
    target = np.linspace(2, 1, 17)
    assert hit.task.score(target, target, nodes)[0] == 1
    energy = target.copy()
    energy[[0, highest + 1]] = 100
    energy[highest] *= 1.6
    value, slope = hit.task.score(energy, target, nodes)
    assert value == pytest.approx(2 * np.exp(-0.36 / highest / alpha) - 1)
    nudged = [hit.task.score(energy + step, target, nodes)[0] for step in 1e-7 * np.eye(17)]
    assert (np.array(nudged) - value) / 1e-7 == pytest.approx(slope, abs=1e-6)


def test_the_sensitivity_of_a_shear_wave_on_paper():
    """For v = sin 2x, E = ¼ falls at the rate ⟨ν_t (∂v/∂x)²⟩ = (Cs Δ)² 8 ⟨|cos|³⟩."""
    position = positions(8)
    velocity = wave(position, (2, 0, 0), (0, 1, 0))
    rates = hit.task.sensitivity(velocity, position, modes_of(velocity), np.ones(29))
    assert rates.sum() == pytest.approx(-0.1 * (np.pi / 16) ** 2 * 8 * 4 / (3 * np.pi), rel=0.01)


def lifted_derivative(field, axis):
    """As a DG scheme with central fluxes takes it: half of a face's jump goes to each side."""
    places = PLACE.tolist()
    after = [places.index(p) for p in ((PLACE + np.eye(3, dtype=int)[axis - 1]) % 4).tolist()]
    count = field.shape[1]
    result = hit.elements.along(hit.elements.derivative(count), field, axis)
    values, slopes = np.moveaxis(field, axis, 1), np.moveaxis(result, axis, 1)
    lift = (values[after, 0] - values[:, -1]) / 2 / (hit.elements.weights(count)[0] * np.pi / 2)
    slopes[:, -1] += lift
    slopes[after, 0] += lift
    return result


def effect_in_the_scheme(velocity, slope):
    """∂(slope · E)/∂Cs² over a control step for each element, from the discrete model term."""
    axes = (3, 2, 1)
    gradient = np.stack([lifted_derivative(velocity, axis) for axis in axes], -1)
    rate = (gradient + gradient.swapaxes(-1, -2)) / 2
    size = np.sqrt(2 * np.square(rate).sum((-1, -2), keepdims=True))
    trace = np.trace(rate, axis1=-1, axis2=-2)[..., None, None]
    stress = 2 * (np.pi / 2 / velocity.shape[1]) ** 2 * size * (rate - np.eye(3) * trace / 3)
    modes, effects = modes_of(velocity), []
    for element in range(64):
        own = np.zeros_like(stress)
        own[element] = stress[element]
        change = 0.1 * sum(lifted_derivative(own[..., n], axis) for n, axis in enumerate(axes))
        products = 2 * (modes.conj() * modes_of(change)).real.sum(-1)
        effects.append(slope @ hit.spectrum.shell_sums(products))
    return np.array(effects)


@pytest.mark.parametrize(
    ("shells", "factor", "correlation"), [((1, 2), 1, 0.963), ((5, 9), 4.1, 0.652)]
)
def test_the_credit_is_exact_for_large_scales_and_too_large_for_small_ones(
    shells, factor, correlation
):
    """The estimate is the differential equation's, which the scheme follows where it resolves.

    At k = 5 … 9 an element holds up to two waves, and the factor depends on the flow.
    """
    lowest, highest = shells
    flow = hit.prepare.random_flow(hit.spectrum.model_spectrum(1.2, highest), 6)
    velocity = hit.task.velocity_of(flow)[np.ravel_multi_index(PLACE.T, (4, 4, 4))]
    slope = np.isin(np.arange(29), range(lowest, highest + 1)).astype(float)
    estimate = hit.task.sensitivity(velocity, positions(6), modes_of(velocity), slope)
    effect = effect_in_the_scheme(velocity, slope)
    assert estimate.sum() / effect.sum() == pytest.approx(factor, rel=0.01)
    assert np.corrcoef(estimate, effect)[0, 1] == pytest.approx(correlation, abs=0.01)


def test_a_change_is_worth_less_at_high_k_and_nothing_if_the_forcing_undoes_it():
    energy = np.linspace(2, 1, 17)
    assert hit.task.worth(np.ones(17), energy, 9) == pytest.approx(0, abs=1e-12)
    own = [hit.task.worth(slope, energy, 9)[k] for k, slope in enumerate(np.eye(17))]
    assert own[0] == 0 and np.all(np.diff(own[3:]) < 0) and own[-1] > 0
    # The forcing holds the total, so scaling the whole spectrum is no change at all.
    assert hit.task.worth(np.arange(17.0), energy, 9) @ energy == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("excess", [0.5, 2.0])
def test_credit_sums_to_the_reward_and_favours_the_helpful_element(excess):
    position = positions(6)
    velocity = wave(position, (1, 0, 0), (0, 2, 0)) + wave(position, (0, 4, 0), (0, 0, 1))
    velocity += np.random.default_rng(0).normal(0, 0.01, velocity.shape)  # leaves no shell empty
    energy = hit.spectrum.spectrum(modes_of(velocity))
    target = energy.copy()
    target[4] /= excess
    solution = np.concatenate([np.full((64, 6, 6, 6, 1), 2.0), 2 * velocity, velocity[..., :1]], -1)
    signals = {"solution": solution, "position": position, "target": target}
    rewards = hit.task.reward(signals, {"cs": 0.3 * (np.arange(64) == 5)})
    assert rewards.mean() == pytest.approx(hit.task.score(energy, target, 6)[0], abs=1e-12)
    assert (rewards.argmax() if excess > 1 else rewards.argmin()) == 5


@pytest.mark.parametrize("nodes", [6, 8])
def test_the_network_has_the_cubes_symmetries(nodes):
    torch.manual_seed(0)
    network = hit.network.Symmetric({"u": (nodes, nodes, nodes, 3)})
    element, other = np.random.default_rng(0).normal(0, 0.2, (2, nodes, nodes, nodes, 3))
    images = [element + np.array([1.0, -2.0, 0.5])]
    for order in itertools.permutations(range(3)):  # of (z, y, x), the reverse of the components
        turned = element[..., ::-1].transpose(*order, 3)[..., order]
        for signs in itertools.product([1, -1], repeat=3):
            mirrored = turned[:: signs[0], :: signs[1], :: signs[2]] * signs
            images.append(mirrored[..., ::-1])
    features = network({"u": torch.tensor(np.array([other, *images]), dtype=torch.float32)})
    distance = (features - features[-1]).abs().amax(1)
    assert distance[1:].max() < 1e-5 and distance[0] > 1e-3


@pytest.mark.parametrize("nodes", [6, 8])
def test_the_network_ignores_the_small_scales(nodes):
    torch.manual_seed(0)
    network = hit.network.Symmetric({"u": (nodes, nodes, nodes, 3)})
    element = np.random.default_rng(0).normal(size=(nodes, nodes, nodes, 3))
    legendre = np.polynomial.legendre.legvander(hit.elements.nodes(nodes), 3).T[:, :, None]
    batch = torch.tensor(np.array([element, element + legendre[3], element + legendre[2]]))
    plain, cubic, quadratic = network({"u": batch.float()})
    assert (cubic - plain).abs().max() < 1e-5 and (quadratic - plain).abs().max() > 1e-3


ELEMENT = """
import drlcouple, numpy
with drlcouple.connect({"cs": drlcouple.Box(0, 0.5)}) as link:
    for episode in link:
        while episode.exchange({"u": numpy.ones((6, 6, 6, 3)), "reward": 0}):
            pass
"""


def test_published_weights_mean_what_their_layout_says(tmp_path):
    rng = np.random.default_rng(0)
    shapes = [(3, 3, 3, 3, 8), (3, 3, 3, 8, 8), (3, 3, 3, 8, 4), (2, 2, 2, 4, 1)]
    stored = {f"kernel{n}": rng.normal(0, 0.15, shape) for n, shape in enumerate(shapes)}
    stored |= {f"bias{n}": rng.normal(0, 0.1, shape[-1]) for n, shape in enumerate(shapes)}
    np.savez(tmp_path / "policy.npz", **stored)
    momentum = rng.normal(size=(6, 6, 6, 3))
    values = np.pad(momentum, [(1, 1)] * 3 + [(0, 0)])
    for n, shape in enumerate(shapes):
        values = values.clip(0) if n else values
        windows = np.lib.stride_tricks.sliding_window_view(values, shape[:3], (0, 1, 2))
        values = np.einsum("...ckji,kjico", windows, stored[f"kernel{n}"]) + stored[f"bias{n}"]

    (tmp_path / "solver.py").write_text(ELEMENT)
    settings = {"algo": "ppo", "hidden": [], "scaling": False, "steps": 1, "rollout_steps": 1}
    settings |= {"validate_every": 0, "network": f"{EXAMPLE / 'network.py'}:Published"}
    overrides = {f"agent.{key}": value for key, value in settings.items()}
    overrides |= {"solver.command": ["{python}", str(tmp_path / "solver.py")]}
    overrides |= {"task.episode_steps": 1}
    (tmp_path / "case.toml").touch()
    run = drlcouple.train(tmp_path / "case.toml", tmp_path / "run", solvers=1, overrides=overrides)
    hit.published.replace_weights(run, hit.published.policy_weights(tmp_path / "policy.npz"))
    cs = drlcouple.load_policy(run)({"u": momentum})["cs"]
    assert cs == pytest.approx(0.5 / (1 + np.exp(-values.item())), abs=1e-6)
    network = hit.network.Published({"u": momentum.shape})
    wider = hit.network.Published({"u": (8, 8, 8, 3)})
    assert wider({"u": torch.zeros(2, 8, 8, 8, 3)}).numel() == 2
    assert len(wider.layers) == len(network.layers) + 2


def test_the_mesh_is_periodic_and_its_sides_pair_up(tmp_path):
    hit.mesh.write_mesh(tmp_path / "mesh.h5")
    with h5py.File(tmp_path / "mesh.h5") as file:
        sides = file["SideInfo"][:].reshape(64, 6, 5)
        centres = file["NodeCoords"][:].reshape(64, 8, 3).mean(1) / (np.pi / 2)
    steps = [(0, 0, -1), (0, -1, 0), (1, 0, 0), (0, 1, 0), (-1, 0, 0), (0, 0, 1)]
    for element, side in np.ndindex(64, 6):
        _, face, neighbour, facing, _ = sides[element, side]
        assert list(sides[neighbour - 1, facing // 10 - 1, 1:3]) == [-face, element + 1]
        assert np.allclose(centres[neighbour - 1], (centres[element] + steps[side]) % 4)
    assert len(np.unique(sides[..., 1])) == 6 * 64


def prepared(folder, **settings):
    command = [sys.executable, "-B", EXAMPLE / "prepare.py"]
    env = os.environ | settings
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True).stderr


def test_reference_data_is_used_as_it_is(tmp_path):
    (tmp_path / "N5_4Elems").mkdir()
    assert "must hold one *_004_mesh.h5, not 0" in prepared(tmp_path)
    assert "HIT_DEGREE must be 5" in prepared(tmp_path, HIT_DEGREE="6")
    assert "HIT_PRESSURE must be a positive number" in prepared(tmp_path, HIT_PRESSURE="low")
    hit.mesh.write_mesh(tmp_path / "CUBE_004_mesh.h5")
    lines = ["\ufeffk,E,E_min,E_max", *(f"{k},{1 / k},0,9" for k in range(1, 30))]
    (tmp_path / "DNS_spectrum.csv").write_bytes("\r\n".join(lines[:9]).encode())
    assert "must give a positive E for k = 1 … 12" in prepared(tmp_path, HIT_DEGREE="7")
    (tmp_path / "DNS_spectrum.csv").write_bytes("\r\n".join(lines).encode())
    for n in (3, 4, 5, 6, 8):
        state = np.full((64, 6, 6, 6, 5), float(n))
        hit.prepare.write_state(tmp_path / f"N5_4Elems/run_State_000000{n}.000000000.h5", state)
    assert prepared(tmp_path, HIT_DEGREE="7", HIT_PRESSURE="1") == ""
    assert np.loadtxt(tmp_path / "target.txt") == pytest.approx([0, *(1 / np.arange(1, 17))])
    assert np.array_equal(hit.prepare.read_state(tmp_path / "state-8.h5"), state)
    assert "N                 = 7\n" in (tmp_path / "parameter.ini").read_text()
