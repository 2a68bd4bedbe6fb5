"""Train through faults of every kind, and compare with a run that is left alone."""

import contextlib
import csv
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import fragile
from benchmarks.figures import table
from benchmarks.runs import scratch, script
from drlcouple.evaluation.evaluate import evaluate

SOLVERS = 3
SIGNALS = {
    "solver kill": signal.SIGKILL,
    "stop": signal.SIGSTOP,
    "NaN": fragile.NAN,
    "cut link": fragile.CUT,
    "spike": fragile.SPIKE,
    "exit 0": fragile.EXIT,
    "hang at start": signal.SIGKILL,
}
RESTARTS = ("server kill", "hang after resume", "damaged checkpoint")
_BLOW_UPS = ("NaN", "exit 0")
_THOUSAND = {
    **{"solver kill": 200, "stop": 100, "NaN": 200, "cut link": 200, "spike": 100, "exit 0": 100},
    **{"hang at start": 40, "server kill": 30, "hang after resume": 15, "damaged checkpoint": 15},
}
_STEPS = 40_000
_PATIENCE_SECONDS = 300
# The real server, but a start may take 4 s in place of 5 minutes.
_SERVER = """
from drlcouple import cli
from drlcouple.server import timeouts
timeouts._FACTOR, timeouts._LEAST_SECONDS["start"] = 0.0, 4.0
cli.main()
"""


class Outcome(NamedTuple):
    faults: Counter[str]
    ends: Counter[str]
    blow_ups: int  # that the solvers know to have reached the server
    left: int  # processes that outlived their server
    score: float  # of the last policy, on test episodes
    baseline: float


class Soak:
    def __init__(self, run: Path, algo: str, mode: str, steps: int, seconds: float) -> None:
        self._run, self._steps, self._rng = run, steps, random.Random(0)
        self._ledger = run.parent / "ledger"
        self._ledger.mkdir()
        (run.parent / "case.toml").write_text(
            f"[solver]\ncommand = {script('fragile.py', seconds)}\ncount = {SOLVERS}\n"
            f"step_timeout = 1\nenv.LEDGER = '{self._ledger}'\n"
            f"[task]\nepisode_steps = {fragile.STEPS}\n[agent]\nmode = '{mode}'\nsteps = {steps}\n"
            f"algo = '{algo}'\nhidden = [32]\nvalidate_every = 0\n"
        )
        self._family: set[psutil.Process] = set()
        self._start()

    def _start(self) -> None:
        command = [sys.executable, "-c", _SERVER, "train", str(self._run.parent), "--resume"]
        with (self._run.parent / "log").open("a") as log:
            self._server = subprocess.Popen([*command, "--out", self._run], stdout=log, stderr=log)

    def _seeds(self, name: str) -> list[str]:
        file = self._ledger / name
        return file.read_text().split() if file.exists() else []

    def _rows(self) -> list[dict[str, str]]:
        file = self._run / "episodes.csv"
        text = file.read_text() if file.exists() else ""
        return list(csv.DictReader(text[: text.rfind("\n") + 1].splitlines()))

    def _running_solvers(self) -> list[psutil.Process]:
        """Those of this server's descendants that have had a control."""
        family = psutil.Process(self._server.pid).children(recursive=True)
        self._family.update(family)
        marks = set()
        for file in self._run.glob("solvers/*/running"):
            with contextlib.suppress(OSError):
                marks.add(file.read_text())
        return [p for p in family if str(p.pid) in marks and _state(p) not in _OUT_OF_PLAY]

    def _wait_for_progress(self, steps: float) -> psutil.Process | None:
        """Returns a victim, or None if the run is over."""
        moved, count = time.monotonic(), 0
        while self._server.poll() is None:
            rows, solvers = self._rows(), self._running_solvers()
            if len(rows) > count:
                moved, count = time.monotonic(), len(rows)
            if rows and int(rows[-1]["total_steps"]) >= steps and solvers:
                return self._rng.choice(solvers)
            assert time.monotonic() - moved < _PATIENCE_SECONDS, "the run hangs"
            time.sleep(0.05)
        return None

    def _wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition() and self._server.poll() is None:
            assert time.monotonic() < deadline, what
            time.sleep(0.02)

    def _restart(self, fault: str) -> None:
        last = self._run / "last.safetensors"
        if fault == "damaged checkpoint":
            self._wait_until(last.with_suffix(".previous.safetensors").exists, "nothing is saved")
        time.sleep(self._rng.random() / 5)
        self._running_solvers()
        self._server.kill()
        self._server.wait()
        if fault == "hang after resume":
            (self._ledger / "hang").touch()
        if fault == "damaged checkpoint":
            data = bytearray(last.read_bytes())
            at = self._rng.randrange(len(data))
            data[at:] = self._rng.choice([b"", bytes([data[at] ^ 0xFF]) + data[at + 1 :]])
            last.unlink()  # a kill can leave the one before as a second name of this file
            last.write_bytes(data)
        self._start()

    def _strike(self, fault: str, victim: psutil.Process) -> None:
        earlier = len(self._seeds("failed"))
        if fault == "hang at start":
            (self._ledger / "hang").touch()
        victim.send_signal(SIGNALS[fault])
        # The next fault could otherwise strike before this one has been judged.
        if fault in _BLOW_UPS:
            self._wait_until(
                lambda: len(self._seeds("failed")) > earlier or not alive(victim), "no blow-up"
            )
            self._wait_until(self._blow_ups_have_rows, "a blow-up has no row")

    def _blow_ups_have_rows(self) -> bool:
        return {row["seed"] for row in self._rows()} >= set(self._seeds("failed"))

    def endure(self, faults: list[str]) -> Outcome:
        """The faults come in a seeded order, spread over the run."""
        injected: Counter[str] = Counter()
        try:
            for index, fault in enumerate(self._rng.sample(faults, len(faults)), 1):
                due = 0.8 * self._steps * index / len(faults)
                while injected.total() < index and (victim := self._wait_for_progress(due)):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        self._restart(fault) if fault in RESTARTS else self._strike(fault, victim)
                        injected[fault] += 1
                self._wait_until(lambda: not (self._ledger / "hang").exists(), "nothing starts")
            self._wait_for_progress(float("inf"))
        finally:
            self._server.kill()
        assert self._server.wait() == 0, (self._run.parent / "log").read_text()[-3000:]
        deadline = time.monotonic() + 10
        while (left := list(filter(alive, self._family))) and time.monotonic() < deadline:
            time.sleep(0.1)
        rows = sound_rows(self._run)
        assert {row["seed"] for row in rows} >= set(self._seeds("played")), "a row is lost"
        result = evaluate(self._run, episodes=10, last=True, overrides={"solver.step_timeout": 60})
        ends, blow_ups = Counter(row["end"] for row in rows), len(self._seeds("failed"))
        scores = result["return"], result["baseline_return"]
        return Outcome(injected, ends, blow_ups, len(left), *scores)


