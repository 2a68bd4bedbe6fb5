"""The FLEXI adapter. Most of this needs a real FLEXI, which $FLEXI_DIR names."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

from drlcouple import Error
from drlcouple.case.reading import load_case
from drlcouple.launch.build import build
from drlcouple.launch.preparation import prepare
from gallery import EXAMPLES, modules, verdict
from needs import require
from running import cli, rows, served_by
from scripted import ScriptedServer

EXAMPLE = EXAMPLES / "hit-flexi"
hit = modules(EXAMPLE.name)
STATES = ["--train", "state-3.h5", "state-4.h5", "--test", "state-8.h5"]
CS = np.random.default_rng(0).uniform(0.05, 0.25, (2, 64))
FEATURES = {
    "FLEXI_EQNSYSNAME": "navierstokes",
    "FLEXI_TESTCASE": "hit",
    "FLEXI_EDDYVISCOSITY": "ON",
    "FLEXI_SPLIT_DG": "ON",
    "FLEXI_NODETYPE": "GAUSS-LOBATTO",
}


@pytest.fixture(scope="module")
def configured():
    """FLEXI's own settings. No package holds FLEXI, so even CI goes without."""
    if not os.environ.get("FLEXI_DIR"):
        pytest.skip("needs a FLEXI, named by FLEXI_DIR")
    cache = Path(os.environ["FLEXI_DIR"], "CMakeCache.txt").read_text()
    return dict(re.findall(r"(?m)^(\w+):\w+=(.*)$", cache))


@pytest.fixture
def parallel(configured):
    if configured["LIBS_USE_MPI"] != "ON":
        pytest.skip("needs a FLEXI with MPI")


@pytest.fixture
def any_degree(configured):
    if configured["FLEXI_POLYNOMIAL_DEGREE"] != "N":
        pytest.skip("needs a FLEXI of variable degree")


@pytest.fixture(scope="module")
def recipe(configured, tmp_path_factory):
    return prepare(load_case(EXAMPLE), 1, tmp_path_factory.mktemp("logs"))


class Flexi:
    """A copy of the example's prepared folder, and the two programs that run in it."""

    def __init__(self, recipe, folder):
        self.env = {key: value for key, value in recipe.env.items() if key != "DRLCOUPLE_RANKS"}
        self.folder = shutil.copytree(recipe.template, folder)

    def parameters(self, **changes):
        (self.folder / "changed.ini").write_text(hit.prepare.parameters(5, **changes))
        return "changed.ini"

    def state(self, name):
        return hit.prepare.read_state(self.folder / name)

    def stock(self, state, steps, cs):
        """The name of the state file that stock flexi has written after these intervals."""
        end = sum([0.1] * steps)
        file = self.parameters(ProjectName="stock", CS=cs, TEnd=end, WriteStateFiles="T")
        command = [Path(self.env["FLEXI_DIR"], "bin/flexi"), file, state]
        subprocess.run(command, cwd=self.folder, env=self.env, check=True)
        return f"stock_State_{end:017.9f}.h5"

    @contextlib.contextmanager
    def running(self, *arguments, ranks=1, status=0):
        launch = ["mpiexec", "-n", str(ranks)] if ranks > 1 else []
        command = [*launch, "drlcouple-flexi", *(arguments or ["parameter.ini", *STATES])]
        with ScriptedServer() as self.server:
            env = served_by(self.server.file, self.env)
            self.process = subprocess.Popen(command, cwd=self.folder, env=env)
            try:
                yield self.server.receive().header
                if not status:
                    self.server.send("stop")
                assert self.process.wait(120) == status
            finally:
                self.process.terminate()
                self.process.wait()

    def play(self, controls=(), **episode):
        """The signals at the start and after each control."""
        self.server.reset(**episode)
        messages = [self.server.receive()]
        for cs in controls:
            self.server.send("act", {"cs": np.full(64, cs, np.float64)})
            messages.append(self.server.receive())
        self.end = messages[-1].header.get("end")
        return [message.arrays for message in messages]

    def solution(self, controls=(), **episode):
        return self.play(controls, **episode)[-1]["solution"]


