"""Each kind of signal, against values that are known another way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from solver_run import Episode, play, steps

LID = steps("lid", 1.0, -2.0)
# The second is a corner of four cells on two ranks, and the third lies on the ceiling.
POINTS = "points ((0.85 0.05 0.05) (0.6 0.3 0.05) (0.35 0.6 0.05) (1.15 0.55 0.05));"
EVERY_KIND = f"""signals {{
    cellU {{ type probes; field U; interpolation cell; {POINTS} }}
    smoothU {{ type probes; field U; {POINTS} }}
    cells {{ type cellZone; zone rear; field C; }}
    faces {{ type patch; patch floor; field C; }}
    floorP {{ type patch; patch floor; field p; }}
    outflow {{ type patch; patch outlet; field phi; }}
    forceNow {{ type result; functionObject forces; result pressureForce; }}
    total {{ type result; functionObject flux; result sum(outlet,phi); }}
}}"""
FLUX = """flux {
    type surfaceFieldValue; libs (fieldFunctionObjects); writeToFile false; writeFields false;
    regionType patch; name outlet; operation sum; fields (phi);
}"""


@pytest.fixture
def every_kind(channel):
    channel.add("system/functions", FLUX)
    channel.couple(EVERY_KIND)
    return channel


def test_each_kind_has_the_right_shape_order_and_values(every_kind):
    [signals] = play(every_kind, [Episode(LID)]).signals
    last = {name: rows[-1] for name, rows in signals.items()}

    x, y = np.arange(12) / 10 + 0.05, np.arange(6) / 10 + 0.05
    assert_allclose(last["faces"], [(a, 0, 0.05) for a in x], atol=1e-12)
    assert_allclose(last["cells"], [(a, b, 0.05) for a in x[8:] for b in y])
    assert last["p"].shape == (2,)
    assert_allclose(last["cellU"][[0, 3]], last["U"][[0, -1]], rtol=0)
    assert_allclose(last["smoothU"][2], (-2, 0, 0), atol=1e-9)
    assert_allclose(last["outflow"].sum(), 0.06)
    assert last["total"].shape == ()
    assert_allclose(last["total"], 0.06)
    assert_allclose(signals["forceNow"][:, 1], -0.01 * signals["floorP"].sum(axis=1), rtol=1e-10)


def test_signals_do_not_depend_on_the_decomposition_or_the_numbering(every_kind):
    [serial] = play(every_kind, [Episode(LID)]).signals
    every_kind.run("renumberMesh", "-overwrite", "-renumber-method", "random")
    [parallel] = play(every_kind, [Episode(LID)], ranks=2).signals
    for name in serial:
        assert_allclose(parallel[name], serial[name], atol=1e-7, err_msg=name)


def test_an_average_covers_each_time_step_of_the_control_step(channel):
    channel.couple("""signals {
        forceNow { type result; functionObject forces; result pressureForce; }
        meanLid { type patch; patch ceiling; field U; average yes; }
    }""")
    [coarse] = play(channel, [Episode(steps("lid", 2.0, 0.0))]).signals
    channel.couple("interval 0.01;")
    [fine] = play(channel, [Episode(steps("lid", 0.5, 1.0, 1.5, 2.0, 1.5, 1.0, 0.5, 0.0))]).signals

    assert_allclose(coarse["meanLid"][:, 0, 0], [0, 1.25, 0.75], atol=1e-12)
    assert_allclose(coarse["force"][0], fine["forceNow"][0])
    means = fine["forceNow"][1:].reshape(2, 4, 3).mean(axis=1)
    assert_allclose(coarse["force"][1:], means, atol=1e-9)


def test_interior_probes_agree_with_the_stock_interpolation(channel):
    # One probe at a wall sends a whole signal the stock way.
    interior = "(0.23 0.22 0.02) (0.6 0.3 0.05) (0.98 0.41 0.09)"
    channel.couple(f"""signals {{
        fast {{ type probes; field U; points ({interior}); }}
        stock {{ type probes; field U; points ({interior} (0.5 0.01 0.05)); }}
    }}""")
    channel.add("system/blockMeshDict", "edges (arc 1 4 (0.85 0.3 0) arc 7 10 (0.85 0.3 0.1));")
    channel.run("blockMesh")
    [signals] = play(channel, [Episode(LID)]).signals
    assert_allclose(signals["fast"], signals["stock"][:, :3], atol=1e-14)
