"""The cache is private and bounded, and spares what is in use."""

import os
import subprocess
import sys

import pytest

HOLD = """
import sys
from drlcouple import cached

for name in sys.argv[2:]:
    def make(folder):
        with (folder / name).open("w") as file:
            file.truncate(int(sys.argv[1]))  # which takes no room on the disk
    cached("flows", [name], make)
print(flush=True)
sys.stdin.read()
"""
LARGE = 1 << 29


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DRLCOUPLE_CACHE", str(tmp_path))
    return tmp_path / "flows"


def use(size, names):
    subprocess.run([sys.executable, "-c", HOLD, str(size), *names], input=b"", check=True)


def kept(home):
    return "".join(sorted(file.name for file in home.glob("*/*")))


def test_the_last_used_stay_and_those_in_use(home):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, str(LARGE), "a"], **pipes) as holder:
        holder.stdout.readline()
        use(LARGE, "bcdefghijk")
        assert kept(home) == "abcdefghijk"
        for age, name in enumerate(kept(home)):
            os.utime(next(home.glob(f"*/{name}")).parent.with_suffix(".done"), (age, age))
        use(LARGE, "bl")
        assert kept(home) == "abfghijkl"
    use(LARGE, "m")
    assert kept(home) == "bghijklm"
    assert home.stat().st_mode & 0o777 == 0o700


def test_small_ones_stay_while_there_is_room(home):
    use(1000, "abcdefghijk")
    use(1000, "l")
    assert kept(home) == "abcdefghijkl"
