"""The two examples, prepared and launched as for a user."""

import re
import shutil

import numpy as np
import pytest
from foam_case import FoamCase
from solver_run import Episode, play, steps

import drlcouple
from drlcouple.case.reading import load_case
from drlcouple.launch.preparation import prepare
from gallery import EXAMPLES, modules, verdict


@pytest.fixture
def example(foam_env, tmp_path):
    def prepared(name):
        recipe = prepare(load_case(EXAMPLES / name), 1, tmp_path)
        return FoamCase(recipe.template, tmp_path / "flow", recipe.env)

    return prepared


def test_the_probes_are_those_of_the_built_in_flow():
    text = (EXAMPLES / "cylinder-openfoam/flow/system/probePoints").read_text()
    points = np.array(re.findall(r"\((\S+) (\S+) 0\.005\)", text), float)
    expected = modules("cylinder", "geometry").geometry.probes()
    np.testing.assert_allclose(points, expected, atol=1e-8)


def test_the_cylinder_sheds_and_its_jets_carry_the_flow_rate(example):
    case = example("cylinder-openfoam")
    case.couple("""coupling { signals {
        flux { type patch; patch cylinder; field phi; }
        faces { type patch; patch cylinder; field C; }
    } }""")
    played = play(case, [Episode(steps("jet", *[0.0] * 27)), Episode(steps("jet", 0.01), seed=1)])
    free, blown = played.signals

    assert played.processes == 1
    assert free["p"].shape == (28, 151)
    assert free["drag"][1:].mean() == pytest.approx(3.205, rel=0.02)
    assert free["lift"].max() == pytest.approx(1.0, rel=0.12)
    top, flux = blown["faces"][0, :, 1] > 0.2, blown["flux"][-1]
    depth = 0.01
    np.testing.assert_allclose([-flux[top].sum() / depth, flux[~top].sum() / depth], 0.01)


def test_the_rotating_cylinder_feels_the_magnus_force(example):
    episodes = [Episode(steps("omega", *[omega] * 27)) for omega in (10.0, -10.0)]
    anticlockwise, clockwise = play(example("rotating-cylinder-openfoam"), episodes).signals
    assert clockwise["p"].shape == (28, 12)
    assert anticlockwise["lift"].mean() < -0.2 < 0.2 < clockwise["lift"].mean()


def test_a_run_trains_and_is_judged(foam_env, tmp_path):
    folder = shutil.copytree(EXAMPLES / "rotating-cylinder-openfoam", tmp_path / "example")
    case, run = folder / "case.toml", tmp_path / "run"
    case.write_text(re.sub(r"episode_steps = \d+", "episode_steps = 3", case.read_text()))

    drlcouple.train(case, run, steps=6, solvers=1)

    assert re.search(r"mean Cd 3\.\d+ without control", verdict(folder, run, case))
    assert (run / "wake.png").stat().st_size > 10_000
