"""A run with `task.design` keeps every design that it evaluates, and names the best."""

import functools
import json
import subprocess

import numpy as np
import pytest

import drlcouple
from benchmarks.landscapes import LANDSCAPES
from benchmarks.runs import script
from drafter import ODD
from drlcouple import Error
from drlcouple.agent import agent_names
from drlcouple.case.reading import load_case
from drlcouple.check import check_case
from drlcouple.cli.policies import _designs
from drlcouple.store.designs.ranking import Ranking, announcement
from drlcouple.store.designs.table import Row
from drlcouple.store.run import Run
from pages import blocks, typed
from running import CLI, dotted, python, rows, solver, train_on, wait_until, write_case

drafter = functools.partial(solver, "drafter")


def optimise(problem, out, **keys):
    return train_on(drafter(problem), out, **{"task__design": True, "agent__steps": 40} | keys)


def test_the_example_in_the_docs_finds_its_optimum(tmp_path):
    (tmp_path / "solver.py").write_text(blocks("design.md", "python")[0])
    (tmp_path / "case.toml").write_text(blocks("design.md", "toml")[0])
    done = typed(blocks("design.md", "sh")[0], tmp_path)
    assert not done.stderr
    best = drlcouple.best_design(run := tmp_path / "run")
    x, y = best["design"]["position"]
    assert (x, y) == pytest.approx((2, -0.5), abs=0.03)
    assert best["value"] == pytest.approx(-1 - (x - 2) ** 2 - (y + 0.5) ** 2, abs=1e-12)
    assert best["evaluations"] == len(rows(run, "designs")) == 310  # none of them from `eval`
    assert json.loads((run / "summary.json").read_text())["best_design"] == best
    words = f"position = [{x:.6g}, {y:.6g}]"
    assert f"Best design of 310 evaluations: {words}, value {best['value']:.6g}\n" in done.stdout
    assert "-3 to 5, -2 to 2" in done.stdout
    assert "Found no fault." in done.stdout and "The policy's design: position = [" in done.stdout
    page = (run / "report.html").read_text()
    assert words in page and "Best value so far" in page
    assert Run(run).case().agent.rollout_steps == 10


def test_the_defaults_beat_random_search(tmp_path):
    _, cost, size, bound = LANDSCAPES["trid"]
    run = train_on(script("landscapes.py", "trid"), tmp_path / "run", task__design="x")
    drawn = np.random.default_rng(0).uniform(-bound, bound, (310, size))
    assert -drlcouple.best_design(run)["value"] < min(map(cost, drawn)) / 5


def test_the_defaults_lie_beneath_the_users_keys_and_only_in_one_step():
    def agent(count=2, **keys):
        return load_case(None, {"task.design": True} | dotted(keys)).resolved(count).agent

    assert (agent().steps, agent().rollout_steps, agent(32).rollout_steps) == (300, 10, 32)
    own = agent(agent__steps=50, agent__ppo__clip=0.1, agent__rollout_steps=5)
    assert (own.steps, own.clip, own.rollout_steps, own.max_kl) == (50, 0.1, 5, 1)
    assert agent(task__episode_steps=17) == agent(task__design=False)
    assert agent(task__design=False).steps == 50_000
    assert {agent(agent__algo=algo).steps for algo in agent_names()} == {300}
    assert load_case(None, {"task.design": True}, learning=False).agent.steps == 300
    with pytest.raises(Error, match="only a design in one step"):
        agent(task__observe=[], task__episode_steps=2)


