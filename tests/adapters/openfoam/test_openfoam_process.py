"""What a coupled solver writes, and when it stops."""

import re

import numpy as np
import pytest
from foam_case import FoamCase
from solver_run import Episode, assert_identical, play, steps

from drlcouple.system.processes import Child, end_children
from running import served_by
from scripted import ScriptedServer

LID = steps("lid", 1.0, -2.0)


def times(folder):
    return sorted(path.name for path in folder.glob("[0-9]*"))


def test_episodes_write_no_file_and_run_past_the_end_time(channel):
    before = channel.files()
    played = play(channel, [Episode(LID)] * 2)
    assert channel.files() == before
    assert [len(signals["p"]) for signals in played.signals] == [3, 3]


def test_without_a_server_the_case_runs_as_usual_and_can_then_be_coupled(channel):
    assert "this run is uncontrolled" in channel.run("pimpleFoam")
    assert times(channel.folder) == ["0", "0.01", "0.02", "0.03"]

    channel.add("system/controlDict", "startFrom latestTime;")
    [signals] = play(channel, [Episode(LID)]).signals
    np.testing.assert_allclose(signals["lid"][:, 0, 0], [0, 1, -2])


@pytest.mark.parametrize("ranks", [1, 2])
def test_fields_are_written_on_request_as_a_case_of_their_own(channel, tmp_path, ranks):
    output = tmp_path / "episode 0"
    output.mkdir()
    channel.add("system/controlDict", "purgeWrite 1;")
    channel.couple("writeEvery 2;")
    if ranks > 1:
        channel.run("decomposePar")
    before = channel.files()

    episodes = [Episode(LID, params={"output": str(output)}), Episode(LID)]
    played = play(channel, episodes, ranks=ranks)

    assert_identical(*played.signals)
    assert played.processes == 1
    assert channel.files() == before
    written = FoamCase(output, tmp_path / "written", channel.env)
    if ranks > 1:
        written.run("reconstructPar")
    assert times(written.folder) == ["0.04", "0.12"]
    assert (written.folder / "case.foam").exists()
    log = written.run("postProcess", "-latestTime", "-func", "patchAverage(name=ceiling,U)")
    assert re.search(r"of U = \(-2 0 0\)", log)


def test_the_case_may_have_a_space_in_its_path(channel, tmp_path):
    case = FoamCase(channel.folder, tmp_path / "my runs" / "channel", channel.env)
    assert len(play(case, [Episode(LID)]).signals[0]["p"]) == 3


@pytest.mark.parametrize("cause", ["refused by the test", "gone"])
def test_every_rank_ends_when_the_server_fails(channel, tmp_path, cause):
    channel.run("decomposePar")
    command = ["mpiexec", "-n", "2", "pimpleFoam", "-parallel"]
    with ScriptedServer() as server:
        env = served_by(server.file, channel.env)
        child = Child("the solver", command, channel.folder, env, tmp_path / "log")
        try:
            server.receive()
            server.reset()
            server.receive()
            server.close() if cause == "gone" else server.send("error", message=cause)
            assert child.process.wait(60) != 0
        finally:
            end_children([child])
    assert re.search(f"drlcouple: .*{cause}", child.log.read_text())
