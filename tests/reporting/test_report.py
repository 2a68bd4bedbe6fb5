"""`report`: what the page says and draws, for runs in every state."""

import base64
import json
import shutil
import statistics
import subprocess
import sys
import tracemalloc
from html.parser import HTMLParser
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

import drlcouple
from drlcouple.reporting import curves, traces
from drlcouple.reporting.records import RunRecords
from drlcouple.store import trajectories
from drlcouple.task.episode import Plan
from drlcouple.task.trajectories import Trajectories
from running import python, rows, toy, train_on

SMALL = {"solver__count": 1, "agent__steps": 40, "agent__rollout_steps": 10, "agent__hidden": [4]}
NASTY = """<img src=x onerror=alert(1)>"'&amp; $\\x$ {{ 7*7 }} 圧力"""


class Page(HTMLParser):
    """The page as a browser takes it apart."""

    def __init__(self, file):
        super().__init__()
        self.tags, self.images, self.rows, self.text, self._in_cell = set(), {}, [], "", False
        self.feed(file.read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        assert not {"href", "onerror"} & attributes.keys()
        if "src" in attributes:
            kind, _, content = attributes["src"].partition(",")
            assert kind == "data:image/svg+xml;base64"
            self.images[attributes["alt"]] = ElementTree.fromstring(base64.b64decode(content))
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data

    def cells(self, first):
        return [[cell.strip() for cell in row[1:]] for row in self.rows if row[0] == first]


def value(cell):
    return float(cell.replace("−", "-").replace(",", ""))


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder, keys = tmp_path_factory.mktemp("seeds"), SMALL | {"task__episode_steps": 5}
    return [train_on(toy("Drift"), folder / f"s{n}", **keys, agent__seed=n) for n in range(2)]


@pytest.fixture
def copy(seeds, tmp_path):
    """Without trajectories, which take the longest to draw."""
    skipped = shutil.ignore_patterns("trajectories")
    return shutil.copytree(seeds[0], tmp_path / "copy", ignore=skipped)


def test_seeds_are_averaged_and_other_settings_set_apart(seeds, copy, tmp_path):
    header = json.loads((copy / "run.json").read_text())
    header["case"]["agent"]["gamma"] = 0.5
    del header["case"]["task"]["pinned"]  # as in an earlier version
    (copy / "run.json").write_text(json.dumps(header))
    page = Page(drlcouple.report(*seeds, seeds[0], copy, out=tmp_path))
    best = [max(float(row["return"]) for row in rows(run, "validation")) for run in seeds]
    [means] = page.cells("PPO, gamma = 0.99 mean ± s.d. of 2 runs")
    spread = statistics.stdev(best)
    shown = [value(part) for part in means[1].split("±")]
    assert shown == pytest.approx([statistics.fmean(best), spread], abs=0.05 * spread)
    results, ends, times = page.cells(f"{seeds[1].parent.name}/s1")
    assert results[:4] == ["1", "finished", "40", "8"]
    assert value(results[-2]) == pytest.approx(best[1], rel=1e-3)
    assert ends[1:] == ["8", "0", "0", "0"]
    assert sum(value(cell[:-1]) for cell in times[1:4]) == pytest.approx(100, abs=1.5)
    assert page.cells("agent.gamma") == [["0.99", "0.5"]]
    assert page.cells("agent.seed") == [["0, 1", "0"]]
    assert page.cells("numpy") == [[np.__version__] * 2]
    assert page.images.keys() == {
        *(
            f"{kind} return, by {x}"
            for kind in ("Training", "Validation")
            for x in ("steps", "time")
        ),
        *("Reward", "Control u", "Signal p[0]"),
    }
    assert "baseline 4" in page.text and "Constant throughout: Signal p[1] = 100000." in page.text
    assert str(tmp_path.parent) not in page.text and "unfinished" not in page.text


def test_users_text_stays_text_and_the_environment_stays_private(tmp_path):
    solver = (
        "import drlcouple, random, sys\nname = sys.argv[1]\n"
        "with drlcouple.connect({name: drlcouple.Choice(2, 6)}) as link:\n"
        "  for e in link:\n"
        "    e.params[name]\n"
        "    while e.exchange({name: [random.random()] * 6, 'reward': 1}): pass"
    )
    keys = {"solver__env": {"KEY": "hunter2", "PIN": 918273645}, "task__params": {NASTY: NASTY}}
    keys |= SMALL | {"task__per_agent": True, "task__episode_steps": 5}
    run = train_on(python(solver, NASTY), tmp_path / NASTY, **keys)
    code = "import drlcouple, sys; drlcouple.report(sys.argv[1]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-W", "error", "-c", code, run], check=True)
    page = Page(run / "report.html")
    assert {f"Control {NASTY}", f"Signal {NASTY}"} < page.images.keys()
    assert len(page.cells(NASTY)) == 3
    assert json.loads(page.cells("task.params")[0][0]) == {NASTY: NASTY}
    assert "script" not in page.tags and "hunter2" not in page.text and "918273645" not in page.text


