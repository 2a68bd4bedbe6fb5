"""A copy of a folder: its links, who may read it, and what is left of it after a run."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from drlcouple.case.reading import load_case
from drlcouple.errors import Error
from drlcouple.launch.preparation import prepare
from drlcouple.system.cache import fingerprint
from drlcouple.system.folders import copy_into, files_in, fresh_copy, remove_unchanged
from running import SMALL, toy, train_on, write_case


def lay_out(root, **tree):
    """`__` divides a path, and a text that begins with `->` is a link."""
    for name, text in tree.items():
        (path := root / name.replace("__", "/")).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(text[2:]) if text.startswith("->") else path.write_text(text)


def held(root):
    paths = (Path(here, name) for here, folders, files in os.walk(root) for name in folders + files)
    return {
        str(path.relative_to(root)): f"->{path.readlink()}"
        if path.is_symlink()
        else path.read_text()
        for path in paths
        if path.is_symlink() or path.is_file()
    }


def mode(path):
    return path.stat().st_mode & 0o777


@pytest.fixture
def public():
    """Unlike pytest's folders, one that everybody can reach."""
    mask = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)
    os.umask(mask)


def test_links_within_the_folder_are_kept_and_lead_into_the_copy(tmp_path):
    flow = tmp_path / "flow"
    lay_out(flow, a__mesh="a", a__b="->../b", b__mesh="b", b__a=f"->{flow}/a", b__top="->..")
    lay_out(flow, later="->a/made/soon", loop="->loop", quiet="->/dev/null")
    fresh_copy(flow, tmp_path / "copy")
    assert held(tmp_path / "copy") == held(flow) | {"b/a": "->../a"}
    assert fingerprint([flow]) == fingerprint([tmp_path / "copy"])
    assert flow / "a/b/mesh" in files_in(flow) and len(files_in(flow)) < 8

    (tmp_path / "parts").mkdir()
    (flow / "b/top").unlink()
    copy_into([flow / "a", flow / "b"], tmp_path / "parts")
    assert sorted(held(tmp_path / "parts").values()) == ["->../a", "->../b", "a", "b"]


def test_what_a_link_leads_to_outside_is_copied_once_and_never_written_through(tmp_path):
    lay_out(tmp_path, shared__mesh="cells", shared__back="->../flow", flow__own="own")
    lay_out(tmp_path / "flow", a="->../shared/mesh", b="->../shared", c="->../shared")
    fresh_copy(tmp_path / "flow", copy := tmp_path / "deep/copy")
    links = {"b/mesh": "->../a", "b/back": "->..", "c": "->b"}
    assert held(copy) == {"own": "own", "a": "cells"} | links
    before = fingerprint([tmp_path / "flow"])
    for name in ("a", "c/mesh", "c/back/own"):
        (copy / name).write_text("changed")
    assert fingerprint([tmp_path / "flow"]) == before
    (tmp_path / "shared/mesh").write_text("finer")
    assert fingerprint([tmp_path / "flow"]) != before


@pytest.mark.parametrize(("to", "cause"), [("../gone/x", "does not exist"), ("..", "holds the")])
def test_a_link_that_no_copy_can_keep_is_refused_before_there_is_a_run(tmp_path, to, cause):
    lay_out(tmp_path, flow__restart=f"->{to}")
    with pytest.raises(Error, match=f"solver.dir: .*restart is a link to {to}, which {cause}"):
        train_on(toy("Drift"), tmp_path / "run", solver__dir=str(tmp_path / "flow"), **SMALL)
    assert not (tmp_path / "run").exists()


def test_a_copy_is_as_private_as_its_source(public):
    lay_out(public, flow__open="", flow__key="", flow__keys__one="", home__licence="")
    lay_out(public, flow__licence="->../home/licence", home__flow__mesh="")
    for name, bits in {"flow/key": 0o400, "flow/keys": 0o550, "home": 0o700}.items():
        (public / name).chmod(bits)
    fresh_copy(public / "flow", copy := public / "copy")
    modes = [mode(copy / name) for name in (".", "open", "key", "keys", "licence")]
    assert modes == [0o755, 0o644, 0o600, 0o750, 0o600]
    for target, bits in {"out": 0o700, "home/beside": 0o755}.items():
        fresh_copy(public / "home/flow", public / target)
        assert mode(public / target) == bits


def test_a_template_is_as_private_as_all_that_it_was_prepared_from(public, monkeypatch):
    monkeypatch.setenv("DRLCOUPLE_CACHE", str(public / "cache"))
    lay_out(public, case__flow__run=f"cat {public}/wing > mesh", wing="secret")
    case = load_case(write_case(public / "case", "true", "dir = 'flow'\nprepare = 'sh run'"))
    assert mode(prepare(case, 1, public, public / "first").template) == 0o755
    (public / "wing").chmod(0o600)
    assert mode(prepare(case, 1, public, public / "second").template) == 0o700


def test_only_what_was_written_is_left_of_a_copy(tmp_path):
    flow, copy = tmp_path / "flow", tmp_path / "copy"
    lay_out(flow, constant__mesh="cells", state="old", link="->state", moved__file="kept")
    before = held(flow)
    fresh_copy(flow, copy)
    shutil.rmtree(copy / "moved")
    lay_out(copy, state="new", results__forces="1", moved=f"->{flow}/moved")
    remove_unchanged(copy, flow)
    assert held(copy) == {"state": "new", "results/forces": "1", "moved": f"->{flow}/moved"}
    assert held(flow) == before and not (copy / "constant").exists()


def test_a_run_leaves_its_solvers_output_and_no_copy_of_the_case(tmp_path):
    lay_out(tmp_path, flow__mesh="cells", flow__link="->mesh")
    command = ["sh", "-c", 'cat link > read; exec "$@"', "sh", *toy("Drift")]
    run = train_on(command, tmp_path / "run", solver__dir=str(tmp_path / "flow"), **SMALL)
    assert held(run / "solvers") == {"0/read": "cells", "1/read": "cells"}
    assert held(run / "template") == held(tmp_path / "flow")
