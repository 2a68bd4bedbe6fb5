"""What is wrong with a case is named before preCICE is started."""

import re

import numpy as np
import pytest
from configurations import chain, pair

from drlcouple.case.reading import build_case
from drlcouple.errors import Error
from drlcouple.launch.preparation import check_paths
from drlcouple_precice.configuration import Configuration
from drlcouple_precice.meshes import Mesh
from drlcouple_precice.translation import Translation

TABLE = {
    "partners": {"A": {"command": "a"}, "B": {"command": "b"}},
    "meshes": {"Own-Mesh": [[0, 0], [2, 0]]},
    "signals": {"z": {"data": "Z"}},
    "controls": {"u": {"data": "U", "low": -1, "high": 1}},
}


def set_up(folder, changes, xml=None, **task):
    (folder / "precice-config.xml").write_text(xml or chain(implicit=False))
    overrides = {
        f"solver.{k}" if k in ("dir", "ranks") else f"solver.precice.{k}": changes[k]
        for k in changes
    }
    case = build_case({"solver": {"dir": ".", "precice": TABLE}, "task": task}, folder, overrides)
    check_paths(case)
    config = Configuration(folder, case.solver.precice)
    translation = Translation(case.solver.precice, config, folder, case.task.neutral)
    translation.setup()
    return config, translation


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"intervall": 1}, "did you mean solver.precice.interval"),
        ({"controls.u.profil": "x"}, "did you mean solver.precice.controls.u.profile"),
        ({"controls.v.data": "U"}, "controls.v: .*missing required field `low`"),
        ({"signals.z.reduce": "median"}, "signals.z.reduce = 'median'"),
        ({"dir": ""}, "needs solver.dir"),
        ({"ranks": 2}, "partners.NAME.ranks"),
        ({"partners.A.dir": "../a"}, "inside solver.dir"),
        ({"partners.A.dir": "fluid"}, "partners.A.dir: .*fluid does not exist"),
        ({"partners.B.command": "b > log"}, "partners.B.command runs without a shell"),
        ({"partners.Contrl.command": "c"}, "did you mean Control"),
        ({"partners.Control.command": "c"}, "every participant .* but the controller"),
        ({"config": "other.xml"}, "no other.xml inside solver.dir"),
        ({"network": "ib0"}, "no key.* set solver.precice.isolate = false"),
        ({"interval": 0.25}, "whole number of time windows of 0.1"),
        ({"signals.z.data": "U"}, "signals.z.data: the controller cannot read 'U'"),
        ({"signals.z.mesh": "OwnMesh"}, "did you mean Own-Mesh"),
        ({"signals.z.where": "x > 5"}, "where holds at no vertex"),
        ({"meshes.A-Mesh": [[0, 0]]}, "does not provide this mesh"),
        ({"meshes.Own-Mesh": [[0, 0, 0]]}, "points of 2 finite coordinates"),
        ({"meshes.Own-Mesh": "absent.csv"}, "not a list of points"),
        ({"controls.u.profile": "cos(z)"}, "profile = 'cos.z.': NameError"),
        ({"controls.u.profile": "(x, y, x)"}, "must give one number"),
        ({"controls.u.profile": "x * inf"}, "not finite"),
        ({"controls.u.high": [1, 2]}, "bad low or high"),
        ({"controls.u.profile": ["x"], "controls.u.per_vertex": True}, "not a list"),
    ],
)
def test_mistake_in_the_case_is_named(tmp_path, changes, message):
    with pytest.raises(Error, match=message), np.errstate(invalid="ignore"):
        set_up(tmp_path, changes)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</precice-configuration>", "", "not well-formed"),
        ("<profiling", "<solver-interface /><profiling", "written for preCICE 2"),
        ('value="0.1"', 'method="first-participant"', "fixed <time-window-size"),
        ('name="Z" mesh="Own-Mesh"', 'name="Z" mesh="B-Mesh"', 'api-access="true"'),
        (
            '<read-data name="Z"',
            '<write-data name="V" mesh="Own-Mesh" /><read-data name="Z"',
            "writes V",
        ),
    ],
)
def test_mistake_in_the_configuration_is_named(tmp_path, old, new, message):
    with pytest.raises(Error, match=message):
        set_up(tmp_path, {}, chain(implicit=False).replace(old, new))


def test_points_and_profiles_come_from_files(tmp_path):
    (tmp_path / "points.csv").write_text("# x, y\n3, 0\n1, 0\n")
    (tmp_path / "shape.py").write_text("def ramp(points):\n    return 2 * points[:, 0]\n")
    changes = {"meshes.Own-Mesh": "points.csv", "controls.u.profile": "shape.py:ramp"}
    _, translation = set_up(tmp_path, changes)
    translation.begin({})
    assert translation.ramp({"u": np.array(0.5)})["to/0"].tolist() == [3, 1]