def test_a_partners_environment_stays_private_too(copy):
    header = json.loads((copy / "run.json").read_text())
    partner = {"command": "./solid", "env": {"LICENCE": "hunter2"}}
    header["case"]["solver"]["precice"] = {"partners": {"Solid": partner}}
    (copy / "run.json").write_text(json.dumps(header))
    page = Page(drlcouple.report(copy))
    assert page.cells("solver.precice.partners.Solid.command") == [["./solid"]]
    assert "hunter2" not in page.text


def test_a_run_in_progress_is_reported_as_far_as_it_has_got(copy):
    lines = (copy / "episodes.csv").read_text().splitlines()
    text = "\r\n".join([*lines[:4], lines[4][:9]])  # the last row is half written
    (copy / "episodes.csv").write_bytes(text.encode("utf-8-sig"))
    for name in ("summary.json", "validation.csv", "best.safetensors"):
        (copy / name).unlink()
    page = Page(drlcouple.report(copy))
    assert page.cells("copy")[0][1:4] == ["unfinished, 37%", "15", "3"]
    assert list(page.images) == ["Training return, by steps", "Training return, by time"]

    for path in copy.iterdir():  # before the first solver has joined
        if path.name != "run.json":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    page = Page(drlcouple.report(copy))
    assert "This run is unfinished" in page.text and not page.images


def test_where_episodes_never_end_the_reward_is_drawn(tmp_path):
    run = train_on(toy("Counter"), tmp_path / "run", **SMALL)
    assert "Mean reward of a step, by time" in Page(drlcouple.report(run)).images
    assert RunRecords.read(run, "").rewards()[["reward", "total_steps"]][-1].tolist() == (1, 40)


def test_a_million_episodes_make_a_small_page(copy):
    block = "0,0,5,-1,truncated,{0},{0},0,0\n" * 998 + "0,0,2,-9,diverged,{0},{0},0,0\n"
    block += "0,0,1,1e9,lost,{0},{0},0,0\n"
    header = (copy / "episodes.csv").read_text().splitlines(keepends=True)[0]
    (copy / "episodes.csv").write_text(header + "".join(map(block.format, range(1000))))
    file = drlcouple.report(copy)
    assert file.stat().st_size < 400_000
    results, ends, _ = (page := Page(file)).cells("copy")
    assert ends[1:] == ["998,000", "0", "1,000", "1,000"]
    assert value(results[5]) == pytest.approx(-(998 + 9) / 999, abs=1e-3)
    assert "Share of episodes that ended as diverged" in page.images


def test_the_spread_covers_only_what_every_seed_has_reached():
    x = np.arange(1.0, 11)
    long, short = curves.smoothed(x, x), curves.smoothed(x[:4], 3 * x[:4])
    assert [list(column) for column in curves.over_seeds([long, short])] == [
        [1, 2, 3, 4],
        [2, 4, 6, 8],
        [1, 2, 3, 4],
        [3, 6, 9, 12],
    ]
    many = curves.smoothed(np.arange(10_000.0), np.arange(10_000.0) % 100)
    assert len(many.x) == 100
    assert np.allclose(np.array(many[1:]).T, [49.5, 9.9, 89.1])


