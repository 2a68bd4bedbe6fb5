"""`init --example`."""

from drlcouple.system.shipped import examples
from running import cli


def test_the_examples_are_listed_with_their_titles():
    lines = cli("init", "--example").stdout.splitlines()
    assert [line.split()[0] for line in lines[:-2]] == examples()
    assert lines[examples().index("cylinder")].split(None, 1) == [
        "cylinder",
        "A cylinder with jets",
    ]


def test_an_example_is_copied_and_overwrites_nothing(tmp_path):
    done = cli("init", "--example", "minimal-c", "my wake", cwd=tmp_path)
    assert "drlcouple check 'my wake/case.toml'" in done.stdout
    (case := tmp_path / "my wake/case.toml").write_text("# mine")

    again = cli("init", "--example", "minimal-c", "my wake", cwd=tmp_path)
    assert again.returncode == 1 and "already has" in again.stderr
    assert case.read_text() == "# mine"