@pytest.fixture
def flexi(recipe, tmp_path):
    return Flexi(recipe, tmp_path / "flow")


@pytest.mark.parametrize("cs", [0.0, 0.17])
def test_a_constant_cs_reproduces_stock_flexi_exactly(flexi, cs):
    expected = flexi.state(flexi.stock("state-3.h5", 3, cs))
    with flexi.running() as hello:
        signals = flexi.play([cs] * 3)
    assert hello["interval"] == 0.1
    assert [(c["name"], c["shape"], c["high"]) for c in hello["controls"]] == [("cs", [64], [0.5])]
    assert (hello["controls"][0]["neutral"], hello["params"]) == ([0.17], ["perturbation"])
    assert [s["time"] for s in signals] == pytest.approx([0, 0.1, 0.2, 0.3])
    assert np.array_equal(signals[-1]["solution"], expected)


def test_a_state_keeps_the_history_of_its_forcing(flexi):
    (flexi.folder / flexi.stock("state-3.h5", 1, 0.1)).rename(flexi.folder / "forced.h5")
    expected = flexi.state(flexi.stock("forced.h5", 1, 0.1))
    with flexi.running("parameter.ini", "--train", "state-4.h5", "forced.h5", *STATES[-2:]):
        flexi.play([0.2], seed=0)
        assert np.array_equal(flexi.solution([0.1], seed=1), expected)


def test_a_reset_replays_bit_for_bit_even_after_a_blow_up(flexi):
    with flexi.running():
        first = flexi.solution(CS)
        flexi.play([0.3], seed=1)
        assert np.array_equal(flexi.solution(CS), first)
        assert flexi.end is None
        flexi.play([0.0], perturbation=1000.0)
        assert flexi.end == "diverged"
        assert np.array_equal(flexi.solution(CS), first)


def test_seeds_choose_states_and_only_tests_see_the_test_state(flexi):
    states = {n: flexi.state(f"state-{n}.h5") for n in (3, 4, 5, 8)}

    def chosen(purpose):
        starts = [flexi.solution(seed=seed, purpose=purpose) for seed in range(4)]
        return [n for start in starts for n in states if np.array_equal(states[n], start)]

    with flexi.running():
        assert chosen("train") == chosen("validate") == [3, 4, 3, 4]
        assert chosen("test") == [8] * 4
    with flexi.running("parameter.ini", *STATES[:3], "state-5.h5"):
        assert (chosen("train"), chosen("test")) == ([3, 4, 3, 4], [5] * 4)
    with flexi.running("parameter.ini", *STATES[:2], "--validate", "state-5.h5", status=1):
        assert chosen("validate") == [5] * 4
        flexi.server.reset(purpose="test")
        assert "give --test" in flexi.server.receive().header["error"]


def test_a_perturbation_is_noise_of_the_given_size_at_the_same_pressure(flexi):
    with flexi.running():
        plain = flexi.solution()
        same_state = 0, 2
        shaken = np.array([flexi.solution(seed=seed, perturbation=1e-3) for seed in same_state])
    noise = (shaken[..., 1:4] / plain[..., 1:4] - 1).reshape(2, -1) / 1e-3
    assert np.abs(noise).max() < 1 + 1e-9
    assert noise.std(1) == pytest.approx(3**-0.5, rel=0.02)
    assert np.corrcoef([*noise, np.roll(noise[0], 1)]) == pytest.approx(np.eye(3), abs=0.03)
    internal = [u[..., 4] - np.square(u[..., 1:4]).sum(-1) / 2 / u[..., 0] for u in (plain, shaken)]
    assert np.abs(internal[1] - internal[0]).max() < 1e-10