def test_episodes_of_unequal_length_and_shape_with_gaps_are_drawn(copy):
    (copy / "trajectories").mkdir()
    for side, steps, agents in (("policy", 1, 1), ("baseline", 9, 7)):
        field = np.random.default_rng(0).normal(size=(steps, agents, 2))
        field[0, 0] = np.inf
        columns = {"signals/f": field, "signals/gone": np.full(steps, np.nan)}
        columns |= {"signals/empty": np.zeros((steps, 0)), "rewards": field[..., 0].squeeze()[None]}
        np.savez(copy / "trajectories" / side, **columns)
    drawn = traces.trace_charts(RunRecords.read(copy, ""), "#000000")
    titles = ["Reward, the mean of the agents", "Signal gone", "Signal f[…, 0]", "Signal f[…, 1]"]
    assert [chart.title for chart in drawn.charts] == titles


@pytest.mark.parametrize("name", ["episodes.csv", "summary.json", "trajectories/policy.npz"])
def test_a_damaged_file_is_named(copy, name):
    (copy / name).parent.mkdir(exist_ok=True)
    (copy / name).write_text("not\nthis\n")
    with pytest.raises(drlcouple.Error, match=f"{name} is damaged"):
        drlcouple.report(copy)


def test_only_a_page_is_ever_overwritten(copy):
    with pytest.raises(drlcouple.Error, match=r"is not a \.html file"):
        drlcouple.report(copy, out=copy / "episodes.csv")
    with pytest.raises(drlcouple.Error, match="is not a run folder"):
        drlcouple.report(copy.parent)


def test_the_page_tells_what_the_baseline_held_and_marks_blow_ups_and_short_episodes(copy):
    steps = RunRecords.read(copy, "").policy_steps
    validations = (
        f"total_steps,return,baseline_return,seconds,diverged,short\n{steps},-1,-2,1,2,3\n"
    )
    (copy / "validation.csv").write_text(validations)
    with (copy / "episodes.csv").open("a") as file:
        file.write("8,0,2,-9,terminated,42,9,0,1\n")
    results, ends, _ = (page := Page(drlcouple.report(copy))).cells("copy")
    assert results[-1] == "2 diverged, 3 short" and ends[1:] == ["8", "1", "0", "0", "1"]
    assert "×: with a diverged or short episode" in page.text
    assert "The baseline holds u = 4" in page.text


def test_a_validations_record_is_bounded_and_the_page_says_what_it_lacks(copy):
    plan = Plan("validate", (0, 0), 10**9)
    record, episode = Trajectories([plan], 4096), SimpleNamespace(plan=plan)
    signals = {f"line{n}": np.ones(4096) for n in range(20)} | {"field": np.ones(5000)}
    signals |= {f"x{n}": np.zeros(()) for n in range(100)}
    tracemalloc.start()
    for number in range(2000):
        step = {"decision": SimpleNamespace(controls={"u": np.ones(1)}), "reward": np.ones(1)}
        growing = {"front": np.ones(number % 3)}
        record.stepped(episode, SimpleNamespace(signals=signals | growing, **step))
    columns, peak = record.columns(plan), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 and 1000 < len(columns["signals/x0"]) == len(columns["rewards"]) < 2000
    trajectories.write(copy, "policy", columns)
    text = Page(drlcouple.report(copy)).text
    assert "eval --save does: Signal field; Signal front; Signal line0; " in text
    assert f"the policy's steps after {len(columns['rewards']):,}, of 2,000." in text


def test_the_page_is_as_private_as_the_settings_that_it_shows(copy):
    (copy / "run.json").chmod(0o600)
    assert drlcouple.report(copy).stat().st_mode & 0o777 == 0o600
