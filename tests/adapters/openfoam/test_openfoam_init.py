"""`init` on cases as people have them, and `check` on what it writes."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from foam_case import FoamCase

import drlcouple
from drlcouple.case.reading import load_case
from drlcouple.check import check_case
from drlcouple.errors import Error
from drlcouple.foam import layout
from drlcouple.foam.starting import init_case, init_tutorial
from drlcouple.launch.dependencies import Job, _Search
from drlcouple.launch.preparation import prepare
from running import cli

CHANNEL = Path(__file__).with_name("channel")
TIMES = "application pimpleFoam; startFrom startTime; startTime 0; stopAt endTime;"
WRITING = "writeControl timeStep; writeInterval 2;"


@pytest.fixture(autouse=True)
def inactive(foam_env, monkeypatch):
    """As for someone who has micromamba and no OpenFOAM."""
    monkeypatch.delenv("WM_PROJECT_DIR", raising=False)


@pytest.fixture
def plain(foam_env, tmp_path):
    """The channel as a user would have it: without a mesh, and knowing nothing of drlcouple."""
    case = FoamCase(CHANNEL, tmp_path / "my case", foam_env)
    for name in ("controlDict", "coupling", "functions"):
        (case.folder / "system" / name).unlink()
    case.add("system/controlDict", f"{TIMES} endTime 0.04; deltaT 0.01; {WRITING}")
    velocity, walls = case.folder / "0/U", '"(floor|ceil.*)" { type noSlip; }\n'
    velocity.write_text(re.sub(r"(?s)floor .*(?=#includeEtc)", walls, velocity.read_text()))
    return case


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def check(folder, **keys):
    keys = {"task.episode_steps": 3} | {key.replace("__", "."): keys[key] for key in keys}
    return check_case(load_case(folder, keys, learning=False))


def written(folder, name):
    return " ".join((folder / "coupling" / name).read_text().split())


def test_a_tutorial_goes_from_init_through_check_to_training(tmp_path):
    assert "/offsetCylinder" in cli("init", "--tutorial", "ofsetCylinder", cwd=tmp_path).stderr
    assert cli("init", "--tutorial", "offsetCylinder", cwd=tmp_path).returncode == 0
    folder = tmp_path / "offsetCylinder"
    assert "patches (cylinder); dragDir (1 0 0); liftDir (0 1 0);" in written(
        folder, "system/controlDict"
    )
    assert '"/boundaryField/cylinder"' in written(folder, "0/U")

    short = ["case.toml", "--set", "task.episode_steps=3"]
    checked = cli("check", *short, cwd=folder)
    assert checked.returncode == 0 and checked.stdout.endswith("Found no fault.\n")
    assert cli("train", *short, "--steps", "6", "--solvers", "1", cwd=folder).returncode == 0
    assert len(list(folder.glob("runs/*/best.safetensors"))) == 1


def test_an_allrun_macros_and_patterns_are_understood_and_no_file_changes(plain):
    folder = plain.folder
    (folder / "0").rename(folder / "0.orig")
    (folder / "system/times").write_text("step 0.005;")
    plain.add("system/controlDict", '#include "times"\ndeltaT $step; adjustTimeStep yes; maxCo 1;')
    plain.add(
        "system/controlDict",
        """libs (fvOptions);
        functions { mean {
            type fieldAverage; libs (fieldFunctionObjects);
            fields (U { mean on; prime2Mean off; base time; });
        } }""",
    )
    (folder / "log.blockMesh").write_text("left by an earlier run")
    (folder / "Allrun").write_bytes(
        b"#!/bin/sh\r\n. ${WM_PROJECT_DIR:?}/bin/tools/RunFunctions\r\nrestore0Dir\r\n"
        b"runApplication \\\r\n  blockMesh\r\nrunApplication decomposePar\r\n"
        b"runParallel $(getApplication)\r\nrunApplication reconstructPar\r\n"
    )
    before = contents(folder)

    said = init_case(folder, patch="ceiling")
    assert "72 cells in 2-D" in said and "one every 0.01 s" in said
    assert "--patch inlet --field U" in said
    assert "libs (fvOptions drlcoupleFoam);" in written(folder, "system/controlDict")
    assert "gain (1 0 0);" in written(folder, "0/U")
    assert check(folder).findings == []  # so the average, which would force restarts, is off

    assert before.items() <= contents(folder).items()
    added = {file.relative_to(folder).parts[0] for file in contents(folder).keys() - before.keys()}
    assert added == {"case.toml", "task.py", "coupling"}
    with pytest.raises(Error, match=r"already has case\.toml, task\.py, coupling"):
        init_case(folder)


@pytest.mark.parametrize("storage", ["writeFormat binary;", "writeCompression on;"])
def test_episodes_start_from_the_latest_result_and_keep_a_profile(plain, storage, tmp_path):
    profile = [0.2, 0.6, 1.0, 1.0, 0.6, 0.2]
    values = " ".join(f"({speed} 0 0)" for speed in profile)
    plain.set_patch("U", "inlet", f"type fixedValue; value nonuniform List<vector> 6({values});")
    plain.add("system/controlDict", storage)
    plain.run("blockMesh"), plain.run("pimpleFoam")

    assert "Episodes start at time 0.04" in init_case(plain.folder)
    with (plain.folder / "coupling/system/controlDict").open("a") as file:
        file.write(
            "functions { coupling { signals { in { type patch; patch inlet; field U; } } } }"
        )
    parallel = {"solver__ranks": 2, "solver__command": "pimpleFoam -parallel"}
    result = check(plain.folder, **parallel if "binary" in storage else {})

    assert result.findings == []
    # The profile under the neutral control, and a tenth of its mean on top at the upper bound
    assert re.search(r"\nin +\(6, 3\) +0 to 1 +0 to 1\.06\n", result.text)


def test_a_spin_up_is_not_repeated_when_the_coupling_changes(plain, tmp_path):
    (plain.folder / "Allmesh").write_text(f'#!/bin/sh\necho >> "{tmp_path}/meshed"\nblockMesh\n')
    assert "Episodes start at time 0.04 or at one of 7 later" in init_case(
        plain.folder, spin_up=True
    )
    entries = plain.folder / "coupling/system/controlDict"
    entries.write_text(entries.read_text().replace("max 0.1;", "max 0.25; "))

    template = prepare(load_case(plain.folder, learning=False), 1, tmp_path).template
    assert "max 0.25" in written(template, "system/controlDict")
    assert "coupling/0/U" in (template / "0.04/U").read_text()
    assert (tmp_path / "meshed").read_text() == "\n"


def test_check_names_a_gain_of_zero_and_says_why_the_solver_restarts(plain):
    init_case(plain.folder)
    condition, entries = (plain.folder / "coupling" / n for n in ("0/U", "system/controlDict"))
    condition.write_text(re.sub(r"gain +\(.*\)", "gain (0 0 0)", condition.read_text()))
    entries.write_text(entries.read_text() + "functions { coupling { reset restart; } }")
    result = check(plain.folder)
    shutil.rmtree(re.search(r"log is in (.*)", result.text)[1])

    assert [finding.what for finding in result.findings] == [
        "The control speed has no effect on any signal.",
        "Each episode needs a new process: the controlDict says 'reset restart'.",
    ]


def test_the_active_openfoam_is_used_and_heat_drives_a_buoyant_case(
    foam_env, monkeypatch, tmp_path
):
    monkeypatch.setattr(
        "drlcouple.launch.build.build", lambda name, env: {}
    )  # it is in foam_env already
    for name, value in foam_env.items():
        monkeypatch.setenv(name, value)
    init_tutorial("BenardCells", folder := tmp_path / "cells")

    assert "offset 301;" in written(folder, "0/T")
    assert not load_case(folder, learning=False).solver.conda
    points = re.findall(
        r"\((\S+) (\S+) (\S+)\)\n", (folder / "coupling/system/controlDict").read_text()
    )
    assert np.ptp(np.array(points, float), axis=0)[0] > 7  # of a length of 9
    assert check(folder).findings == []


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("system/controlDict", "application simpleFoam;", "simpleFoam iterates to a steady state"),
        ("system/fvSchemes", "ddtSchemes { default steadyState; }", "ddtScheme steadyState"),
        ("system/controlDict", '#include "missing"', "OpenFOAM cannot read system/controlDict"),
        ("system/controlDict", "#remove application", "needs an entry 'application'"),
        ("system/blockMeshDict", "#remove blocks", "(?s)coupling/setup failed.*'blocks' not found"),
        ("system/snappyHexMeshDict", "", "has no mesh"),
        ("constant/regionProperties", "", "several regions"),
    ],
)
def test_what_cannot_work_is_refused_and_nothing_is_written(plain, file, text, words):
    plain.add(file, text)
    before = contents(plain.folder)
    with pytest.raises(Error, match=words):
        init_case(plain.folder)
    assert contents(plain.folder) == before


def test_a_patch_that_cannot_be_driven_is_refused_with_those_that_can(plain):
    with pytest.raises(Error, match=r"(?s)on the patch 'outlet'.*--patch inlet --field U"):
        init_case(plain.folder, patch="outlet")


def test_a_folder_that_is_no_case_is_refused_with_the_cases_in_it(plain, tmp_path):
    done = cli("init", cwd=tmp_path)
    assert done.returncode == 1
    assert "is no OpenFOAM case" in done.stderr and "These are: my case" in done.stderr


def test_a_mesh_that_is_made_in_parallel_inside_an_if_is_gathered(plain):
    (plain.folder / "Allrun").write_text(
        "#!/bin/sh\n. $WM_PROJECT_DIR/bin/tools/RunFunctions\nrunApplication blockMesh\n"
        "runApplication decomposePar\nrunParallel -np 2 renumberMesh -overwrite\n"
        "if true; then\n  runParallel pimpleFoam\nfi\nrm -r constant\n"
    )
    plain.add("system/decomposeParDict", "numberOfSubdomains 2;")
    assert layout.setup_script(plain.folder, "pimpleFoam", False).endswith(
        "exit 0\nfi\nrm -r constant\n"
    )
    assert "72 cells" in init_case(plain.folder)
    assert check(plain.folder).findings == []


def test_seeds_that_were_prepared_apart_are_one_experiment_and_leave_no_mesh(plain, tmp_path):
    init_case(plain.folder)
    keys = {"solver.ranks": 2, "solver.count": 1, "solver.command": "pimpleFoam -parallel"}
    keys |= {"task.episode_steps": 2, "agent.steps": 2, "agent.validate_every": 0}
    runs = []
    for seed in range(2):
        shutil.rmtree(prepare(load_case(plain.folder, keys), 1, tmp_path).template)
        runs.append(drlcouple.train(plain.folder, tmp_path / f"s{seed}", seed=seed, overrides=keys))
    assert len({(run / "template/log.decomposePar").read_text() for run in runs}) == 2
    assert "of 2 runs" in drlcouple.report(*runs).read_text()
    assert not list(runs[0].glob("solvers/**/polyMesh"))


def test_a_dangling_link_that_is_left_out_is_named(tmp_path, caplog):
    (tmp_path / "system").mkdir()
    (tmp_path / "geometry").symlink_to("../gone")
    assert layout.parts(tmp_path) == [tmp_path / "system"]
    assert "geometry, a link to ../gone" in caplog.text


def test_a_tutorial_depends_on_few_files_of_the_installation(foam_env, tmp_path):
    init_tutorial("offsetCylinder", folder := tmp_path / "case")
    job = Job([], [folder / "coupling/setup", *layout.parts(folder)], foam_env)
    assert len(_Search(job).files) < 150
