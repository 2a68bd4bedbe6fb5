"""Write FLEXI's parameters, the mesh, the start states and the target spectrum into this folder.

The folder starts as a copy of `solver.dir`: the reference data, or nothing. The other settings
are in the environment, and case.toml explains them.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
from elements import CELLS, POINTS, Field, from_grid
from mesh import write_mesh
from spectrum import SHELL, WAVES, model_spectrum, spectrum, synthesise, transform
from task import SETUPS

HERE = Path(__file__).absolute().parent
TRAINING, TEST = (3, 4, 5, 6), 8  # the states' times
ENERGY = 1.2  # HIT_k
PRESSURE = 1634.0  # the mean in the published states
KAPPA = 1.4
_MODEL_SHELLS = 16
_SPIN_UP_PRESSURE = 0.05  # relative; slower sound allows longer time steps


def parameters(degree: int, **changes: object) -> str:
    text = (HERE / "parameter.ini").read_text().format(degree=degree)
    for key, value in changes.items():
        text = re.sub(rf"(?m)^{key} *=.*\n", "", text) + f"{key} = {value}\n"
    return text


def read_state(path: Path) -> Field:
    with h5py.File(path) as file:
        return np.array(file["DG_Solution"])


def write_state(path: Path, solution: Field) -> None:
    texts = {"Program": "Flexi", "File_Type": "State", "NodeType": "GAUSS-LOBATTO"}
    with h5py.File(path, "w") as file:
        file["DG_Solution"] = solution
        for name, text in texts.items():
            file.attrs[name] = np.array([text], "S")
        file.attrs["File_Version"], file.attrs["Time"] = [0.1], [0.0]
        file.attrs["N"] = np.array([solution.shape[1] - 1], np.int32)
        file.attrs["TIME"] = np.zeros(8, np.int32)  # FLEXI's mark of a file written to its end


def with_pressure(solution: Field, factor: float) -> Field:
    """The same flow and pressure fluctuations, with the mean pressure multiplied by `factor`."""
    internal = solution[..., 4] - np.square(solution[..., 1:4]).sum(-1) / (2 * solution[..., 0])
    changed = solution.copy()
    changed[..., 4] += (factor - 1) * internal.mean()
    return changed


def random_flow(target: Field, count: int) -> Field:
    """Solenoidal noise with the target's spectrum, on the elements of `write_mesh`."""
    modes = transform(np.random.default_rng(0).standard_normal((POINTS, POINTS, POINTS, 3)))
    direction = WAVES / np.linalg.norm(WAVES, axis=-1, keepdims=True).clip(1)
    modes -= direction * (direction * modes).sum(-1, keepdims=True)
    modes *= np.sqrt(target / spectrum(modes))[SHELL, None]
    velocity = from_grid(synthesise(modes), np.array(list(np.ndindex((CELLS,) * 3))), count)
    energy = PRESSURE / (KAPPA - 1) + np.square(velocity).sum(-1, keepdims=True) / 2
    return np.concatenate([np.ones_like(energy), velocity, energy], -1)


def own_data(degree: int) -> tuple[Field, dict[int, Field]]:
    """Stock flexi turns noise into turbulence, and a state is taken every half unit of time."""
    write_mesh(Path("mesh.h5"))
    target, folder = model_spectrum(ENERGY, _MODEL_SHELLS), Path("spin-up")
    folder.mkdir()
    start = random_flow(model_spectrum(ENERGY, SETUPS[degree + 1][0]), degree + 1)
    write_state(folder / "noise.h5", with_pressure(start, _SPIN_UP_PRESSURE))
    changes = {"MeshFile": "../mesh.h5", "WriteStateFiles": "T", "Analyze_dt": 0.5}
    (folder / "parameter.ini").write_text(parameters(degree, TEnd=TEST / 2, **changes))
    flexi = Path(os.environ["FLEXI_DIR"], "bin", "flexi")
    subprocess.run([flexi, "parameter.ini", "noise.h5"], cwd=folder, check=True)
    states = {
        n: with_pressure(read_state(folder / f"hit_State_{n / 2:017.9f}.h5"), 1 / _SPIN_UP_PRESSURE)
        for n in (*TRAINING, TEST)
    }
    shutil.rmtree(folder)
    return target, states


def reference_data(highest: int) -> tuple[Field, dict[int, Field]]:
    def find(pattern: str) -> Path:
        found = list(Path().glob(pattern))
        if len(found) != 1:
            raise SystemExit(f"the reference data must hold one {pattern}, not {len(found)}")
        return found[0]

    shutil.copyfile(find("*_004_mesh.h5"), "mesh.h5")
    table = find("DNS_spectrum*.csv")
    given = dict(np.loadtxt(table, delimiter=",", skiprows=1, usecols=(0, 1), ndmin=2))
    target = np.array([given.get(k, 0.0) for k in range(_MODEL_SHELLS + 1)])
    if not np.all(target[1 : highest + 1] > 0):
        raise SystemExit(f"{table} must give a positive E for k = 1 … {highest}")
    files = {n: find(f"N5_4Elems/*_State_{n:017.9f}.h5") for n in (*TRAINING, TEST)}
    return target, {n: read_state(file) for n, file in files.items()}


def setting(name: str, default: float) -> float:
    text = os.environ.get(name, str(default))
    try:
        if 0 < float(text) < np.inf:
            return float(text)
    except ValueError:
        pass
    raise SystemExit(f"{name} must be a positive number, not {text!r}")


def main() -> None:
    pressure, degree = setting("HIT_PRESSURE", 1), setting("HIT_DEGREE", 5)
    if degree + 1 not in SETUPS:
        raise SystemExit(f"HIT_DEGREE must be 5 (24 DOF) or 7 (32 DOF), not {degree:g}")
    highest, _ = SETUPS[int(degree) + 1]
    target, states = reference_data(highest) if any(Path().iterdir()) else own_data(int(degree))
    Path("parameter.ini").write_text(parameters(int(degree)))
    np.savetxt("target.txt", target[: _MODEL_SHELLS + 1])
    for number, solution in states.items():
        write_state(Path(f"state-{number}.h5"), with_pressure(solution, pressure))


if __name__ == "__main__":
    main()
