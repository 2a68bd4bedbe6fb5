"""Each kind of control, seen in the boundary values and the flow that it sets."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from solver_run import Episode, play, steps

MEAN_LID = "signals { meanLid { type patch; patch ceiling; field U; average yes; } }"
FLOOR = "signals { floor { type patch; patch floor; field U; } }"


def test_the_greeting_declares_the_controls_and_the_interval(channel):
    hello = play(channel, [Episode([])]).hello
    assert hello["interval"] == 0.04
    assert hello["controls"] == [
        {"name": "lid", "shape": [1], "kind": "box", "low": [-2], "high": [2], "neutral": [0]}
    ]


@pytest.mark.parametrize(("ramp", "means"), [(0, [2, -2]), (0.5, [1.75, -1.5]), (1, [1.25, -0.5])])
def test_a_control_ramps_from_its_previous_value(channel, ramp, means):
    channel.couple(f"controls {{ lid {{ ramp {ramp}; }} }} {MEAN_LID}")
    [signals] = play(channel, [Episode(steps("lid", 2.0, -2.0))]).signals
    assert_allclose(signals["lid"][:, 0, 0], [0, 2, -2])
    assert_allclose(signals["meanLid"][1:, 0, 0], means)


@pytest.mark.parametrize(
    ("text", "neutral"),
    [
        ("min 295; max 335; initial 300;", [300]),
        ("min 295; max 335;", None),
        ("choices (-1 0 1);", [1]),
        ("choices (-1 0 1); initial 1;", [2]),
        ("choices (1 2); initial 0;", None),
    ],
)
def test_the_uncoupled_value_is_declared_as_neutral(channel, text, neutral):
    channel.couple(f"controls removed; controls {{ lid {{ {text} }} }}")
    hello = play(channel, [Episode([])]).hello
    assert (hello["controls"][0].get("neutral"), hello["params"]) == (neutral, [])


@pytest.mark.parametrize(("text", "initial"), [("min 1;", 1.5), ("initial -1;", -1)])
def test_each_episode_begins_at_the_initial_value(channel, text, initial):
    channel.couple(f"controls {{ lid {{ {text} }} }}")
    for signals in play(channel, [Episode(steps("lid", 2.0))] * 2).signals:
        assert_allclose(signals["lid"][:, 0, 0], [initial, 2])


def test_opposite_gains_make_two_jets_cancel(channel):
    for patch, gain in (("floor", 0.01), ("ceiling", -0.01)):
        rate = f"volumetricFlowRate {{ type drlcouple; control lid; gain {gain}; }}"
        channel.set_patch("U", patch, f"type flowRateInletVelocity; {rate} value uniform (0 0 0);")
    channel.couple("""signals {
        in { type patch; patch floor; field phi; }
        out { type patch; patch outlet; field phi; }
    }""")
    [signals] = play(channel, [Episode(steps("lid", 1.0, -0.5))]).signals
    assert_allclose(signals["in"].sum(axis=1), [0, -0.01, 0.005], atol=1e-12)
    assert_allclose(signals["out"].sum(axis=1), 0.06)


def test_a_control_drives_a_source(channel):
    channel.add(
        "constant/fvOptions",
        """push {
            type vectorSemiImplicitSource; selectionMode all; volumeMode specific;
            sources { U {
                explicit { type drlcouple; control push; gain (1 0 0); }
                implicit none;
            } }
        }""",
    )
    channel.couple("controls { push { min -5; max 5; ramp 0; } }")
    episodes = [Episode([{"lid": [0.0], "push": [push]}]) for push in (0.0, 3.0)]
    still, pushed = play(channel, episodes).signals
    # The flow rate is fixed, so a pressure gradient takes up the force.
    change = pushed["p"][1] - still["p"][1]
    assert_allclose((change[1] - change[0]) / (0.91 - 0.23), 3, rtol=0.05)


def test_index_gain_profile_and_offset(channel):
    channel.couple(f"controls {{ lid {{ size 2; }} }} {FLOOR}")
    channel.add("0/U", "boundaryField { ceiling { uniformValue { index 0; } } }")
    channel.set_patch(
        "U",
        "floor",
        """type uniformFixedValue;
        uniformValue {
            type drlcouple; control lid; index 1; offset (0.25 0 0);
            gain { type expression; expression "vector(pos().x(), 0, 0)"; }
        }""",
    )
    [signals] = play(channel, [Episode(steps("lid", [1.0, -2.0]))], ranks=2).signals
    assert_allclose(signals["lid"][1, :, 0], 1)
    assert_allclose(signals["floor"][1, :, 0], 0.25 - 2 * (np.arange(12) / 10 + 0.05))


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_value_for_each_face(channel, ranks):
    channel.couple(f"controls {{ blow {{ patch floor; min -1; max 1; }} }} {FLOOR}")
    value = "uniformValue { type drlcouple; control blow; gain -1; }"
    channel.set_patch("U", "floor", f"type uniformNormalFixedValue; {value}")
    blow = np.linspace(-0.1, 0.2, 12)

    played = play(channel, [Episode([{"lid": [0.0], "blow": blow}])], ranks=ranks)

    assert played.hello["controls"][1]["shape"] == [12]
    assert_allclose(played.signals[0]["floor"][1, :, 1], blow)


def test_a_choice_picks_from_its_values(channel):
    channel.couple("controls removed; controls { lid { choices (0.5 -1 2); } }")
    played = play(channel, [Episode(steps("lid", 2, 1, 0))])
    assert played.hello["controls"] == [{"name": "lid", "shape": [1], "kind": "choice", "n": 3}]
    assert_allclose(played.signals[0]["lid"][:, 0, 0], [0.5, 2, -1, 0.5])


def test_a_mesh_turns_by_the_integral_of_its_control(channel):
    channel.add(
        "constant/dynamicMeshDict",
        """dynamicFvMesh dynamicMotionSolverFvMesh; motionSolver solidBody;
        solidBodyMotionFunction rotatingMotion; origin (0 0 0); axis (0 0 1);
        omega { type drlcouple; control lid; }""",
    )
    channel.couple("""controls { lid { ramp 0.5; } }
        signals { faces { type patch; patch floor; field C; } }""")
    [signals] = play(channel, [Episode(steps("lid", 2.0, -1.0))]).signals
    x, y, _ = signals["faces"][:, -1].T
    assert_allclose(np.arctan2(y, x), [0, 0.06, 0.06 + 0.01 - 0.02], atol=1e-12)


def test_adjustable_time_steps_hit_each_control(channel):
    channel.add("system/controlDict", "adjustTimeStep yes; maxCo 0.17;")
    channel.couple("interval 0.037;")
    played = play(channel, [Episode(steps("lid", 2.0, -1.0, 0.5))])
    assert_allclose(played.signals[0]["lid"][:, 0, 0], [0, 2, -1, 0.5])
    times = np.array(re.findall(r"^Time = (.*)", played.log, re.MULTILINE), float)
    assert np.isclose(times[-1] - times[3], 3 * 0.037)
    assert np.ptp(np.diff(times[3:])) > 0
