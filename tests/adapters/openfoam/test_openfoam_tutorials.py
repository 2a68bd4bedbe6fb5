"""OpenFOAM's own tutorials, taken from the installation and coupled by dictionary edits alone."""

from pathlib import Path

import pytest
from foam_case import FoamCase
from solver_run import play_twice, steps


@pytest.fixture
def tutorial(foam_env, tmp_path):
    def copy(name, *preparation):
        source = Path(foam_env["WM_PROJECT_DIR"], "tutorials", name)
        case = FoamCase(source, tmp_path / "case", foam_env)
        if (case.folder / "0.orig").exists():
            (case.folder / "0.orig").rename(case.folder / "0")
        for command in ("blockMesh", *preparation):
            case.run(command)
        return case

    return copy


def couple(case, interval, field, point):
    case.add(
        "system/controlDict",
        f"""libs (drlcoupleFoam);
        functions {{ coupling {{
            type drlcouple;
            interval {interval};
            controls {{ u {{ min -1; max 1; }} }}
            signals {{ probe {{ type probes; field {field}; points ({point}); }} }}
        }} }}""",
    )


def drive(case, field, patch, gain, offset):
    value = f"uniformValue {{ type drlcouple; control u; gain {gain}; offset {offset}; }}"
    case.set_patch(field, patch, f"type uniformFixedValue; {value}")


CONTROLS = steps("u", 1.0, -0.5, 0.8)


def test_buoyant_hot_room_resets_from_memory(tutorial):
    case = tutorial("heatTransfer/buoyantPimpleFoam/hotRoom", "setFields")
    couple(case, 4, "T", "(5 0.3 5)")
    drive(case, "T", "floor", 20, 320)
    assert play_twice(case, CONTROLS, solver="buoyantPimpleFoam").processes == 1


def test_compressible_forward_step_resets_from_memory(tutorial):
    case = tutorial("compressible/rhoCentralFoam/forwardStep")
    couple(case, 0.002, "p", "(0.01 0.5 0)")
    drive(case, "U", "inlet", "(0.5 0 0)", "(3 0 0)")
    assert play_twice(case, CONTROLS, solver="rhoCentralFoam").processes == 1


def test_multiphase_dam_break_resets_from_memory(tutorial):
    case = tutorial("multiphase/interFoam/laminar/damBreak/damBreak", "setFields")
    couple(case, 0.005, "U", "(0.01 0.1 0.007)")
    drive(case, "U", "leftWall", "(0 1 0)", "(0 0 0)")
    assert play_twice(case, CONTROLS, solver="interFoam").processes == 1


def test_moving_cone_falls_back_to_restarts(tutorial):
    case = tutorial("incompressible/pimpleFoam/laminar/movingCone")
    couple(case, 1e-5, "p", "(-0.003 0.001 0)")
    drive(case, "pointMotionUx", "movingWall", 0.5, 1)
    played = play_twice(case, CONTROLS)
    assert played.processes == 3
    assert "the mesh region0 moves" in played.log


def test_particles_fall_back_to_restarts(tutorial):
    case = tutorial("lagrangian/reactingParcelFoam/parcelInBox")
    couple(case, 0.002, "T", "(0.01 0.01 0.01)")
    drive(case, "T", "walls", 20, 350)
    played = play_twice(case, CONTROLS, solver="reactingParcelFoam")
    assert played.processes == 3
    assert "holds particles" in played.log


def test_several_regions_reset_from_memory(tutorial):
    case = tutorial("heatTransfer/chtMultiRegionFoam/multiRegionHeater")
    (case.folder / "0").rename(case.folder / "0.orig")
    case.run("./Allrun.pre")
    couple(case, 0.01, "U", "(-0.095 0.02 0.01)")
    case.add(
        "system/controlDict", "functions { coupling { signals { probe { region topAir; } } } }"
    )
    drive(case, "topAir/U", "minX", "(0.05 0 0)", "(0.1 0 0)")
    assert play_twice(case, CONTROLS, solver="chtMultiRegionFoam").processes == 1