_OUT_OF_PLAY = (psutil.STATUS_ZOMBIE, psutil.STATUS_STOPPED)


def _state(process: psutil.Process) -> str:
    try:
        return process.status() if process.is_running() else psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return psutil.STATUS_ZOMBIE


def alive(process: psutil.Process) -> bool:
    return _state(process) != psutil.STATUS_ZOMBIE


def sound_rows(run: Path) -> list[dict[str, str]]:
    """The episodes, once it is certain that none is torn, repeated or out of order."""
    with (run / "episodes.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert all(None not in (*row, *row.values()) for row in rows), "a row is torn"
    assert [int(row["episode"]) for row in rows] == list(range(len(rows)))
    played = [(row["solver"], row["seed"]) for row in rows if row["end"] != "lost"]
    assert len(set(played)) == len(played), "a row is repeated"
    for name in ("total_steps", "seconds"):
        values = [float(row[name]) for row in rows]
        assert values == sorted(values), f"{name} goes back"
    return rows


def soak(algo: str, mode: str, steps: int, faults: list[str], seconds: float = 0.004) -> Outcome:
    with scratch() as folder:
        return Soak(folder, algo, mode, steps, seconds).endure(faults)


def _row(algo: str, mode: str) -> list[object]:
    faults = list(Counter(_THOUSAND).elements())
    # Slow steps leave time to strike a thousand times. They change nothing of what is learned.
    hurt, alone = soak(algo, mode, _STEPS, faults, 0.012), soak(algo, mode, _STEPS, [])
    ends = ", ".join(f"{hurt.ends[name]} {name}" for name in sorted(hurt.ends))
    scores = [f"{score:.3f}" for score in (hurt.score, alone.score, alone.baseline)]
    gain = (hurt.score - hurt.baseline) / (alone.score - alone.baseline)
    return [f"{algo.upper()}, {mode}", hurt.faults.total(), ends, hurt.left, *scores, f"{gain:.1%}"]


def run(repeats: int) -> str:
    """One seed: each row is a test that holds or fails, and not an estimate."""
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(_row, ["ppo", "ppo", "sac", "sac"], 2 * ["sync", "async"]))
    header = ["Agent", "Faults", "Episodes", "Processes left", "Return", "Undisturbed", "Baseline"]
    return table([*header, "Share of the gain"], rows)
