"""The wheel holds all that an installation needs, and nothing of the checkout."""

import os
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from pages import ROOT
from running import rows


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(command, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_it_ships_the_examples_and_the_adapters(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
        linked = archive.read("drlcouple/_shipped/examples/cylinder-fenics/task.py")
    assert linked == (ROOT / "examples/cylinder/task.py").read_bytes()
    sources = [*ROOT.glob("examples/*/case.toml"), *ROOT.glob("adapters/*/CMakeLists.txt")]
    assert {f"drlcouple/_shipped/{path.relative_to(ROOT)}" for path in sources} <= names
    assert "drlcouple/_shipped/examples/cylinder-fenics/meshes/training.npz" in names
    assert {"drlcouple/reporting/page.html", "drlcouple_precice/__main__.py"} <= names
    assert not [name for name in names if "__pycache__" in name or "/runs/" in name]


def test_installed_elsewhere_it_trains_the_cylinder(wheel, tmp_path):
    """The dependencies are borrowed from this environment, but not its link to the checkout."""
    home = tmp_path / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    install = ["--python", home / "bin/python", "install", "--no-deps", "--no-compile", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    [packages] = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(program, *arguments):
        command = [home / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert run("python", "-c", "import drlcouple; print(drlcouple.__file__)").startswith(str(home))
    run("drlcouple", "init", "--example", "cylinder", "jets")
    run("drlcouple", "train", "jets/case.toml", "--steps", "2400", "--out", "run")
    last = rows(tmp_path / "run", "validation")[-1]
    assert float(last["return"]) > float(last["baseline_return"]) + 15