def test_two_ranks_agree_with_one_and_sleep_while_they_wait(flexi, parallel):
    with flexi.running():
        one = flexi.play(CS, perturbation=1e-3)
    with flexi.running(ranks=2):
        two = flexi.play(CS, perturbation=1e-3)
        family = psutil.Process(flexi.process.pid).children(recursive=True)
        before = sum(sum(member.cpu_times()[:2]) for member in family)
        time.sleep(2)
        assert sum(sum(member.cpu_times()[:2]) for member in family) - before < 0.3
        assert np.array_equal(flexi.solution(CS, perturbation=1e-3), two[-1]["solution"])
    assert np.array_equal(one[0]["solution"], two[0]["solution"])
    assert np.array_equal(one[0]["position"], two[0]["position"])
    assert np.abs(one[-1]["solution"] - two[-1]["solution"]).max() < 1e-9


def test_all_ranks_end_when_the_server_refuses(flexi, parallel):
    with flexi.running(ranks=2, status=1):
        flexi.play()
        flexi.server.send("error", message="refused")


def test_the_credit_ranks_what_each_elements_cs_does(flexi):
    task, elements, spectrum = hit.task, hit.elements, hit.spectrum
    with flexi.running("parameter.ini", *STATES, "--signal", "target=target.txt"):
        start, plain = flexi.play([0.1])
        others = [flexi.solution([0.1 + 0.02 * (np.arange(64) == e)]) for e in range(0, 64, 4)]
    place = elements.places(start["position"])

    def modes(solution):
        return spectrum.transform(elements.to_grid(task.velocity_of(solution), place))

    # The part of the reward that the model acts on most: the energy at k = 5 … 9.
    slope = np.isin(np.arange(spectrum.SHELL.max() + 1), range(5, 10)).astype(float)
    before = spectrum.spectrum(modes(plain["solution"]))
    found = [slope @ (spectrum.spectrum(modes(other)) - before) for other in others]
    velocity = task.velocity_of(plain["solution"])
    rates = task.sensitivity(velocity, start["position"], modes(plain["solution"]), slope)
    predicted = rates[::4] * (0.12**2 - 0.1**2)
    # The estimate leaves out transport and the elements' faces, and is this much too large here.
    assert np.corrcoef(found, predicted)[0, 1] == pytest.approx(0.89, abs=0.03)
    assert sum(predicted) / sum(found) == pytest.approx(3.22, rel=0.05)


def test_states_of_a_lower_degree_are_interpolated(flexi, any_degree):
    (flexi.folder / "finer.ini").write_text(hit.prepare.parameters(7))
    with flexi.running("finer.ini", *STATES):
        start = flexi.play()[0]
    elements = hit.elements
    place = elements.places(start["position"])
    grids = [elements.to_grid(u, place) for u in (start["solution"], flexi.state("state-3.h5"))]
    assert start["solution"].shape == (64, 8, 8, 8, 5)
    assert np.allclose(*grids, rtol=0, atol=1e-9)


def test_fields_are_written_as_a_state_file(flexi, tmp_path):
    with flexi.running():
        last = flexi.solution([0.1], output=str(tmp_path))
    with h5py.File(tmp_path / "flexi_State_0000000.100000000.h5") as file:
        assert np.array_equal(file["DG_Solution"], last)


def test_a_signals_file_may_come_from_a_spreadsheet(flexi):
    (flexi.folder / "saved.csv").write_bytes("\ufeff0.5\r\n\r\n\t-2e-1 \r\n3".encode())
    with flexi.running("parameter.ini", *STATES, "--signal", "target=saved.csv"):
        assert flexi.play()[0]["target"].tolist() == [0.5, -0.2, 3]


@pytest.mark.parametrize("line", ["1 0.25", "0,25", "1;0.25", "1/4"])
def test_a_signals_file_is_not_read_in_part(flexi, line):
    (flexi.folder / "table.csv").write_text(f"0.5\n{line}\n")
    with flexi.running("parameter.ini", *STATES, "--signal", "e=table.csv", status=1) as goodbye:
        assert "table.csv must hold one number on each line" in goodbye["error"]


