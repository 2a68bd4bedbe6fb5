"""The bridge on real preCICE, against sums worked out here."""

import contextlib
import ipaddress
import os
import re
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from configurations import chain, pair

from drlcouple.case.reading import build_case, load_case
from drlcouple.errors import Error
from drlcouple.evaluation.evaluate import evaluate
from drlcouple.launch.conda import conda_tool
from drlcouple.launch.preparation import prepare
from drlcouple.system.processes import Child, end_children
from drlcouple.training.train import train
from drlcouple_precice.standby import Standby
from gallery import EXAMPLES
from needs import require
from running import rows, served_by, wait_until
from scripted import ScriptedServer

EXAMPLE = EXAMPLES / "heat-precice"
INTEGRATOR = ["python", str(Path(__file__).with_name("integrator.py"))]
X = np.array([0, 0, 1, 2])  # of the integrator's sorted vertices, which are at y = 0, 1, 0, 0
DT = 0.1
ESTABLISHED, LISTENING = "01", "0A"  # in /proc/net/tcp
U = {"data": "U", "low": -9, "high": 9}


def make_case(tmp_path, xml, partners=None, task=None, **table):
    require(conda_tool(), "needs micromamba, mamba or conda")
    folder = tmp_path / "a case & more"
    folder.mkdir(exist_ok=True)
    (folder / "precice-config.xml").write_text(xml)
    table = {
        "partners": partners or {"A": {"command": [*INTEGRATOR, "A", "U:Y"]}},
        "signals": {"y": {"data": "Y"}},
        "controls": {"u": U},
        "interval": 4 * DT,
        "ahead": 0,
    } | table
    solver = {"dir": ".", "conda": str(EXAMPLE / "environment.yml"), "count": 1, "precice": table}
    agent = {"steps": 30, "rollout_steps": 10, "batch_size": 10, "validate_every": 0}
    return build_case({"solver": solver, "task": task or {}, "agent": agent}, folder)


def running_in(folder):
    processes = psutil.process_iter(["cwd"])
    return [p for p in processes if Path(p.info["cwd"] or "/").is_relative_to(folder)]


class Driver:
    def __init__(self, server):
        self.server, self.hello = server, server.receive().header

    def signals(self):
        message = self.server.receive()
        assert message.header["type"] == "signals", message.header
        self.end = message.header.get("end")
        return message.arrays

    def reset(self, seed=0, **params):
        self.server.reset(seed, **params)
        return self.signals()

    def step(self, **controls):
        self.server.send("act", {name: np.array(value, float) for name, value in controls.items()})
        return self.signals()


@contextlib.contextmanager
def driving(case, tmp_path, prefix=(), curve=False, env=None):
    """Also checks that the bridge, once stopped, leaves neither processes nor files."""
    recipe, folder = prepare(case, 1, tmp_path), tmp_path / "an instance & more"
    folder.mkdir()
    with ScriptedServer(curve) as server:
        env = served_by(server.file, recipe.env | (env or {}))
        bridge = Child("the bridge", [*prefix, *recipe.command], folder, env, tmp_path / "log")
        try:
            yield Driver(server)
            server.send("stop")
            assert bridge.process.wait(120) == 0
            assert not running_in(tmp_path) and not list(folder.iterdir())
        finally:
            end_children([bridge])
            print(bridge.log.read_text())


RAMP = np.array([1, 2, 3, 4, 3, 2, 1, 0])  # in each window, for the controls 4 and then 0


def delayed(values, first=0):
    return np.array([first, *values[:-1]])


@pytest.mark.parametrize(
    ("kind", "order", "late"),
    [
        ("serial-explicit", ("Control", "A"), False),
        ("serial-explicit", ("A", "Control"), True),
        ("parallel-explicit", ("Control", "A"), True),
        ("serial-implicit", ("Control", "A"), False),
        ("serial-implicit", ("A", "Control"), False),
        ("parallel-implicit", ("Control", "A"), False),
    ],
)
def test_scheme_carries_the_ramp_and_ends_at_max_time(tmp_path, kind, order, late):
    signals = {"y": {"data": "Y"}, "mean": {"data": "Y", "average": True, "reduce": "max"}}
    case = make_case(tmp_path, pair(kind, order, end=0.8), signals=signals)
    gain = DT * np.cumsum(delayed(RAMP) if late else RAMP)
    with driving(case, tmp_path) as driver:
        assert driver.hello["interval"] == pytest.approx(0.4)
        assert driver.reset()["y"] == pytest.approx(X)
        for control, windows, end in ((4, gain[:4], None), (0, gain[4:], "truncated")):
            signals = driver.step(u=control)
            assert signals["y"] == pytest.approx(X + windows[-1])
            assert signals["mean"] == pytest.approx(2 + windows.mean())
            assert driver.end == end


