"""A mistake in a dictionary reaches the server, with the name of the entry."""

import pytest
from solver_run import Episode, SolverFailed, play, steps

EPISODE = [Episode(steps("lid", 1.0))]
COUPLING, U = "system/coupling", "0/U"


def signal(text):
    return COUPLING, f"signals {{ {text} }}"


def control(text):
    return COUPLING, f"controls {{ {text} }}"


def ceiling(text):
    return U, f"boundaryField {{ ceiling {{ uniformValue {{ {text} }} }} }}"


MISTAKES = {
    "signals/p: .*'field' pressure.*Fields: .* p ": signal("p { field pressure; }"),
    r"signals/p: Probe 1 of 'points', \(5 0 0\), is outside": signal(
        "p { points ((0.1 0.1 0.05) (5 0 0)); }"
    ),
    "signals/p: 'points' is empty": signal("p { points (); }"),
    "signals/p: Unknown 'interpolation' cubic": signal("p { interpolation cubic; }"),
    "signals/p: Unknown 'type' probe.*probes": signal("p { type probe; }"),
    "signals/p: Unknown entry 'avarage'.*average": signal("p { avarage yes; }"),
    "signals/p: No 'region' solid": signal("p { region solid; }"),
    "signals/q: .*'field' not found": signal("q { type patch; patch floor; }"),
    "signals/lid: 'patch' roof.*ceiling": signal("lid { patch roof; }"),
    "signals/lid: 'patch' sides .* empty": signal("lid { patch sides; }"),
    "signals/U: 'zone' front.*rear": signal("U { zone front; }"),
    "signals/force: No 'functionObject' drag.*forces": signal("force { functionObject drag; }"),
    "signals/force: No 'result' Cd.*pressureForce": signal("force { result Cd; }"),
    "signals/force: 'result' pressureForce of forces is out of date": (
        "system/functions",
        "forces { timeEnd 0.05; }",
    ),
    "signals: No signal": (COUPLING, "signals removed; signals {}"),
    "controls: No control": (COUPLING, "controls removed; controls {}"),
    "controls/lid: 'min' must be less": control("lid { min 3; }"),
    "controls/lid: 'ramp'": control("lid { ramp 2; }"),
    "controls/lid: 'size'": control("lid { size 0; }"),
    "controls/lid: 'choices'": control("lid { choices (0 1); }"),
    "controls/spare: Nothing uses": control("spare { min 0; max 1; }"),
    "ceiling/uniformValue: 'index' must say": control("lid { size 2; }"),
    "ceiling/uniformValue: .* each face of floor": control("lid { patch floor; }"),
    "ceiling/uniformValue: 'control' top is not declared.*lid": ceiling("control top;"),
    "ceiling/uniformValue: Unknown entry 'ofset'": ceiling("ofset (1 0 0);"),
    "coupling: 'interval' 0.025 is not a whole number": (COUPLING, "interval 0.025;"),
    "coupling: 'interval' must be positive": (COUPLING, "interval 0;"),
    "coupling: 'startTimes' needs times from 0 on": (COUPLING, "startTimes (-1 0);"),
    "coupling: .*'leadIn'": (COUPLING, "leadIn 0;"),
    "coupling: .*never.*restart": (COUPLING, "reset never;"),
    "coupling: Unknown entry 'executeInterval'": (COUPLING, "executeInterval 2;"),
    "coupling: 'coupling' must be the last": (
        "system/controlDict",
        "functions { later { type CourantNo; libs (fieldFunctionObjects); } }",
    ),
    "controlDict: 'functions' needs one entry of type drlcouple, and has 0": (
        "system/controlDict",
        "functions removed; functions {}",
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_its_entry(channel, message):
    channel.add(*MISTAKES[message])
    with pytest.raises(SolverFailed, match=f"(?s){message}"):
        play(channel, EPISODE)


def test_a_mistake_ends_every_rank(channel):
    channel.run("decomposePar")
    channel.add(*signal("p { points ((5 0 0)); }"))
    with pytest.raises(SolverFailed, match=r"signals/p: Probe 0 .* outside"):
        play(channel, EPISODE, ranks=2)


def test_a_solver_that_ignores_adjust_time_step_cannot_step_over_a_control(channel):
    channel.add("system/controlDict", "adjustTimeStep yes;")
    channel.add("system/fvSolution", "PISO { nCorrectors 2; }")
    channel.couple("interval 0.025;")
    with pytest.raises(SolverFailed, match=r"'interval' 0\.025 is not a whole number"):
        play(channel, EPISODE, solver="pisoFoam")
