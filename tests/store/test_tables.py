"""A run's CSV tables, and how the journal fills them."""

import contextlib

import pytest

from drlcouple import Error
from drlcouple.store import journal, tables


def test_columns_are_read_and_written_by_name(tmp_path):
    text = 'seconds,note,"return",baseline_return,total_steps\r\n0.5,"a,b",-1,-2,1e1\r\n\r\n7,cu'
    (tmp_path / "validation.csv").write_bytes(text.encode("utf-8-sig"))
    first = {"total_steps": 10, "return": -1.0, "baseline_return": -2.0, "seconds": 0.5}
    first |= {"diverged": 0, "short": 0}
    with contextlib.closing(tables.Writer(tmp_path, "validation")) as writer:
        writer.add(second := first | {"total_steps": 20, "return": 0.1})
    assert repr(list(tables.rows(tmp_path, "validation"))) == repr([first, second])


@pytest.mark.parametrize(
    ("line", "message"), [("1,x,2,3", " in line 4"), ("1,2", " in line 4"), ("nan,1,2,3", ":")]
)
def test_a_damaged_row_is_named(tmp_path, line, message):
    lines = [",".join(tables.COLUMNS["validation"][:4]), "1,2,3,4", "", line, "1,2,3,4\n"]
    (tmp_path / "validation.csv").write_text("\n".join(lines))
    with pytest.raises(Error, match=f"validation.csv is damaged{message}"):
        list(tables.rows(tmp_path, "validation"))


def test_a_week_of_rewards_makes_a_small_table(tmp_path, monkeypatch):
    minute = 0
    monkeypatch.setattr(journal.time, "monotonic", lambda: 1000 + 60.0 * minute)
    with contextlib.closing(journal.Journal(tmp_path)) as log:
        for minute in range(7 * 24 * 60):
            log.scalars("train", {"reward": minute % 2}, minute)
    rewards = tables.read(tmp_path, "rewards")
    assert len(rewards) < 2500
    assert rewards[-1][["total_steps", "seconds"]].tolist() == (minute, 60 * minute)
    assert rewards["reward"][-100:-1] == pytest.approx(0.5, abs=0.05)