@pytest.mark.parametrize("implicit", [False, True])
def test_control_passes_through_two_partners(tmp_path, implicit):
    """B has a folder, a preparation and a link to the configuration of its own."""
    partners = {
        "A": {"command": [*INTEGRATOR, "A", "U:Y"]},
        "B": {"command": ["sh", "run"], "dir": "b", "prepare": "cp script run"},
    }
    case = make_case(
        tmp_path,
        chain(implicit),
        partners,
        meshes={"Own-Mesh": {"first": [2, 0], "last": [0, 0], "count": 3}},
        signals={"z": {"data": "Z"}},
        controls={"u": U | {"offset": "1"}},
    )
    (case.folder / "b").mkdir()
    (case.folder / "b/script").write_text(f"exec {subprocess.list2cmdline(INTEGRATOR)} B Y:Z")
    (case.folder / "b/precice-config.xml").symlink_to("../precice-config.xml")
    x = np.array([2, 1, 0])
    y = DT * np.cumsum(1 + RAMP if implicit else delayed(1 + RAMP, first=1))
    z = DT * np.cumsum(y if implicit else delayed(y))
    with driving(case, tmp_path) as driver:
        assert driver.reset()["z"] == pytest.approx(x)
        assert driver.step(u=4)["z"] == pytest.approx(1.4 * x + z[3])
        assert driver.step(u=0)["z"] == pytest.approx(1.8 * x + z[7])


@pytest.mark.parametrize("ranks", [1, 2])
def test_profiles_and_vertices_do_not_depend_on_the_decomposition(tmp_path, ranks):
    held = U | {"ramp": False, "conservative": False}
    controls = {
        "modes": held | {"profile": ["x", "y"]},
        "each": held | {"per_vertex": True, "where": "y < 0.5"},
        "jet": held | {"data": "V", "profile": "(1, x)"},
        "free": held | {"data": "V", "per_vertex": True},
    }
    signals = {name.lower(): {"data": name, "conservative": False} for name in "YW"}
    signals["points"] = {"mesh": "A-Mesh"}
    partners = {"A": {"command": [*INTEGRATOR, "A", "U:Y", "V:W"], "ranks": ranks}}
    case = make_case(tmp_path, pair(vectors=True), partners, controls=controls, signals=signals)
    points, free = np.transpose([X, [0, 1, 0, 0]]), np.arange(8).reshape(4, 2)
    with driving(case, tmp_path) as driver:
        assert [c["shape"] for c in driver.hello["controls"]] == [[2], [3], [], [4, 2]]
        assert driver.reset()["points"] == pytest.approx(points)
        signals = driver.step(modes=[1, 5], each=[6, 7, 8], jet=2, free=free)
        assert signals["y"] == pytest.approx(X + 0.4 * np.array([6, 5, 1 + 7, 2 + 8]))
        jet = 2 * np.transpose([np.ones(4), X])
        assert signals["w"] == pytest.approx(points + 0.4 * (jet + free))


def test_each_episode_ramps_from_the_neutral_control(tmp_path):
    with driving(make_case(tmp_path, pair(), task={"neutral": {"u": 2}}), tmp_path) as driver:
        for _ in range(2):
            driver.reset()
            assert driver.step(u=6)["y"] == pytest.approx(X + DT * (3 + 4 + 5 + 6))


def test_first_observation_is_the_partners_state_without_being_asked_for(tmp_path):
    with driving(make_case(tmp_path, pair().replace('initialize="1"', "")), tmp_path) as driver:
        assert driver.reset()["y"] == pytest.approx(X)


def test_partner_gets_seed_and_parameters_at_its_start(tmp_path):
    command = [*INTEGRATOR, "A", "U:Y", "--start", "{seed}"]
    partners = {"A": {"command": command, "env": {"START": "{params.shift}"}}}
    with driving(make_case(tmp_path, pair(end=0.4), partners), tmp_path) as driver:
        assert driver.reset(7, shift=0.5)["y"] == pytest.approx(X + 7.5)
        driver.step(u=1)
        output = tmp_path / "fields"
        assert driver.reset(2, shift=0.25, output=str(output))["y"] == pytest.approx(X + 2.25)
        driver.step(u=1)
        wait_until((output / "coupling/result").exists)
    assert (output / "coupling/result").read_text() == "4 windows"


