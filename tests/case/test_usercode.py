"""Loading a user's Python: each load is private, fresh, and stored with what it needs."""

import copy
import gc
import importlib
import inspect
import os
import subprocess
import sys
import textwrap
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from drlcouple import Error
from drlcouple.case.needs import task_files
from drlcouple.case.reading import load_case
from drlcouple.case.usercode import UserCode
from drlcouple.store.copies import copy_files


def write(folder, files):
    for name, text in ({"case.toml": ""} | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return load_case(folder / "case.toml")


def loaded(folder, files, name="f"):
    """It outlives its `UserCode`, as a learner's network does."""
    found = UserCode(write(folder, files)).find(f"task.py:{name}")
    gc.collect()
    return found


def store(case, target):
    (code := UserCode(case)).find("task.py:f")
    places = copy_files(task_files(case, code.seen()), case.folder, target)
    return {"task.py": target / places[Path("task.py")]}


def neighbours(value):
    return {
        "plain.py": f"X = {value}",
        "pack/__init__.py": "__all__ = ['starred']",
        "pack/starred.py": "from plain import X",
        "pack/inner/__init__.py": "from .deep import X",
        "pack/inner/deep.py": "from .. import starred\nX = starred.X",
        "pack/egg.py": "from . import hen\nfrom plain import X",
        "pack/hen.py": "from . import egg\nimport pack.egg as same\nassert same is egg",
        "space/part.py": f"X = {value}",
        "lib/added.py": f"X = {value}",
    }


LIB = "import sys, pathlib; lib = str(pathlib.Path(__file__).parent / 'lib')"
IMPORTS = [
    "from plain import X",
    "import pack.inner.deep; X = pack.inner.deep.X",
    "import pack.inner.deep as deep; X = deep.X",
    "from pack import inner; X = inner.X",
    "from pack.egg import X",
    "from space import part; X = part.X",
    "from .plain import X",
    "X = __import__('plain').X",
    "import importlib.util; X = importlib.import_module('space.part').X",
    "from importlib import import_module; X = import_module('.deep', 'pack.inner').X",
    "import importlib, plain; plain.X = 0; X = importlib.reload(plain).X",
    f"{LIB}; sys.path.insert(0, lib); from added import X",
    f"{LIB}; sys.path = [*sys.path, lib]; from added import X",
]


@pytest.mark.parametrize("line", IMPORTS)
@pytest.mark.parametrize("task", ["{}\ndef f(): return X", "def f(): {}; return X"])
def test_tasks_with_equal_module_names_work_side_by_side(tmp_path, monkeypatch, task, line):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    path = list(sys.path)
    cases = [
        write(tmp_path / str(n), neighbours(n) | {"task.py": task.format(line)}) for n in (1, 2)
    ]
    functions = [UserCode(case).find("task.py:f") for case in cases]
    assert [f() for f in functions * 2] == [1, 2, 1, 2]
    assert sys.path == path and not sys.dont_write_bytecode
    assert not {"task", "plain", "pack", "space", "added"} & sys.modules.keys()
    assert not [entry for entry in sys.path_importer_cache if str(tmp_path) in entry]
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_star_imports_the_submodules_that_a_package_lists(tmp_path):
    task = "from pack import *\ndef f(): return starred.X"
    assert loaded(tmp_path, neighbours(3) | {"task.py": task})() == 3


def test_two_loads_share_nothing_and_the_files_of_one_share_all(tmp_path):
    files = {
        "calls.py": "seen = []",
        "task.py": "def f():\n import calls\n calls.seen.append(0)\n return len(calls.seen)",
        "my.net.py": "from task import f",
    }
    one, two = (UserCode(write(tmp_path, files)) for _ in range(2))
    assert [code.find("task.py:f")() for code in (one, one, two, one)] == [1, 2, 1, 3]
    assert one.find("my.net.py:f") is one.find("task.py:f")


def test_the_callers_module_is_neither_used_nor_changed(tmp_path, monkeypatch):
    files = {"weights.py": "W = 1", "task.py": "import weights\ndef f(): return weights.W"}
    stored = store(case := write(tmp_path / "case", files), tmp_path / "run")
    (case.folder / "weights.py").write_text("W = 2")
    monkeypatch.syspath_prepend(case.folder)
    callers = importlib.import_module("weights")
    try:
        (case.folder / "weights.py").write_text("W = 3")
        assert UserCode(case).find("task.py:f")() == 3
        assert UserCode(case, stored).find("task.py:f")() == 1
        assert sys.modules["weights"] is callers and callers.W == 2
    finally:
        del sys.modules["weights"]


def test_installed_packages_win_unless_the_task_puts_a_folder_first(tmp_path, monkeypatch):
    write(tmp_path / "installed", {"rival.py": "", "unread.py": "X = 'installed'"})
    monkeypatch.syspath_prepend(tmp_path / "installed")
    files = dict.fromkeys(["numpy.py", "rival.py", "lib/json.py", "lib/time.py"], "1 / 0")
    task = f"{LIB}; sys.path.insert(0, lib)\nimport numpy, rival, json, time, unread"
    files |= {"lib/unread.py": "X = 'own'", "task.py": f"{task}\ndef f(): return unread.X"}
    assert loaded(tmp_path / "case", files)() == "own"
    del sys.modules["rival"]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("import absent", "No module named 'absent'"),
        ("import pack.absent", "No module named 'pack.absent'"),
        ("import plain.absent", "No module named 'plain.absent'"),
        ("from pack import absent", "cannot import name 'absent'"),
        ("from pack import broken", r"broken.py\", line 1, in <module>\n    import absent"),
        ("import garbled", r"garbled.py\", line 1(.|\n)*SyntaxError"),
    ],
)
def test_a_failure_shows_the_users_lines_alone(tmp_path, line, complaint):
    files = neighbours(1) | {"pack/broken.py": "import absent", "garbled.py": "def"}
    code = UserCode(write(tmp_path, files | {"task.py": f"def f(): {line}"}))
    for _ in range(2):
        with pytest.raises(Error, match=complaint) as caught:
            code.function("task.py:f")()
        assert line in str(caught.value) and "imports.py" not in str(caught.value)