@pytest.mark.parametrize(
    ("changes", "arguments", "complaint"),
    [
        ({}, [], "usage: "),
        ({}, ["--train", "absent.h5"], "there is no file absent.h5"),
        ({}, [*STATES, "./state-4.h5"], "./state-4.h5 is for --test"),
        ({}, ["--max-cs", *STATES], "--max-cs needs a value"),
        ({}, [*STATES, "--max-cs", "much"], "positive number"),
        ({}, [*STATES, "--tests", "state-8.h5"], "unknown option --tests"),
        ({}, [*STATES, "--signal", "target=parameter.ini"], "one number on each line"),
        ({}, ["--train", "small.h5"], "small.h5 has another number of elements"),
        ({"WriteStateFiles": "T"}, STATES, "set WriteStateFiles = F"),
        ({"eddyViscType": 0}, STATES, "set eddyViscType = 1"),
        ({"VanDriest": "T"}, STATES, "van Driest"),
    ],
)
def test_mistakes_reach_the_server(flexi, changes, arguments, complaint):
    hit.prepare.write_state(flexi.folder / "small.h5", flexi.state("state-3.h5")[:8])
    with flexi.running(flexi.parameters(**changes), *arguments, status=1) as goodbye:
        assert complaint in goodbye["error"]


def as_reference(flexi):
    """The example's own data, laid out like the published."""
    folder = flexi.folder / "reference data"
    (folder / "N5_4Elems").mkdir(parents=True)
    shutil.copy(flexi.folder / "mesh.h5", folder / "CUBE_004_mesh.h5")
    table = list(enumerate(np.loadtxt(flexi.folder / "target.txt")))
    np.savetxt(folder / "DNS_spectrum.csv", table, delimiter=",", header="k,E")
    for n in (3, 4, 5, 6, 8):
        shutil.copy(flexi.folder / f"state-{n}.h5", folder / f"N5_4Elems/a_State_{n:017.9f}.h5")
    return folder


@pytest.mark.parametrize("degree", [5, 7])
def test_the_example_trains_and_is_judged(flexi, degree, request, tmp_path):
    run, settings = tmp_path / "run", ["task.episode_steps=2"]
    if degree == 7:
        request.getfixturevalue("any_degree")
        settings += ["solver.env.HIT_DEGREE=7", "solver.env.HIT_PRESSURE=1"]
        settings += [f"solver.dir={as_reference(flexi)}"]
    settings += ["agent.rollout_steps=2", "agent.steps=4", "solver.count=1"]
    trained = cli("train", EXAMPLE, "--out", run, *(f"--set={line}" for line in settings))
    assert trained.returncode == 0, trained.stderr
    assert [row["end"] for row in rows(run)] == ["truncated"] * 2
    said = verdict(EXAMPLE, run)
    returns = [float(value) for value in re.findall(r"(?m)^\S.*? +(-?\d+\.\d\d)\b", said)]
    assert len(returns) >= 4 and all(-2 < value <= 2 for value in returns), said
    assert (run / "spectrum.png").stat().st_size > 10_000


def test_the_build_names_what_a_flexi_lacks(tmp_path, temporary):
    require(shutil.which("cmake"), "needs cmake")
    env = {key: value for key, value in os.environ.items() if key != "FLEXI_DIR"}

    def complaint(**more):
        with pytest.raises(Error) as caught:
            build("flexi", env | more, tmp_path / "prefix")
        return " ".join(str(caught.value).replace("|", "").split())

    assert "FLEXI_DIR is not set" in complaint()
    assert "there is no CMakeCache.txt" in complaint(FLEXI_DIR=str(tmp_path))
    for name in ("lib/libflexi.so", "include/mod_flexi.mod"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    settings = FEATURES | {"FLEXI_TESTCASE": "default", "FLEXI_SPLIT_DG": "OFF"}
    lines = [f"{name}:STRING={value}\n" for name, value in settings.items()]
    (tmp_path / "CMakeCache.txt").write_text("".join(lines))
    lacking = re.findall(r"(FLEXI_\w+=\S+) \(it has", complaint(FLEXI_DIR=str(tmp_path)))
    assert lacking == ["FLEXI_TESTCASE=hit", "FLEXI_SPLIT_DG=ON"]
