"""The control cylinder on its real solver. Its modules run in processes of their own."""

import json
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import drlcouple
from gallery import EXAMPLES, verdict
from running import cli, rows

EXAMPLE = EXAMPLES / "control-cylinder"


@pytest.fixture
def solves(tmp_path):
    """Variables that give the solver an empty cache."""
    return {"DRLCOUPLE_CACHE": str(tmp_path / "cache")}


@pytest.fixture
def fenics(fenics_env, solves):
    """A function that runs a script in the solver's environment, and returns its `answer`."""
    env = fenics_env | solves | {"OMP_NUM_THREADS": "1"}

    def run(script, folder=EXAMPLE):
        script = f"import json, numpy as np\n{textwrap.dedent(script)}\nprint(json.dumps(answer))"
        command = ["python", "-B", "-c", script]
        return json.loads(subprocess.check_output(command, cwd=folder, env=env))

    return run


def solved(solves):
    return len(list(Path(solves["DRLCOUPLE_CACHE"]).glob("control-cylinder/*.done")))


def test_every_control_gives_a_clear_position_and_a_sound_mesh(fenics):
    answer = fenics("""
        from geometry import LATTICE, grid, place, upper
        from meshing import from_square, triangulate

        lattice = grid(LATTICE)
        wanted = [*np.random.default_rng(0).uniform(-3, 3, (5000, 2)), (0, 0), (0.5, -0.5)]
        errors, shapes, unused = [], [], 0
        for position in lattice:
            points, cells = triangulate(position, 1)
            edges = np.diff(points[cells[:, [0, 1, 2, 0]]] @ [1, 1j])
            areas = np.abs((edges[:, 0].conj() * edges[:, 1]).imag) / 2
            errors.append(areas.sum() - (250 - 1 - np.pi / 100))
            shapes.append((areas / np.abs(edges).max(axis=1) ** 2).min())
            unused += len(points) - len(np.unique(cells))
        answer = {
            "strays": len({upper(place(point)) for point in wanted} - set(lattice)),
            "gap": from_square(np.array(lattice)).min() - 0.1,
            "area": np.abs(errors).max(),
            "shape": min(shapes),
            "unused": unused,
            "placed": [place(p) for p in [(-0.3, 0.1), (0.1, -0.3), (1.06, 9), (-1, -0.01)]],
        }
    """)
    assert answer["placed"] == [[-0.625, 0.125], [0.125, -0.625], [1, 2.5], [-1, 0]]
    assert answer["strays"] == answer["unused"] == 0
    assert answer["gap"] > 0.02 and answer["area"] < 1e-9 and answer["shape"] > 0.04


def test_the_square_sheds_as_published(fenics):
    """Sohankar, Norberg and Davidson (1998), at 5% blockage: Cd 1.46 to 1.48, St 0.146."""
    drag, strouhal = fenics("""
        import geometry
        geometry.INLET, geometry.SIDE = -10.5, 10.0
        from flow import Flow

        answer = Flow(100, None).solve()[:2]
    """)
    assert drag == pytest.approx(1.478, rel=0.015)
    assert strouhal == pytest.approx(0.146, rel=0.02)


@pytest.mark.parametrize(("reynolds", "x", "noise"), [(10, -0.875, 2e-4), (100, -2, 1e-3)])
def test_remeshing_disturbs_the_drag_far_less_than_the_cylinder_lowers_it(
    fenics, reynolds, x, noise
):
    """Each shift gives other triangles. What a parabola through the drags leaves is noise."""
    reduction, scatter = fenics(f"""
        from solves import solve

        shifts = np.linspace(-0.06, 0.06, 5 if {reynolds} == 100 else 9)
        drags = [solve({reynolds}, ({x} + shift, 0.0)).drag for shift in shifts]
        left = drags - np.polyval(np.polyfit(shifts, drags, 2), shifts)
        answer = solve({reynolds}, None).drag - np.mean(drags), np.abs(left).max()
    """)
    assert scatter < noise < reduction / 100


def test_solves_are_kept_mirrored_and_made_anew_when_they_might_differ(fenics, solves, tmp_path):
    script = """
        from solves import solve

        above, below = (solve(40, (-1.0, y)) for y in (0.5, -0.5))
        answer = above.drag
        assert above.velocity.shape == (80, 50, 2) and below.drag == above.drag
        assert (below.velocity == above.velocity[:, ::-1] * (1, -1)).all()
        assert not above.velocity[16, 29].any() and below.velocity[16, 29, 0] > 0.3  # at (-1, 0.5)
    """
    first = fenics(script)
    assert solved(solves) == 2  # with the square alone

    for done in Path(solves["DRLCOUPLE_CACHE"]).glob("*/*.done"):  # as a kill would leave them
        done.unlink()
        (done.with_suffix("") / "solve.npz").write_bytes(b"PK")
    assert fenics(script) == first

    copy = shutil.copytree(EXAMPLE, tmp_path / "my case")
    (copy / "geometry.py").write_text((copy / "geometry.py").read_text() + "RADIUS = 0.09\n")
    assert fenics(script.replace("assert not", "#"), copy) != first


def test_a_design_run_lowers_the_drag_and_the_judge_confirms_it(fenics, tmp_path):
    keys = {"task.params.reynolds": 40}
    run = drlcouple.train(
        EXAMPLE / "case.toml", tmp_path / "run", steps=30, solvers=1, overrides=keys
    )
    found = drlcouple.best_design(run)
    assert found["value"] > 0.005
    said = verdict(EXAMPLE, run, "--grid", "2.5")
    assert "Cd = 2.0297" in said
    finer = float(said.partition("and by ")[2].split()[0])
    assert finer == pytest.approx(found["value"], abs=5e-4)
    assert (run / "map.png").stat().st_size > 10_000


def test_the_study_counts_the_solves_that_small_moves_make(fenics, solves, tmp_path):
    keys = {"solver.env": solves, "agent.validate_episodes": 1, "agent.rollout_steps": 17}
    run = drlcouple.train(
        EXAMPLE / "moves.toml", tmp_path / "run", steps=17, solvers=1, overrides=keys
    )
    assert {row["steps"] for row in rows(run)} == {"17"}
    script = "import study, sys; print(study.outcome(study.Path(sys.argv[1]), 1, True).solves)"
    counted = subprocess.check_output([sys.executable, "-B", "-c", script, run], cwd=EXAMPLE)
    assert int(counted) == solved(solves) > 5


@pytest.mark.parametrize(
    ("setting", "message"),
    [("reynolds=-5", "reynolds must be above 0"), ("re=40", "needs just the key reynolds")],
)
def test_a_bad_parameter_is_named(fenics, setting, message):
    done = cli("check", EXAMPLE / "case.toml", "--set", f"task.params.{setting}")
    assert done.returncode == 1 and message in done.stdout + done.stderr
