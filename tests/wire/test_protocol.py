"""The Python encoder and decoder, against the vectors and against any input."""

import contextlib
import struct

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from drlcouple import Box, Choice
from drlcouple.errors import SolverError
from drlcouple.wire import protocol
from drlcouple.wire.controls import describe_controls, read_controls
from vectors import ARRAYS, FRAMES, HEADERS, MALFORMED

quick = settings(max_examples=200, derandomize=True, database=None, deadline=None)

integers = st.integers(-2, 5) | st.integers(-(2**63), 2**64 - 1)
values = st.recursive(
    st.none()
    | st.booleans()
    | integers
    | st.floats()
    | st.text(max_size=3)
    | st.binary(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)
shapes = st.lists(st.integers(0, 3), max_size=3) | st.lists(integers, max_size=17) | values
arrays = hnp.arrays(
    hnp.boolean_dtypes()
    | hnp.integer_dtypes()
    | hnp.unsigned_integer_dtypes()
    | hnp.floating_dtypes(),
    hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3),
)


@pytest.mark.parametrize("name", FRAMES)
def test_vectors_both_ways(name):
    assert protocol.encode(HEADERS[name], ARRAYS[name]) == FRAMES[name]
    header, decoded = protocol.decode(FRAMES[name])
    assert header == HEADERS[name]
    assert list(decoded) == list(ARRAYS[name])
    for key, array in ARRAYS[name].items():
        np.testing.assert_array_equal(decoded[key], array, strict=True)


@pytest.mark.parametrize("name", MALFORMED)
def test_malformed_vectors_are_refused(name):
    with pytest.raises(protocol.MalformedError):
        protocol.decode(MALFORMED[name])


def test_every_truncation_is_refused():
    for size in range(len(FRAMES["arrays"])):
        with pytest.raises(protocol.MalformedError):
            protocol.decode(FRAMES["arrays"][:size])


def test_arrays_are_aligned_views_of_the_frame():
    frame = np.frombuffer(FRAMES["arrays"], "u1")
    for array in protocol.decode(FRAMES["arrays"]).arrays.values():
        assert (array.ctypes.data - frame.ctypes.data) % 8 == 0
        assert np.shares_memory(array, frame) or not array.size


@pytest.mark.parametrize("value", ["1.5", 1j, None, [1, [2, 3]], {"a": 1}])
def test_a_signal_that_is_not_real_numbers_is_named(value):
    with pytest.raises(TypeError, match="signal 'lift' must hold real numbers"):
        protocol.encode({"type": "signals"}, {"lift": value})


@quick
@given(st.dictionaries(st.text(max_size=5), arrays, max_size=3), st.booleans())
def test_any_arrays_round_trip(sent, transposed):
    sent = {name: array.T if transposed else array for name, array in sent.items()}
    with np.errstate(invalid="ignore"):  # a signalling NaN warns when it is widened
        received = protocol.decode(protocol.encode({"type": "signals"}, sent)).arrays
        assert list(received) == list(sent)
        for name, array in sent.items():
            assert received[name].shape == array.shape
            assert received[name].dtype == array.dtype.newbyteorder("<")
            np.testing.assert_array_equal(received[name], array)


def test_a_mask_is_not_dropped():
    field = np.ma.masked_array([1.0, -999.0], mask=[False, True])
    for value in (field, field[1]):
        with pytest.raises(ValueError, match="signal 'p' has masked values"):
            protocol.encode({"type": "signals"}, {"p": value})
    whole = protocol.encode({"type": "signals"}, {"p": field[:1]})
    assert protocol.decode(whole).arrays["p"].tolist() == [1]


def decodes_whole_or_not_at_all(frame):
    with contextlib.suppress(protocol.MalformedError):
        message = protocol.decode(frame)
        assert isinstance(message.header["type"], str)
        assert sum(array.nbytes for array in message.arrays.values()) < len(frame)


@quick
@given(st.sampled_from(list(FRAMES.values())), st.data())
def test_damaged_frames_raise_only_malformed(frame, data):
    damaged = bytearray(frame)
    changes = st.dictionaries(st.integers(0, len(frame) - 1), st.integers(0, 255), max_size=3)
    for place, byte in data.draw(changes).items():
        damaged[place] = byte
    decodes_whole_or_not_at_all(bytes(damaged))


@quick
@given(
    st.lists(st.tuples(st.text(max_size=1), st.sampled_from(["f8", "u1"]) | values, shapes))
    | values,
    st.integers(0, 3),
)
def test_any_listing_raises_only_malformed(listed, words):
    header = msgpack.packb({"type": "signals", "arrays": listed})
    prefix = struct.pack("<3sBI", b"DRL", 1, len(header))
    decodes_whole_or_not_at_all(prefix + header + bytes(-len(header) % 8 + 8 * words))


bounds = st.lists(st.floats() | integers, max_size=3) | values


@quick
@given(
    st.lists(
        st.fixed_dictionaries(
            {"name": st.just("a"), "kind": st.sampled_from(["box", "choice"]), "shape": shapes},
            optional={"low": bounds, "high": bounds, "neutral": bounds, "n": integers | values},
        )
        | values,
        max_size=2,
    )
    | values
)
def test_any_declaration_raises_only_solver_error(described):
    with contextlib.suppress(SolverError):
        again = describe_controls(read_controls(described))
        assert describe_controls(read_controls(again)) == again


def test_the_greeting_declares_its_controls():
    jet, gain, mode, valves = read_controls(HEADERS["hello"]["controls"]).values()
    assert (jet.low.tolist(), jet.high.tolist()) == ([[-1] * 3] * 2, [[1, 2, 3], [4, 5, 6]])
    assert (gain.shape, gain.high, mode.n, valves.shape) == ((), 0.5, 3, (2,))


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Box(1, 1), "low < high"),
        (lambda: Box(0, np.inf), "finite"),
        (lambda: Box(0, 1, shape=(0,)), "holds 1 to"),
        (lambda: Box(0, 1, neutral=2), "neutral value"),
        (lambda: Box(0, 1, shape=2, neutral=[0, 0, 0]), "neutral value"),
        (lambda: Choice(3, neutral=0.5), "neutral value"),
        (lambda: Choice(1), "2 to 65536"),
    ],
)
def test_a_bad_control_is_refused_where_it_is_written(declare, message):
    with pytest.raises(ValueError, match=message):
        declare()