def test_next_partner_starts_during_the_episode_and_is_replaced_if_killed(tmp_path):
    """The configuration's own exchange folder holds a stale address, and its network is absent."""
    xml = pair(link='exchange-directory="." network="absent0" port="1"')
    partners = {"A": {"command": [*INTEGRATOR, "A", "U:Y", "--episode", "{episode}"]}}
    case = make_case(tmp_path, xml, partners, ahead=1)
    stale = case.folder / "precice-run/A-Control/00/address"
    stale.parent.mkdir(parents=True)
    stale.write_text("127.0.0.1:1\n")

    def waiting(number):
        file = tmp_path / f"an instance & more/coupling-{number}/started"
        wait_until(lambda: file.exists() and file.read_text())
        return psutil.Process(int(file.read_text()))

    with driving(case, tmp_path) as driver:
        driver.reset(5)
        second = waiting(1)
        assert driver.step(u=0)["y"] == pytest.approx(X + 5)
        driver.reset(8)
        assert driver.step(u=0)["y"] == pytest.approx(X + 8)
        assert second.is_running()
        third = waiting(2)
        third.kill()
        wait_until(lambda: third.status() == psutil.STATUS_ZOMBIE and third.num_threads() == 1)
        driver.reset(3)
        assert driver.step(u=0)["y"] == pytest.approx(X + 3)


