"""Compile a native adapter against the installation that is active in an environment."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from drlcouple.errors import Error
from drlcouple.launch.dependencies import Job, cached_result
from drlcouple.system.processes import output_of, run_to_end
from drlcouple.system.shipped import shipped

_NEEDS = {
    "c": (
        "CMake, make, a C compiler, libzmq and msgpack-c, and a Fortran compiler for the module.\n"
        "  Debian, Ubuntu: apt install cmake make gcc gfortran pkg-config libzmq3-dev "
        "libmsgpack-dev\n"
        "  conda-forge: cmake make gcc gfortran pkg-config zeromq msgpack-c"
    ),
    "openfoam": (
        "an active OpenFOAM with its headers, CMake, make, a C++ compiler, libzmq and msgpack-c.\n"
        "  Debian, Ubuntu: source OpenFOAM's etc/bashrc, and apt install cmake make g++ "
        "libzmq3-dev libmsgpack-dev\n"
        "  conda-forge: openfoam=2412 cmake make gxx zeromq msgpack-c"
    ),
    "flexi": (
        "FLEXI_DIR, the folder in which your FLEXI was built, with the hit test case, eddy "
        "viscosity,\nand split DG on Gauss-Lobatto nodes; that FLEXI's Fortran compiler and MPI; "
        "CMake, make,\na C compiler, libzmq and msgpack-c.\n"
        "  Debian, Ubuntu: apt install cmake make gcc libzmq3-dev libmsgpack-dev\n"
        "  conda-forge: cmake make gcc zeromq msgpack-c"
    ),
}
_COMPILERS = {"CC": "cc", "CXX": "c++", "FC": "gfortran"}
_FLAGS = ("CFLAGS", "CXXFLAGS", "FFLAGS", "LDFLAGS", "CMAKE_TOOLCHAIN_FILE")  # which name files
_SETTINGS = (
    *_COMPILERS,
    *_FLAGS,
    *("CMAKE_PREFIX_PATH", "CONDA_PREFIX", "PKG_CONFIG_PATH", "CPATH", "LIBRARY_PATH", "MPI_HOME"),
    *("WM_PROJECT_DIR", "WM_PROJECT_VERSION", "WM_OPTIONS", "FLEXI_DIR"),
)
_SEARCH_PATHS = {
    "PATH": "bin",
    "LD_LIBRARY_PATH": "lib",
    "PKG_CONFIG_PATH": "lib/pkgconfig",
    "CMAKE_PREFIX_PATH": "",
}


def build(name: str, env: Mapping[str, str], prefix: Path | None = None) -> dict[str, str]:
    """Install the adapter, and return the variables to add to `env` so that solvers find it.

    Without `prefix` it goes into the cache, and is compiled again only when its sources or the
    installation have changed.
    """
    if name not in _NEEDS:
        raise Error(f"there is no adapter {name!r} to build; choose from {', '.join(_NEEDS)}")
    # The build and the solvers run in other folders, where a relative path would lead nowhere.
    flexi = env.get("FLEXI_DIR") if name == "flexi" else None
    anchored = {"FLEXI_DIR": str(Path(flexi).expanduser().absolute())} if flexi else {}
    env = {key: value for key, value in env.items() if key != "FLEXI_DIR"} | anchored
    adapters = shipped("adapters")
    install = partial(_install, adapters / name, env)
    if prefix is None:
        # Every adapter has the C client compiled into it.
        inputs: list[str | Path] = [adapters / "c", adapters / name, *_describe_installation(env)]
        job = Job([env[flags] for flags in _FLAGS if flags in env], [], env)
        prefix = cached_result(f"adapter-{name}", job, [Path(__file__), *inputs], install)
    else:
        prefix = prefix.resolve()
        install(prefix)
    found = {
        variable: os.pathsep.join(filter(None, [str(prefix / folder), env.get(variable)]))
        for variable, folder in _SEARCH_PATHS.items()
        if (prefix / folder).is_dir()
    }
    # OpenFOAM's site settings are one folder, not a search path, so the user's own come first.
    if (prefix / "site").is_dir() and not env.get("WM_PROJECT_SITE"):
        found["WM_PROJECT_SITE"] = str(prefix / "site")
    return found | anchored


def _describe_installation(env: Mapping[str, str]) -> Iterator[str]:
    """Text that changes when the tools do, or the libraries that they compile against."""
    settings = {setting: env.get(setting, "") for setting in _SETTINGS}
    # The variables of an earlier build may have been exported, which changes no installation.
    own = {f"adapter-{name}" for name in _NEEDS}
    for variable in _SEARCH_PATHS.keys() & settings.keys():
        folders = settings[variable].split(os.pathsep)
        settings[variable] = os.pathsep.join(f for f in folders if own.isdisjoint(Path(f).parts))
    yield from (f"{setting}={value}" for setting, value in settings.items())
    files = [_find(env.get(variable, usual), env) for variable, usual in _COMPILERS.items()]
    files += [_find(wrapper, env) for wrapper in ("mpicc", "mpif90")]
    if conda := env.get("CONDA_PREFIX"):
        files.append(f"{conda}/conda-meta/history")
    if openfoam := env.get("FOAM_LIBBIN"):
        files.append(f"{openfoam}/libOpenFOAM.so")
    if flexi := env.get("FLEXI_DIR"):
        files += [f"{flexi}/{lib}/libflexi.so" for lib in ("lib", "lib64")]
        files.append(f"{flexi}/CMakeCache.txt")
    files += _libraries(env)
    for file in map(Path, filter(None, files)):
        if file.exists():
            yield f"{file.resolve()} {file.stat().st_mtime_ns}"


def _libraries(env: Mapping[str, str]) -> list[str]:
    """pkg-config's files for those that the client links, which an upgrade replaces."""
    if not (tool := _find("pkg-config", env)):
        return []
    asked = ([tool, "--path", name] for name in ("libzmq", "msgpack-c", "msgpack"))
    return [output_of(command, env, check=False).strip() for command in asked]


def _find(program: str, env: Mapping[str, str]) -> str | None:
    return shutil.which(program, path=env.get("PATH", os.defpath))


def _install(source: Path, env: Mapping[str, str], prefix: Path) -> None:
    what = f"building the {source.name} adapter"
    advice = f"This adapter needs {_NEEDS[source.name]}"
    if not (cmake := _find("cmake", env)):
        raise Error(f"{what} failed: cmake is not on the PATH.\n{advice}")
    env = {"CMAKE_BUILD_PARALLEL_LEVEL": str(min(os.cpu_count() or 1, 8)), **env}
    steps = [
        [str(source), "-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_INSTALL_PREFIX={prefix}"],
        ["--build", "."],
        ["--install", "."],
    ]
    folder = Path(tempfile.mkdtemp(prefix="drlcouple-build-"))
    try:
        for step in steps:
            run_to_end(what, [cmake, *step], folder, env, folder / "build.log")
    except Error as error:  # which names the log, so the folder stays
        raise Error(f"{error}\n{advice}") from None
    shutil.rmtree(folder)