@pytest.mark.parametrize(
    ("low", "neutral", "start"), [(-1, {}, 0), (0.5, {}, 0.75), (-1, {"u": 0.25}, 0.25)]
)
def test_first_ramp_starts_from_the_neutral_control(tmp_path, low, neutral, start):
    _, translation = set_up(tmp_path, {"controls.u.low": low}, neutral=neutral)
    assert translation.setup()["from/0"].tolist() == [start, start]
    translation.begin({})
    assert translation.ramp({"u": np.array(1.0)})["from/0"].tolist() == [start, start]


@pytest.mark.parametrize(
    ("limit", "time"), [('max-time value="5"', 4.8), ('max-time-windows value="7"', 0.5)]
)
def test_partners_may_finish_a_window_each_ahead_of_the_end(tmp_path, limit, time):
    config, _ = set_up(tmp_path, {}, chain(implicit=False).replace('max-time value="1000"', limit))
    assert config.closing_time == pytest.approx(time)


@pytest.mark.parametrize("network", ["", "ib0"])
def test_connections_are_on_loopback_unless_the_case_names_a_network(tmp_path, network):
    xml = chain(implicit=False).replace("<m2n:sockets", '<m2n:sockets network="eth0" port="5000"')
    config, _ = set_up(tmp_path, {"network": network, "isolate": not network}, xml)
    config.write(tmp_path, tmp_path / "own")
    text = (tmp_path / "precice-config.xml").read_text()
    assert "port=" not in text and "eth0" not in text
    assert text.count("network=") == text.count('network="ib0"') == 3 * bool(network)
    assert text.count(f'exchange-directory="{tmp_path / "own"}"') == 3


def direct(folder, xml, signal=(), control=(), neutral=()):
    """For a controller that accesses the mesh of its one partner."""
    (folder / "precice-config.xml").write_text(xml)
    table = {
        "partners": {"A": {"command": "a"}},
        "signals": {"y": {"data": "Y", **dict(signal)}},
        "controls": {"u": {"data": "U", "low": -1, "high": 1, **dict(control)}},
    }
    settings = build_case({"solver": {"dir": ".", "precice": table}}, folder).solver.precice
    return Translation(settings, Configuration(folder, settings), folder, dict(neutral))


def test_nobody_guesses_whether_shared_vertices_are_summed(tmp_path):
    state = {"vertices/A-Mesh": np.array([[0.0, 0], [1, 0], [1, 0]]), "last/0": np.arange(3.0)}
    summed = {"conservative": True}
    with pytest.raises(Error, match=r"signals\.y needs `conservative`"):
        direct(tmp_path, pair(), control=summed).begin(state)
    with pytest.raises(Error, match=r"controls\.u needs `conservative`"):
        direct(tmp_path, pair(), signal=summed).begin(state)
    translation = direct(tmp_path, pair(), summed, {"where": "x < 0.5"})
    translation.begin(state)
    assert translation.signals(state)["y"].tolist() == [0, 3]


@pytest.mark.parametrize("keys", [{"control": {"offset": "300"}}, {"neutral": {"u": 0.5}}])
def test_first_window_never_runs_with_zero_in_place_of_the_neutral_control(tmp_path, keys):
    state = {"vertices/A-Mesh": np.eye(2)}
    for late in (pair("parallel-explicit"), pair(order=("A", "Control"))):
        direct(tmp_path, late).begin(state)
        with pytest.raises(Error, match="first window would run with U = 0"):
            direct(tmp_path, late, **keys).begin(state)
    for prompt in (pair(), pair("parallel-implicit")):
        direct(tmp_path, prompt, **keys).begin(state)


def test_controllers_exchanges_get_initial_data_unless_the_file_says_otherwise(tmp_path):
    def written(xml):
        set_up(tmp_path, {}, xml)[0].write(tmp_path, tmp_path / "own")
        text = (tmp_path / "precice-config.xml").read_text()
        return re.findall(r'data="(.)"[^>]*initialize="(\w+)"', text)

    xml = chain(implicit=False)
    assert written(xml.replace('initialize="1"', "")) == [("U", "true"), ("Z", "true")]
    assert written(xml.replace('initialize="1"', 'initialize="0"')) == [(x, "0") for x in "UYZ"]


def test_shared_vertex_keeps_the_total_of_conservative_data():
    mesh = Mesh.sorted(np.array([[1.0, 0], [0, 0], [1, 1e-14]]))
    values = np.array([[1.0, 2], [5, 6], [3, 4]])
    assert mesh.gather(values, conservative=True).tolist() == [[5, 6], [4, 6]]
    assert mesh.gather(values, conservative=False).tolist() == [[5, 6], [2, 3]]
    assert mesh.scatter(np.array([1.0, 8]), conservative=True).tolist() == [4, 1, 4]
