"""Which of a case's files its solver and its task need."""

import time

import pytest

from drlcouple import Error
from drlcouple.case import needs
from drlcouple.case.reading import load_case

HERE = "from pathlib import Path\nHERE = Path(__file__).parent\n"
UNRELATED = ["notes.txt", "upload.py", ".env", "constant/polyMesh/points", "train.log"]


def needed(folder, files, /, command="{python} {case}/solver.py", **keys):
    for name, text in (dict.fromkeys(["case.toml", *UNRELATED], "") | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    keys = {f"solver.{key}": value for key, value in (keys | {"command": command}).items()}
    return set(map(str, needs.solver_files(load_case(folder, keys, learning=False))))


@pytest.mark.parametrize(
    ("source", "others"),
    [
        ("def f():\n import a", {"a.py": "from b import x", "b.py": ""}),
        ("import p.q", {"p/__init__.py": "", "p/late.py": "import a", "p/t.csv": "", "a.py": ""}),
        ("from space import part", {"space/part.py": "from . import b", "space/b.py": ""}),
        ("import fast", {"fast.cpython-312-x86_64-linux-gnu.so": "\0"}),
        ("import importlib; importlib.import_module('a')", {"a.py": ""}),
        (HERE + "HERE / 'meshes' / name", {"meshes/a.npz": "", "meshes/deep/b": ""}),
        (HERE + "HERE / f'mesh-{n}.npz'", {"mesh-1.npz": "", "mesh-2.npz": ""}),
        (HERE + "HERE / (name + '.npz')", {"a.npz": ""}),
        (HERE + "HERE / 'constant' / 'nu'", {"constant/nu": ""}),
        (HERE + "os.path.join(HERE, 'm', f'{n}.txt')", {"m/a.txt": ""}),
        (HERE + "HERE / name / 'grid'", {"a/grid": ""}),
        (HERE + "f'{HERE}/grid'", {"grid": ""}),
        (HERE + "HERE.glob('*.csv')", {"a.csv": ""}),
        (HERE + "HERE / 'set.yml'", {"set.yml": "mesh: m/fine.msh", "m/fine.msh": ""}),
        (HERE + "Path(__file__).parents[1] / 'shared'", {"../shared/a.py": ""}),
        ("'''See notes.txt'''\npad(x, mode='constant'); print(f'{a}/{b}', '.', '..')", {}),
        ("import a\nsyntax of a later Python", {"a.py": ""}),
    ],
)
def test_a_script_brings_what_it_names_and_nothing_else(tmp_path, source, others):
    files = {"solver.py": source} | others
    assert needed(tmp_path / "case", files) == files.keys()


@pytest.mark.parametrize(
    ("command", "keys", "files"),
    [
        ("sh {case}/run.sh", {}, {"run.sh": '. "$(dirname "$0")"/env.sh', "env.sh": ""}),
        ("sh -c 'python {case}/a.py --in={case}/b'", {}, {"a.py": "", "b": ""}),
        ("python '{case}/my solver.py' fine.npz", {}, {"my solver.py": "", "fine.npz": ""}),
        ("python -m flow", {"env": {"PYTHONPATH": "{case}"}}, {"flow.py": "import a", "a.py": ""}),
        ("x", {"env": {"LD_LIBRARY_PATH": "{case}/lib:/opt/lib"}}, {"lib/a.so": ""}),
        ("x", {"conda": "e.yml", "files": ["t/*.bin"]}, {"e.yml": "", "t/a.bin": ""}),
        ("pimpleFoam constant notes.txt", {"dir": "."}, {}),
    ],
)
def test_the_settings_name_the_first_files(tmp_path, command, keys, files):
    assert needed(tmp_path, files, command, **keys) == files.keys()


def test_a_coupling_needs_its_partners_scripts_meshes_and_profiles(tmp_path):
    files = {"solid.py": "", "points.csv": "", "shapes.py": ""}
    precice = {
        "partners": {"Solid": {"command": "python {case}/solid.py {episode}"}},
        "meshes": {"Probes": "points.csv"},
        "signals": {"t": {}},
        "controls": {"q": {"low": 0, "high": 1, "profile": ["shapes.py:bump"]}},
    }
    assert needed(tmp_path, files, "bridge", dir=".", precice=precice) == files.keys()


def test_a_linked_script_brings_the_neighbours_of_its_target(tmp_path):
    (case := tmp_path / "case").mkdir()
    (case / "solver.py").symlink_to("../shared/solver.py")
    files = {"../shared/solver.py": "import flow", "../shared/flow.py": ""}
    assert needed(case, files) == {"solver.py", "flow.py"}


def test_links_in_a_circle_and_environments_are_not_followed(tmp_path):
    for one, other in ("ab", "ba"):
        (tmp_path / one).mkdir()
        (tmp_path / one / "link").symlink_to(f"../{other}")
    files = {"a/x": "", "b/y": "", "env/pyvenv.cfg": "", "env/bin/python": ""}
    assert needed(tmp_path, files, "{case}/env/bin/python {case}/a") == {"env", "a/x", "a/link/y"}


def test_too_much_is_refused_at_once_unless_it_is_listed(tmp_path):
    with (tmp_path / "huge.h5").open("wb") as file:
        file.truncate(10**12)
    files, began = {"solver.py": "MESH = 'huge.h5'"}, time.monotonic()
    with pytest.raises(Error, match=r"250 MB.*huge.h5, which solver.py names.*solver.files"):
        needed(tmp_path, files)
    assert time.monotonic() - began < 5
    assert needed(tmp_path, {"solver.py": ""}) == {"solver.py"}
    assert needed(tmp_path, files, files=["*.h5"]) == {"solver.py", "huge.h5"}
