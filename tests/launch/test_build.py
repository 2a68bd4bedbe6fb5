"""Building the C adapter, using what it installs, and the two examples that do."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import drlcouple.launch.build
from drlcouple import Error
from drlcouple.evaluation.evaluate import evaluate
from drlcouple.launch.build import build
from gallery import EXAMPLES
from needs import require
from pages import ROOT
from running import CLI
from scripted import greeted

WAKE = EXAMPLES / "minimal-c/solver/wake.c"
ROD = EXAMPLES / "minimal-fortran/solver/rod.f90"


@pytest.fixture(autouse=True)
def toolchain(temporary):
    tools = ("cmake", "make", "cc", "gfortran", "pkg-config")
    require(all(map(shutil.which, tools)), f"needs {', '.join(tools)}")


@pytest.fixture
def sources(tmp_path, monkeypatch):
    """A copy of the adapter that a test may change, and an empty cache."""
    shutil.copytree(ROOT / "adapters/c", tmp_path / "adapters/c")
    monkeypatch.setattr(drlcouple.launch.build, "shipped", lambda name: tmp_path / name)
    monkeypatch.setenv("DRLCOUPLE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "adapters/c"


def controls_declared_by(program, env):
    with greeted([program], None, env) as server:
        return [control["name"] for control in server.hello["controls"]]


def test_a_moved_prefix_serves_cmake_and_the_examples_makefiles(tmp_path):
    found = build("c", {**os.environ, "LD_LIBRARY_PATH": "/kept"}, tmp_path / "first place")
    assert found["LD_LIBRARY_PATH"] == f"{tmp_path}/first place/lib:/kept"
    (tmp_path / "first place").rename(tmp_path / "new place")
    env = os.environ | {k: path.replace("first place", "new place") for k, path in found.items()}
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.18)
        project(user C Fortran)
        find_package(drlcouple 0.1 REQUIRED)
        add_executable(wake "{WAKE}")
        target_link_libraries(wake drlcouple::drlcouple m)
        add_executable(rod "{ROD}")
        target_link_libraries(rod drlcouple::fortran)
    """)
    commands = [["cmake", "-B", "build"], ["cmake", "--build", "build"]]
    for source in (WAKE, ROD):
        shutil.copy(source, tmp_path)
        commands.append(["make", "-f", source.with_name("Makefile")])
    for command in commands:
        subprocess.run(command, cwd=tmp_path, env=env, check=True)
    for folder in (tmp_path, tmp_path / "build"):
        assert controls_declared_by(folder / "wake", env) == ["force"]
        assert controls_declared_by(folder / "rod", env) == ["heaters"]


def test_it_builds_against_conda_forge(conda_env, tmp_path):
    env = conda_env(EXAMPLES / "cylinder-openfoam/environment.yml")
    env |= build("c", env, tmp_path)
    linked = subprocess.check_output(["ldd", tmp_path / "lib/libdrlcouple.so"], text=True)
    for library in ("libzmq", "libmsgpack-c"):
        assert f"{env['CONDA_PREFIX']}/lib/{library}" in linked
    flags = [f"-I{tmp_path}/include", f"-L{tmp_path}/lib", "-ldrlcouple", "-lm"]
    subprocess.run(["cc", WAKE, "-o", tmp_path / "wake", *flags], env=env, check=True)
    assert controls_declared_by(tmp_path / "wake", env) == ["force"]


def test_the_cache_follows_the_sources_and_the_installation(sources):
    def files(folder):
        return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}

    before = files(sources)
    found = build("c", os.environ)
    prefix = Path(found["CMAKE_PREFIX_PATH"].split(os.pathsep)[0])
    installed = files(prefix)
    assert build("c", os.environ) == found
    exported = build("c", os.environ | found)  # as after eval "$(drlcouple build c)"
    assert exported["CMAKE_PREFIX_PATH"].startswith(str(prefix))
    assert (files(sources), files(prefix)) == (before, installed)

    with pytest.raises(Error, match="no-such-option"):
        build("c", {**os.environ, "CFLAGS": "-fno-such-option"})
    (sources / "src/buffer.c").write_text("#error changed since the last build\n")
    with pytest.raises(Error, match=r"(?s)changed since the last build.*apt install"):
        build("c", os.environ)


def test_errors_say_what_to_do(tmp_path):
    with pytest.raises(Error, match="no adapter 'fluent' to build; choose from c, openfoam"):
        build("fluent", os.environ)
    with pytest.raises(Error, match=r"(?s)cmake is not on the PATH.*conda-forge: cmake"):
        build("c", {"PATH": str(tmp_path)}, tmp_path)


@pytest.mark.parametrize("example", ["minimal-c", "minimal-fortran"])
def test_the_example_learns(example, tmp_path):
    case, run = EXAMPLES / example / "case.toml", tmp_path / "run"
    subprocess.run([*CLI, "train", case, "--out", run], check=True)
    result = evaluate(run)
    assert 0.25 * result["baseline_return"] < result["return"] < 0
