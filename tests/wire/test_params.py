"""Which uses of `episode.params` count as reading."""

import copy
import json
import pickle

import pytest

from drlcouple.wire.params import Params


def call(**keywords):
    return keywords


@pytest.mark.parametrize(
    ("use", "names"),
    [
        (lambda p: (p["a"], len(p), repr(p), sorted(p), p == {}), "a"),
        (lambda p: p.get("a"), "a"),
        (lambda p: "a" in p, "a"),
        (lambda p: p.pop("a"), "a"),
        (lambda p: p.setdefault("a", 0), "a"),
        (lambda p: "{a}".format_map(p), "a"),
        (lambda p: call(**p), "ab"),
        (lambda p: {"a": 0} | p, "ab"),
        (lambda p: p | {"c": 0}, "ab"),
        (lambda p: [*p.values()], "ab"),
        (lambda p: p.copy(), "ab"),
        *((whole, "ab") for whole in (dict, json.dumps, copy.copy, copy.deepcopy, pickle.dumps)),
    ],
)
def test_what_reads_a_parameter(use, names):
    read = set()
    use(Params({"a": 1, "b": 2}, read))
    assert read == set(names)