def test_every_healthy_design_is_kept_and_none_is_bootstrapped(tmp_path, rollouts):
    run = optimise("cliff", tmp_path / "run", agent__steps=200, agent__gamma=0.9)
    assert all(segment.final.all() for rollout in rollouts for segment in rollout)
    designs, episodes = rows(run, "designs"), rows(run)
    healthy = {row["seed"]: row["return"] for row in episodes if row["end"] == "terminated"}
    assert 100 < len(healthy) < len(episodes) == 200
    assert {row["seed"]: row["value"] for row in designs if row["purpose"] == "train"} == healthy
    assert {row["purpose"] for row in designs} == {"train", "validate", "baseline"}
    assert all(float(row["value"]) == 100 + float(row["design/x[0]"]) for row in designs)
    assert 103.8 < drlcouple.best_design(run)["value"] <= 104
    result = drlcouple.evaluate(run, episodes=2, constants=[{"x": 5}])
    assert result["value"] == result["return"] == 100 + result["design"]["x"][0]
    assert (result["baseline_design"], result["baseline_value"]) == ({"x": [0, 0]}, 100)
    assert result["constants"][0]["design"] is result["constants"][0]["value"] is None
    assert drlcouple.load_policy(run)({})["x"].tolist() == pytest.approx(result["design"]["x"])


def test_each_set_of_conditions_has_its_own_best_design(tmp_path):
    (tmp_path / "task.py").write_text(
        "def draw(seed, purpose):\n    return {'Re': [10, 40][seed // 3 % 2], 'note': '=a,\\n'}"
    )
    keys = {"task__params": f"{tmp_path}/task.py:draw", "agent__validate_episodes": 6}
    run = optimise("tuned", tmp_path / "run", agent__steps=300, **keys)
    best = drlcouple.best_design(run)
    assert [one["conditions"] for one in best["by_conditions"]] == [
        {"Re": re, "note": "=a,\n"} for re in (10, 40)
    ]
    assert [one["value"] for one in best["by_conditions"]] == pytest.approx([10, 40], abs=0.01)
    assert "may not compare" in announcement(best) and not best["noise"]
    policy = drlcouple.load_policy(run)
    assert [policy({"Re": re})["x"][0] for re in (10, 40)] == pytest.approx([1, 4], abs=0.7)
    result = drlcouple.evaluate(run, episodes=6)
    assert result["design"] is None and _designs(result).count("under Re = ") == 6


def test_conditions_may_be_long_lists(tmp_path):
    profile = np.random.default_rng(0).random(7000).tolist()
    run = optimise("cliff", tmp_path / "run", agent__steps=10, task__params={"inflow": profile})
    assert drlcouple.best_design(run)["conditions"] == {"inflow": profile}


def test_moves_are_kept_but_not_the_run_up_to_a_blow_up(tmp_path):
    keys = {"task__design": "at", "task__episode_steps": 6, "agent__rollout_steps": 30}
    run = optimise("moves", tmp_path / "run", agent__steps=90, **keys)
    designs = rows(run, "designs")
    assert all(float(row["value"]) == 10 + float(row["design/at[0]"]) for row in designs)
    seeds = [row["seed"] for row in designs if row["purpose"] == "train"]
    counts = {(row["end"], seeds.count(row["seed"])) for row in rows(run)}
    assert max(float(row["return"]) for row in rows(run) if row["end"] == "diverged") < 12
    assert counts == {("truncated", 6), ("diverged", 1), ("diverged", 2)}
    assert drlcouple.best_design(run)["value"] == max(float(row["value"]) for row in designs)
    for episode in drlcouple.evaluate(run, episodes=3)["episodes"]:
        at = episode["design"] and episode["design"]["at"]
        assert episode["value"] == (None if episode["end"] == "diverged" else 10 + at[0])


def test_names_stay_text_and_choices_stay_whole_numbers(tmp_path):
    run = optimise("odd", tmp_path / "run")
    design = drlcouple.best_design(run)["design"]
    assert [np.shape(design[name]) for name in ODD] == [(), (2, 2), (1,), ()]
    assert repr(design["=1+1"]) == "2" and type(design[ODD[1]][1][0]) is int
    assert all(name[0].isalpha() for name in rows(run, "designs")[0])
    assert type(drlcouple.load_policy(run)({})["=1+1"]) is int
    train_on(drafter("odd"), run, resume=True, agent__steps=50)
    assert sum(row["purpose"] == "train" for row in rows(run, "designs")) == 50
    page = drlcouple.report(run).read_text()
    assert "a,&#34;b&#34;" in page and 'a,"b"' not in page


