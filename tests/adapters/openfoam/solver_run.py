"""Plays scripted episodes on a real OpenFOAM solver, restarting it as the launcher would."""

from dataclasses import dataclass, field

import numpy as np
import zmq

from drlcouple.system.processes import Child, end_children
from running import served_by
from scripted import ScriptedServer


@dataclass
class Episode:
    controls: list  # a dict of arrays for each control step
    seed: int = 0
    params: dict = field(default_factory=dict)
    purpose: str = "train"


@dataclass
class Played:
    signals: list = field(default_factory=list)  # for each episode, name -> (exchanges, ...)
    hello: dict = field(default_factory=dict)
    processes: int = 0
    reasons: list = field(default_factory=list)  # in the goodbye of each process that left early
    log: str = ""


class SolverFailed(Exception):
    """Its text is what the solver sent to the server."""


def steps(name, *values):
    return [{name: np.atleast_1d(np.array(value))} for value in values]


def play(case, episodes, solver="pimpleFoam", ranks=1):
    command = ["mpiexec", "-n", str(ranks), solver, "-parallel"] if ranks > 1 else [solver]
    if ranks > 1 and not (case.folder / "processor0").exists():
        case.run("decomposePar")
    played = Played()
    while len(played.signals) < len(episodes):
        done = len(played.signals)
        _run_process(case, command, episodes[done:], played)
        assert len(played.signals) > done, f"a new process played no episode\n{played.log}"
    return played


def assert_identical(first, second):
    assert first.keys() == second.keys()
    for name in first:
        assert np.isfinite(first[name]).all(), name
        assert first[name].tobytes() == second[name].tobytes(), name


def play_twice(case, controls, **options):
    """One episode in a new process, then again after a different one. Asserts that they agree."""
    other = [{name: -0.5 * np.array(value) for name, value in step.items()} for step in controls]
    played = play(case, [Episode(controls), Episode(other * 2), Episode(controls)], **options)
    first, between, again = played.signals
    assert_identical(first, again)
    assert any((first[name][-1] != between[name][len(controls)]).any() for name in first)
    return played


def _run_process(case, command, episodes, played):
    log = case.folder.with_name(f"{case.folder.name}.log")
    with ScriptedServer() as server:
        env = served_by(server.file, case.env)
        child = Child("the solver", command, case.folder, env, log)
        played.processes += 1
        try:
            error = _serve(server, lambda: _receive(server, child), episodes, played)
            status = child.process.wait(60)
        finally:
            end_children([child])
            played.log = log.read_text()
    assert (status != 0) == bool(error), played.log[-3000:]
    if error:
        raise SolverFailed(error)


def _receive(server, child):
    while True:
        exited = child.process.poll() is not None
        if server._socket.poll(500, zmq.POLLIN):
            return server.receive()
        assert not exited, f"the solver exited without a word\n{child.log.read_text()[-3000:]}"


def _serve(server, receive, episodes, played):
    """Returns the error in the solver's goodbye, if any."""
    header, _ = receive()
    if header["type"] == "bye":
        return header.get("error")
    played.hello = header
    for episode in episodes:
        server.reset(episode.seed, episode.purpose, **episode.params)
        rows = []
        for controls in [*episode.controls, None]:
            header, arrays = receive()
            if header["type"] == "bye":
                played.reasons.append(header.get("reason"))
                return header.get("error")
            rows.append({name: np.array(array) for name, array in arrays.items()})
            if controls is not None:
                server.send("act", {name: np.array(value) for name, value in controls.items()})
        played.signals.append({name: np.stack([row[name] for row in rows]) for name in rows[0]})
    server.send("stop")
    return None
