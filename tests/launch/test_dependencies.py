"""A preparation is reused until anything that it reads changes, wherever that lies."""

import json
import os

import pytest

from drlcouple.case.reading import load_case
from drlcouple.errors import Error
from drlcouple.launch import conda
from drlcouple.launch.preparation import prepare
from running import SMALL, toy, train_on, write_case

PYTHON = "{python} -B {case}/make.py"
WRITE = "\nopen('mesh', 'w').write(str(size))"
HERE = "from pathlib import Path\nhere = Path(__file__).parent\n"
# The command, the files with SIZE in the one that is edited, and with ROOT for the test's folder
WAYS = {
    "module": (
        PYTHON,
        {
            "make.py": f"from a import size{WRITE}",
            "a.py": "from b.c import size",
            "b/c.py": "size = SIZE",
        },
    ),
    "module elsewhere": (
        PYTHON,
        {
            "make.py": f"import sys\nsys.path.append('ROOT/lib')\nfrom a import size{WRITE}",
            "../lib/a.py": "size = SIZE",
        },
    ),
    "module on the path": ("{python} -B -m tool", {"../site/tool.py": f"size = SIZE{WRITE}"}),
    "folder above": (
        PYTHON,
        {
            "make.py": f"{HERE}size = (here.parent / 'data' / 'x').read_text(){WRITE}",
            "../data/x": "SIZE",
        },
    ),
    "computed name": (
        PYTHON,
        {
            "make.py": f"{HERE}size = (here / f'wing{{1 + 1}}.stl').read_text(){WRITE}",
            "wing2.stl": "SIZE",
        },
    ),
    "name with spaces": (
        PYTHON,
        {"make.py": f"{HERE}size = (here / 'a b').read_text(){WRITE}", "a b": "SIZE"},
    ),
    "sourced": (
        "sh {case}/make",
        {"make": '. "$(dirname "$0")"/../sizes\necho $size > mesh', "../sizes": "size=SIZE"},
    ),
    "variable": ("sh run", {"flow/run": "cp ${SHARED:?}/x mesh", "../shared/x": "SIZE"}),
    "case as argument": ("sh run {case}", {"flow/run": "cp $1/geometry mesh", "geometry": "SIZE"}),
    "included": (
        "cpp -P dict mesh",
        {"flow/dict": '#include "ROOT/a"', "../a": '#include "b"', "../b": "SIZE"},
    ),
    "program": ("sh -c mesher", {"../bin/mesher": "#!/bin/sh\necho SIZE > mesh"}),
}


@pytest.fixture
def case(tmp_path, monkeypatch):
    (folder := tmp_path / "work/case").joinpath("flow").mkdir(parents=True)
    monkeypatch.setenv("DRLCOUPLE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SHARED", str(folder.parent / "shared"))
    monkeypatch.setenv("PYTHONPATH", str(folder.parent / "site"))
    monkeypatch.setenv("PATH", str(folder.parent / "bin"), prepend=os.pathsep)
    return folder


def prepared(case, command, kept=None):
    keys = f"command = 'true'\ndir = 'flow'\nprepare = {json.dumps(command)}"
    (case / "case.toml").write_text(f"[solver]\n{keys}")
    return prepare(load_case(case, learning=False), 1, case.parents[1], kept).template


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_to_what_it_reads_prepares_again_and_no_other_does(case, way):
    command, files = WAYS[way]
    for size in "12":
        for name, text in files.items():
            (case / name).parent.mkdir(exist_ok=True)
            (case / name).write_text(text.replace("SIZE", size).replace("ROOT", str(case.parent)))
            (case / name).chmod(0o755)
        folder = prepared(case, command)
        assert (folder / "mesh").read_text().strip() == size
        for name in ("task.py", "train.log"):
            (case / name).write_text(size)
        assert prepared(case, command) == folder


def test_a_variable_that_it_reads_counts(case, monkeypatch):
    (case / "make.py").write_text(f"import os\nsize = os.environ['cells']{WRITE}")
    for size in "12":
        monkeypatch.setenv("cells", size)
        assert (prepared(case, PYTHON) / "mesh").read_text() == size


def test_what_it_writes_outside_is_no_input_until_someone_else_edits_it(case):
    (case / "flow/run").write_text(f"echo >> {case}/history")
    for edit, times in [(None, 1), (None, 1), ("flow/dict", 2), (None, 2), ("history", 2)]:
        if edit:
            (case / edit).write_text("\n")
        prepared(case, "sh run")
        assert len((case / "history").read_text()) == times


def test_pips_local_requirements_belong_to_the_environment(case, monkeypatch):
    (tool := case / "tool").write_text('#!/bin/sh\nmkdir "$7"')
    tool.chmod(0o755)
    monkeypatch.setattr(conda, "conda_tool", lambda: str(tool))
    (file := case / "environment.yml").write_text("dependencies:\n  - pip:\n    - -r a.txt\n")
    (case / "a.txt").write_text("numpy\n-r flow/b.txt\n")
    prefixes = []
    for version in "112":
        (case / "flow/b.txt").write_text(f"gmsh=={version}")
        prefixes.append(conda.conda_environment(file, os.environ)["CONDA_PREFIX"])
    assert prefixes[0] == prefixes[1] != prefixes[2]
    assert f"- -r {case}/a.txt" in (type(case)(prefixes[0]).parent / "environment.yml").read_text()


def test_resuming_names_an_edit_to_what_the_preparation_imported(case):
    (case / "make.py").write_text(f"from cells import size{WRITE}")
    (case / "cells.py").write_text("size = 1")
    write_case(case, toy("Drift"), f"prepare = '{PYTHON}'")
    run = train_on(toy("Drift"), case / "run", case=case, **SMALL)
    (case / "cells.py").write_text("size = 2")
    with pytest.raises(Error, match=r"cells\.py"):
        train_on(toy("Drift"), run, case=case, resume=True, agent__steps=50)


def test_a_stray_word_does_not_lead_on_through_the_disk(case):
    for name, text in {"notes/list": f"{case.parent}/thesis", "thesis": ""}.items():
        (case.parent / name).parent.mkdir(exist_ok=True)
        (case.parent / name).write_text(text)
    (case / "flow/run").write_text(f"echo see {case.parent}/notes")
    folder = prepared(case, "sh run")
    (case.parent / "thesis").write_text("draft")
    assert prepared(case, "sh run") == folder