def sockets(process, status):
    """Its TCP sockets' addresses, from the table of whichever network it is in."""
    proc, owned, found = Path(f"/proc/{process.pid}"), set(), []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just exited
        for descriptor in (proc / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                owned.add(str(descriptor.readlink()))
        lines = (line for table in proc.glob("net/tcp*") for line in table.read_text().splitlines())
        for row in map(str.split, lines):
            if row[3] == status and f"socket:[{row[9]}]" in owned:
                words = np.frombuffer(bytes.fromhex(row[1].partition(":")[0]), ">u4")
                found.append(ipaddress.ip_address(words.astype("=u4").tobytes()))
    return found


@pytest.mark.parametrize("isolate", [True, False])
@pytest.mark.parametrize("arguments", [[], ["--episode", "{episode}"]], ids=["coupled", "waiting"])
def test_standby_has_no_port_open_beyond_loopback(tmp_path, arguments, isolate):
    partners = {"A": {"command": [*INTEGRATOR, "A", "U:Y", *arguments]}}
    standby = tmp_path / "an instance & more/coupling-1"

    def addresses(status):
        return [ip for process in running_in(standby) for ip in sockets(process, status)]

    def coupled():
        """Both ends of preCICE's two connections: for its own messages, and for the data."""
        return len(addresses(ESTABLISHED)) >= 4

    case = make_case(tmp_path, pair(), partners, ahead=1, isolate=isolate)
    with driving(case, tmp_path) as driver:
        driver.reset()
        wait_until((standby / "started").exists)  # the partner's next call is `initialize`
        if not arguments:
            wait_until(coupled, 30)
            time.sleep(1)  # the port closes once its connection has been accepted
        for _ in range(20):
            assert len(running_in(standby)) == 2
            assert all(ip.is_loopback for ip in addresses(LISTENING))
            time.sleep(0.1)
        assert coupled() == (not arguments)


@pytest.mark.parametrize("user", ["as is", "unprivileged"])
def test_port_of_a_starting_coupling_is_in_a_network_of_its_own(tmp_path, user):
    """The partner is held back, so its peer listens. The server is reached by TCP."""
    gate, folder = tmp_path / "gate", tmp_path / "an instance & more"
    os.mkfifo(gate)
    late = f'read go < "{gate}"; exec "$@"'
    partners = {"A": {"command": ["sh", "-c", late, "sh", *INTEGRATOR, "A", "U:Y"], "ranks": 2}}
    keys = {"conservative": False}
    case = make_case(
        tmp_path,
        pair(),
        partners,
        signals={"y": {"data": "Y"} | keys},
        controls={"u": U | keys},
    )
    # An ordinary user, who owns what the tests' user owns.
    prefix = ["unshare", "--map-user=1234", "--map-group=4321"] if user == "unprivileged" else []

    def open_ports():
        members = running_in(folder / "coupling-0")
        return [ip for p in members for ip in sockets(p, LISTENING) if ip.is_unspecified]

    scheduler = {"SLURM_JOBID": "1", "SLURM_NODELIST": "localhost", "HYDRA_BOOTSTRAP": "slurm"}
    with driving(case, tmp_path, prefix, curve=True, env=scheduler) as driver:
        driver.server.reset(0)
        wait_until(open_ports)
        for member in running_in(folder / "coupling-0"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just exited
                proc = Path(f"/proc/{member.pid}")
                assert (proc / "ns/net").readlink() != Path("/proc/self/ns/net").readlink()
                assert re.findall(r"(\w+):", (proc / "net/dev").read_text()) == ["lo"]
                if prefix:
                    assert (proc / "uid_map").read_text().split()[0] == "1234"
                    assert (proc / "gid_map").read_text().split()[0] == "4321"
                    assert re.search(r"CapEff:\s+0+\n", (proc / "status").read_text())
        held = os.open(gate, os.O_RDWR)  # so that a rank may come at any time
        os.write(held, b"\n\n")
        assert driver.signals()["y"] == pytest.approx(X)
        os.close(held)
        assert driver.step(u=4)["y"] == pytest.approx(X + 1)
        assert (folder / "coupling-0/started").stat().st_uid == os.getuid()


def test_where_no_namespace_can_be_made_the_user_must_opt_in(tmp_path):
    """The limit is lowered only inside a user namespace of the test's own."""
    script = 'echo 0 > /proc/sys/user/max_net_namespaces && exec "$@"'
    prefix = ["unshare", "--map-root-user", "sh", "-c", script, "sh"]
    recipe = prepare(make_case(tmp_path, pair()), 1, tmp_path)
    done = subprocess.run(
        [*prefix, *recipe.command], env=recipe.env, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1 and "set solver.precice.isolate = false" in done.stderr
    assert not list(tmp_path.glob("coupling-*"))
    with driving(make_case(tmp_path, pair(), isolate=False), tmp_path, prefix) as driver:
        assert driver.reset()["y"] == pytest.approx(X)


def test_couplings_that_are_always_killed_are_not_started_without_end():
    started = []

    def start(folder):
        started.append(folder)
        assert len(started) < 100
        return SimpleNamespace(intact=False, close=lambda: None)

    with contextlib.closing(Standby(start, 2)) as standby, standby.take():
        pass
    assert len(started) <= 5


def test_participant_that_hangs_before_it_reads_its_meshes_is_given_up(tmp_path):
    (tmp_path / "precice.py").write_text("import time; time.sleep(600)")
    partners = {name: {"command": ["sleep", "600"]} for name in "AB"}
    meshes = {"Own-Mesh": {"first": [2, 0], "last": [0, 0], "count": 100_000}}
    signals = {"z": {"data": "Z"}}
    case = make_case(
        tmp_path, chain(False), partners, meshes=meshes, signals=signals, start_timeout=1
    )
    recipe = prepare(case, 1, tmp_path)
    path = os.pathsep.join([str(tmp_path), recipe.env["PYTHONPATH"]])
    with ScriptedServer() as server:
        env = served_by(server.file, recipe.env | {"PYTHONPATH": path})
        bridge = Child("the bridge", recipe.command, tmp_path, env, tmp_path / "log")
        try:
            server.receive()
            server.reset(0)
            assert "start_timeout, 1 s" in server.receive().header["error"]
        finally:
            end_children([bridge])


TASK = {"observe": ["y"], "reward": "total", "episode_steps": 5}
SIGNALS = {"y": {"data": "Y"}, "total": {"data": "Y", "reduce": "sum"}}


def test_a_death_costs_its_episode_only(tmp_path, caplog):
    fates = tmp_path / "fates"
    fates.write_text("partner\nlive\nparticipant\ncrash\nbridge\nfinish\nlive\nstop" + 3 * "\nlive")
    partners = {"A": {"command": [*INTEGRATOR, "A", "U:Y", "--fates", str(fates)]}}
    run = train(make_case(tmp_path, pair(), partners, TASK, signals=SIGNALS), tmp_path / "run")
    ends = [(row["end"], int(row["steps"])) for row in rows(run.folder)]
    whole, lost, diverged = ("truncated", 5), ("lost", 2), ("diverged", 3)
    assert ends[:9] == [lost, whole, lost, diverged, lost, diverged, whole, diverged, whole]
    for words in ("the last words", "A was ended by signal 9", "the mesh is tangled"):
        assert words in caplog.text
    wait_until(lambda: not running_in(tmp_path))


def test_the_partner_that_left_first_decides_how_the_episode_ends(tmp_path, caplog):
    """B fails each time, since preCICE has lost A."""
    fates = tmp_path / "fates"
    fates.write_text("finish\ncrash\npartner" + 9 * "\nlive")
    partners = {
        "A": {"command": [*INTEGRATOR, "A", "U:Y", "--fates", str(fates)]},
        "B": {"command": [*INTEGRATOR, "B", "Y:Z"]},
    }
    meshes = {"Own-Mesh": {"first": [2, 0], "last": [0, 0], "count": 3}}
    signals = {"y": {"data": "Z"}, "total": {"data": "Z", "reduce": "sum"}}
    case = make_case(tmp_path, chain(False), partners, TASK, meshes=meshes, signals=signals)
    episodes = rows(train(case, tmp_path / "run").folder)
    assert [row["end"] for row in episodes[:3]] == ["diverged", "diverged", "lost"]
    assert "A exited with status 0 before the end of the coupling" in caplog.text
    assert int(episodes[0]["steps"]) < TASK["episode_steps"]
    assert "the mesh is tangled" in caplog.text


@pytest.mark.parametrize(
    ("command", "xml", "message"),
    [
        (["true"], pair(), "A exited with status 0 without ever coupling"),
        (["sh", "-c", "echo no such mesh; exit 3"], pair(), "(?s)status 3.*no such mesh"),
        (["no-such-solver"], pair(), "cannot start solver.precice.partners.A"),
        (["echo", "{params.size}"], pair(), "which task.params does not give"),
        (["echo", "{case}/precice-config.xml"], pair(), "Give a relative path"),
        (["sleep", "600"], pair(link='colour="red"'), "(?s)Control exited.*colour"),
    ],
    ids=["uncoupled", "crash", "absent", "parameter", "original", "refused by preCICE"],
)
def test_bad_start_stops_the_run_with_its_cause(tmp_path, command, xml, message):
    case = make_case(tmp_path, xml, {"A": {"command": command}}, TASK, signals=SIGNALS)
    with pytest.raises(Error, match=message):
        train(case, tmp_path / "run")
    wait_until(lambda: not running_in(tmp_path))


@pytest.mark.parametrize("env", [{}, {"START": "{params.shift}"}])
def test_parameter_that_no_partner_gets_stops_the_run(tmp_path, env):
    partners = {"A": {"command": [*INTEGRATOR, "A", "U:Y"], "env": env}}
    task = TASK | {"params": {"Re": 100, "shift": 1}}
    with pytest.raises(Error, match=r"'Re'.* which neither the solver nor the task reads"):
        train(make_case(tmp_path, pair(), partners, task, signals=SIGNALS), tmp_path / "run")
    wait_until(lambda: not running_in(tmp_path))


@pytest.mark.parametrize("reader", ["task", "partner"])
def test_parameter_may_be_for_the_task_alone_or_go_into_the_episodes_file(tmp_path, reader):
    arguments = ["--episode", "{episode}"] if reader == "partner" else []
    partners = {"A": {"command": [*INTEGRATOR, "A", "U:Y", *arguments]}}
    task = TASK | {"params": {"weight": 2}}
    if reader == "task":
        (file := tmp_path / "weighted.py").write_text(
            "def reward(signals, controls, episode):\n    return episode.params['weight']"
        )
        task["reward"] = f"{file}:reward"
    train(make_case(tmp_path, pair(), partners, task, signals=SIGNALS), tmp_path / "run")


def test_partner_that_never_couples_is_given_up(tmp_path):
    partners = {"A": {"command": ["sleep", "600"]}}
    case = make_case(tmp_path, pair(), partners, TASK, signals=SIGNALS, start_timeout=1)
    with pytest.raises(Error, match="start_timeout, 1 s"):
        train(case, tmp_path / "run")
    wait_until(lambda: not running_in(tmp_path))


def test_heat_example_beats_constant_cooling(tmp_path):
    require(conda_tool(), "needs micromamba, mamba or conda")
    short = {
        "solver.count": 1,
        "task.episode_steps": 2000,
        "agent.steps": 2000,
        "agent.validate_every": 0,
    }
    run = train(load_case(EXAMPLE, short), tmp_path / "run")
    result = evaluate(run.folder, episodes=1, overrides={"task.episode_steps": 200})
    assert result["return"] > 0.85 * result["baseline_return"]  # both are negative