def test_a_design_of_many_agents_is_worth_their_mean_reward(tmp_path):
    best = drlcouple.best_design(optimise("flock", tmp_path / "run", task__per_agent=True))
    assert best["value"] == np.mean(best["design"]["x"]) > 0


def test_a_kill_costs_no_row(tmp_path):
    run, file = tmp_path / "run", tmp_path / "run" / "designs.csv"
    write_case(tmp_path, drafter("cliff"), "count = 2\n[task]\ndesign = true")
    server = subprocess.Popen([*CLI, "train", tmp_path, "--out", run, "--steps", "1e6"])
    try:
        wait_until(lambda: file.exists() and file.read_text().count("\n") > 40)
    finally:
        server.kill()
        server.wait()
    before = rows(run, "designs")
    ended = {row["seed"] for row in rows(run) if row["end"] == "terminated"}
    assert ended <= {row["seed"] for row in before}
    with file.open("a") as stream:
        stream.write("999,train,3,1,0.1,1e9,{},1.0,2")  # as a power cut leaves it
    assert drlcouple.best_design(run)["evaluations"] == len(before)
    steps = Run(run).checkpoint(last=True).facts.steps + 20
    drlcouple.train(run, resume=True, steps=steps)
    after = rows(run, "designs")
    assert after[: len(before)] == before and len(after) > len(before)
    assert [int(row["evaluation"]) for row in after] == list(range(1, len(after) + 1))
    best = json.loads((run / "summary.json").read_text())["best_design"]
    assert best["value"] == max(float(row["value"]) for row in after) <= 104
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))  # a spreadsheet
    assert drlcouple.best_design(run) == best
    file.write_bytes(file.read_bytes() + b"1,2\n")
    with pytest.raises(Error, match=f"designs.csv is damaged in line {len(after) + 2}"):
        drlcouple.best_design(run)


def test_one_lucky_value_does_not_beat_a_design_that_did_well_many_times():
    def best(*tried):
        made = (Row(n, "train", 0, n, 0, value, "{}", (x,)) for n, (x, value) in enumerate(tried))
        return Ranking(["design/x"], made).best()

    noisy = best(*[(0, 4.0), (0, 6.0)] * 8, (1, 6.2))
    assert (noisy["design"], noisy["value"], noisy["repeats"]) == ({"x": 0}, pytest.approx(5), 16)
    assert noisy["noise"] == pytest.approx((16 / 15) ** 0.5) and "leans high" in announcement(noisy)
    exact = best(*[(0, 5.0)] * 16, (1, 5.001))
    assert exact["design"] == {"x": 1} and "noisy" not in announcement(exact)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"task__design": ["feild"]}, "'feild' is no control.*did you mean field"),
        ({"task__design": ["field"]}, "field has 257 values, and a design has from 1 to 256"),
        ({"task__reward": "gain"}, "it sent no signal 'gain'"),
    ],
)
def test_a_design_that_cannot_be_read_stops_a_run_and_a_check(tmp_path, temporary, keys, words):
    with pytest.raises(Error, match=words):
        optimise("wide", tmp_path / "run", **keys)
    with pytest.raises(Error, match="holds no design"):
        drlcouple.best_design(tmp_path / "run")
    with pytest.raises(Error, match=words):
        check_case(Run(tmp_path / "run").case())


def test_check_finds_a_value_without_effect_and_only_notes_a_blow_up(temporary):
    def said(problem, **keys):
        keys = {"solver.command": drafter(problem), "task.design": True} | dotted(keys)
        return [(f.level, f.what + f.advice) for f in check_case(load_case(None, keys)).findings]

    (note, blows), (fault, idle) = said("cliff")
    assert note == "note" and "x at its upper bound" in blows
    assert fault == "fault" and "x[1] has no effect" in idle
    [(fault, neutral)] = said("cliff", task__neutral={"x": 5})
    assert fault == "fault" and "Set task.neutral" in neutral
    [(_, idle)] = said("tuned", task__params={"Re": 10})  # a constant Re is no dead probe
    assert "x[1] has no effect" in idle


