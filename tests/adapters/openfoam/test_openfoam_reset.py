"""An episode is the same after a reset as in a new process, or the process is restarted."""

import numpy as np
import pytest
from solver_run import Episode, assert_identical, play, play_twice, steps

LID = steps("lid", 1.0, -2.0, 0.5)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("flow", ["laminar", "RAS"])
def test_an_episode_after_a_reset_is_bit_identical_to_one_in_a_new_process(channel, flow, ranks):
    channel.add("constant/turbulenceProperties", f"simulationType {flow};")
    if flow == "RAS":
        channel.couple("signals { nut { type cellZone; zone rear; field nut; } }")

    played = play_twice(channel, LID, ranks=ranks)
    fresh = play(channel, [Episode(LID)], ranks=ranks)

    assert played.processes == 1
    assert_identical(played.signals[-1], fresh.signals[0])
    assert ("kOmegaSST" in played.log) == (flow == "RAS")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("system/fvSchemes", "ddtSchemes { default Euler; }"),
        ("system/fvSchemes", "ddtSchemes { default CrankNicolson 0.9; }"),
        ("system/controlDict", "adjustTimeStep yes; maxCo 0.17;"),
        ("system/fvSolution", "cache { grad(U); }"),
        ("system/fvSolution", "relaxationFactors { fields { p 0.8; } equations { U 0.9; } }"),
    ],
)
def test_other_numerics_reset_from_memory(channel, file, text):
    channel.add(file, text)
    assert play_twice(channel, LID).processes == 1


def test_the_seed_picks_the_start_time_whatever_came_before(channel):
    channel.couple("startTimes (0.2 0.05 0.3 0.06);")
    seeds = [0, 2, 1, 3, 5]
    played = play(channel, [Episode(LID, seed) for seed in seeds])
    fresh = [play(channel, [Episode(LID, seed)]).signals[0] for seed in range(3)]

    assert played.processes == 1
    for seed, signals in zip(seeds, played.signals, strict=True):
        assert_identical(signals, fresh[seed % 3])
    assert len({signals["U"].tobytes() for signals in fresh}) == 3


def test_a_start_state_is_the_uncontrolled_flow_after_the_lead_in(channel):
    channel.couple("startTimes (0.02 0.1);")
    episodes = [Episode(steps("lid", 0.0, 0.0), seed=1), Episode([], purpose="test")]
    early, late = play(channel, episodes).signals
    np.testing.assert_array_equal(late["U"][0], early["U"][2])


def test_a_reset_recovers_from_a_blow_up(channel):
    channel.couple("controls { lid { max 1e20; } }")
    played = play(channel, [Episode(LID), Episode(steps("lid", 1e20)), Episode(LID)])

    assert abs(played.signals[1]["U"][-1]).max() > 1e6
    assert_identical(played.signals[0], played.signals[2])
    assert played.processes == 1


RANDOM_INLET = """boundaryField { inlet {
    type turbulentInlet; referenceField uniform (1 0 0); fluctuationScale (0.1 0.1 0);
} }"""
MEAN_FLOW = "pump { type meanVelocityForce; selectionMode all; fields (U); Ubar (1.1 0 0); %s }"
AVERAGE = """mean {
    type fieldAverage; libs (fieldFunctionObjects); writeControl none; %s
    fields (U { mean on; prime2Mean off; base time; });
}"""


@pytest.mark.parametrize(
    ("file", "text", "reason"),
    [
        ("0/U", RANDOM_INLET, "did not replay exactly"),
        ("constant/fvOptions", MEAN_FLOW % "", "did not replay exactly"),
        ("constant/fvOptions", MEAN_FLOW % "timeStart 0.08; duration 9;", "pump has a timeStart"),
        ("system/functions", AVERAGE % "", "did not replay exactly"),
        ("system/functions", AVERAGE % "timeStart 0.08;", "UMean did not exist"),
        (
            "system/functions",
            AVERAGE % "executeControl runTime; executeInterval 0.1;",
            "mean has an executeControl",
        ),
        ("system/coupling", "reset restart;", "reset restart"),
    ],
    ids=["inlet", "source", "late source", "mean", "late mean", "counting", "asked"],
)
def test_state_outside_the_snapshot_leads_to_restarts(channel, file, text, reason):
    channel.add(file, text)
    played = play_twice(channel, LID)
    assert played.processes == 3
    assert reason in played.log
    assert [reason in given for given in played.reasons] == [True, True]


def test_two_ranks_restart_together(channel):
    channel.add("0/U", RANDOM_INLET)
    played = play_twice(channel, LID, ranks=2)
    assert played.processes == 3
    assert "did not replay exactly" in played.reasons[0]