def test_a_deleted_module_is_not_taken_from_an_earlier_load(tmp_path):
    earlier = loaded(tmp_path, {"pack/gone.py": "", "task.py": "def f(): from pack import gone"})
    earlier()
    (tmp_path / "pack/gone.py").unlink()
    with pytest.raises(ImportError, match="gone"):
        loaded(tmp_path, {})()


def test_dataclasses_and_torch_modules_work(tmp_path):
    import torch

    layers = """
        from __future__ import annotations
        import dataclasses, typing, torch

        Factor = float

        @dataclasses.dataclass
        class Gain:
            limit: typing.ClassVar[int] = 9
            factor: Factor = 2.0

        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.gain = Gain()
                assert typing.get_type_hints(Gain)["factor"] is float

            def forward(self, x):
                from plain import X
                return self.gain.factor * x + X
    """
    files = {"layers.py": layers, "plain.py": "X = 1", "task.py": "from layers import Net"}
    kind = loaded(tmp_path, files, "Net")
    loaded(tmp_path, files, "Net")
    gc.collect()
    assert copy.deepcopy(kind())(torch.ones(1)).item() == 3
    assert "class Net" in inspect.getsource(kind)
    assert torch.export.export(kind(), (torch.ones(1),)).module()(torch.zeros(1)).item() == 1


def test_numba_compiles_and_another_process_reads_its_cache(tmp_path):
    pytest.importorskip("numba")
    kernel = "import numba, numpy\n@numba.njit(cache=True)\ndef f(n): return numpy.ones(n).sum()"
    write(tmp_path, {"kernel.py": kernel, "task.py": "from kernel import f"})
    script = (
        f"from {UserCode.__module__} import UserCode\n"
        f"from {load_case.__module__} import load_case\n"
        "import sys; all = [UserCode(load_case(None)).find('task.py:f') for _ in sys.argv]\n"
        "print(all[-1](3), len(all[-1].stats.cache_hits))"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for more, hits in ((["second load"], "0"), ([], "1")):
        command = [sys.executable, "-c", script, *more]
        said = subprocess.check_output(command, cwd=tmp_path, env=env, text=True)
        assert said.split() == ["3.0", hits]


@pytest.mark.timeout(30)
def test_threads_get_whole_modules_and_never_deadlock(tmp_path):
    task = """
        import importlib, threading
        from concurrent.futures import ThreadPoolExecutor
        both = threading.Barrier(2)
        f = importlib.import_module
        with ThreadPoolExecutor() as pool:
            pool.submit(f, "plain").result()
    """
    files = {"task.py": task, "plain.py": "", "slow.py": "import time; time.sleep(0.1); X = []"}
    for one, other in (("egg", "hen"), ("hen", "egg")):
        files[f"{one}.py"] = f"import task; task.both.wait(); import {other}; X = 1"
    f = loaded(tmp_path, files)
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda name: f(name).X, ["slow"] * 4)
        assert all(other is first for other in others)
        assert list(pool.map(lambda name: f(name).X, ["egg", "hen"])) == [1, 1]


def test_a_thousand_loads_leave_nothing_behind(tmp_path):
    files = {"plain.py": "", "task.py": "import plain\ndef f(): pass"}
    cases = [write(tmp_path / str(n), files) for n in range(100)]

    def sizes():
        for _ in range(2):  # a load clears away what has been collected before it
            gc.collect()
            UserCode(cases[0]).find("task.py:f")
        gc.collect()
        return len(sys.modules), len(sys.path_importer_cache), len(gc.get_objects())

    before = sizes()
    functions = weakref.WeakSet(UserCode(case).find("task.py:f") for case in cases * 10)
    after = sizes()
    assert not functions and after[:2] == before[:2] and after[2] < before[2] + 100


def test_a_run_stores_the_neighbours_and_what_was_read(tmp_path):
    task = f"""
        {LIB}; sys.path.append(lib)
        import numpy, added, pack.inner
        table = numpy.loadtxt(pathlib.Path(__file__).parent / "data/table.txt")
        def f():
            import plain
            return added.X + pack.inner.X + plain.X + table
    """
    files = neighbours(1) | {"task.py": task, "data/table.txt": "4", "data/unread.txt": ""}
    case, run = write(tmp_path / "case", files), tmp_path / "run"
    assert store(case, run) == {"task.py": run / "task.py"}
    stored = {str(file.relative_to(run)) for file in run.rglob("*.*")}
    unused = {"data/unread.txt", "space/part.py"}
    assert stored == files.keys() - unused
    case.folder.rename(tmp_path / "moved")
    assert UserCode(case, {"task.py": run / "task.py"}).find("task.py:f")() == 7