def test_a_design_that_gets_no_value_counts_as_diverged_and_not_as_zero(tmp_path):
    run = optimise("skipper", tmp_path / "run", agent__steps=100)
    ends = {row["end"] for row in rows(run)}
    assert ends == {"terminated", "diverged"} and all(float(r["return"]) < -95 for r in rows(run))
    result = drlcouple.evaluate(run, overrides={"task.neutral.x": [5, 0]})
    assert {episode["end"] for episode in result["baseline_episodes"]} == {"diverged"}
    assert result["baseline_return"] < -96


def test_a_design_that_is_always_lost_counts_as_one_that_cannot_be_solved(tmp_path):
    keys = {"task__design": True, "solver__count": 1, "agent__steps": 20, "agent__noise": 0.5}
    code = """if True:
        import os, drlcouple
        with drlcouple.connect({"x": drlcouple.Box(-1, 1)}) as link:
            for episode in link:
                if controls := episode.exchange({}):
                    if controls["x"] > 0.3:
                        os.kill(os.getpid(), 9)  # as for want of memory
                    episode.exchange({"reward": controls["x"]})
    """
    run = train_on(python(code), tmp_path / "run", **keys)
    lost, diverged = ([r["seed"] for r in rows(run) if r["end"] == e] for e in ("lost", "diverged"))
    assert lost[::2] == lost[1::2] == diverged != []
    result = drlcouple.evaluate(run, episodes=2, constants=[{"x": 1}])
    assert [episode["end"] for episode in result["constants"][0]["episodes"]] == ["diverged"] * 2


def test_conditions_are_listed_by_size():
    given = [json.dumps({"Re": re}) for re in (100, -5, 10, 40.5)]
    made = (Row(1, "train", 0, 1, 0, 1.0, conditions, (0,)) for conditions in given)
    listed = Ranking(["design/x"], made).best()["by_conditions"]
    assert [one["conditions"]["Re"] for one in listed] == [-5, 10, 40.5, 100]


def test_rare_solvable_designs_stop_a_run_only_until_the_first(tmp_path):
    keys = {"task__design": True, "solver__count": 1, "agent__steps": 150, "agent__epochs": 1}
    with pytest.raises(Error, match=r"30 episodes in a row(.|\n)*lower agent\.noise"):
        train_on(drafter("needle", 0.001), tmp_path / "never", **keys)
    # The first failures stay within the limit, and later ones do not.
    keys |= {"agent__learning_rate": 1e-9, "agent__noise_learning_rate": 1e-9}
    run = train_on(drafter("needle", 2), tmp_path / "rare", **keys, solver__max_failures=15)
    assert "d" * 15 in "".join(row["end"][0] for row in rows(run))


def test_check_takes_a_small_solvable_region_and_a_nan_for_what_they_are():
    keys = {"solver.command": drafter("needle", 1), "task.design": True}
    result = check_case(load_case(None, keys, learning=False))
    assert {finding.level for finding in result.findings} == {"note"}
    assert "observed at the start" in result.text


def test_a_misspelt_design_can_be_mended_and_another_design_solved(tmp_path):
    with pytest.raises(Error, match=r"--set task\.design"):
        optimise("cliff", run := tmp_path / "run", task__design="y")
    drlcouple.train(run, resume=True, overrides={"task.design": "x"})
    assert drlcouple.best_design(run)["evaluations"] > 20
    with pytest.raises(Error, match="cannot change"):
        drlcouple.train(run, resume=True, overrides={"task.design": True})
    result = drlcouple.evaluate(run, overrides={"task.neutral.x": [2, -0.5]})
    assert (result["baseline_design"], result["baseline_value"]) == ({"x": [2, -0.5]}, 102)
