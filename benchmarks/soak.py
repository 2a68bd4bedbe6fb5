"""Train through faults of every kind, and compare with a run that is left alone."""

import contextlib
import csv
import random
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.figures import table
from benchmarks.runs import COMMAND, scratch, script
from drlcouple.evaluation.evaluate import evaluate

SOLVERS = 3
NAN, SERVER_KILL = "NaN", "server kill"
FAULTS = {
    "solver kill": signal.SIGKILL,
    "stop": signal.SIGSTOP,
    NAN: signal.SIGUSR1,
    "cut link": signal.SIGUSR2,
    SERVER_KILL: signal.SIGKILL,
}
_PATIENCE_SECONDS = 120


class Outcome(NamedTuple):
    faults: Counter[str]
    ends: Counter[str]
    nans: int  # that reached the server
    left: int  # processes that outlived their server
    score: float  # of the last policy, on test episodes
    baseline: float


class Soak:
    def __init__(self, run: Path, algo: str, mode: str, steps: int, seed: int) -> None:
        self._run, self._steps, self._rng = run, steps, random.Random(seed)
        self._nans = run.parent / "nans"
        self._nans.touch()
        (run.parent / "case.toml").write_text(
            f"[solver]\ncommand = {script('fragile.py')}\ncount = {SOLVERS}\nstep_timeout = 1\n"
            f"[solver.env]\nNANS = '{self._nans}'\n"
            f"[task]\nepisode_steps = 20\n[agent]\nmode = '{mode}'\nsteps = {steps}\n"
            f"algo = '{algo}'\nseed = {seed}\nhidden = [32]\nvalidate_every = 0\n"
        )
        self._family: set[psutil.Process] = set()
        self._start()

    def _start(self) -> None:
        command = ["train", str(self._run.parent), "--out", str(self._run), "--resume"]
        with (self._run.parent / "log").open("a") as log:
            self._server = subprocess.Popen([*COMMAND, *command], stdout=log, stderr=log)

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

    def _answered_nans(self) -> int:
        return self._nans.read_text().count("\n")

    def _wait_for_answer(self, victim: psutil.Process, earlier: int) -> None:
        """The next fault could otherwise strike between the server's verdict and its count."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._answered_nans() == earlier and alive(victim):
            assert time.monotonic() < deadline, "a NaN is never answered"
            time.sleep(0.01)

    def endure(self, faults: list[str]) -> Outcome:
        """The faults come in a seeded order, spread over the run."""
        injected: Counter[str] = Counter()
        try:
            for index, fault in enumerate(self._rng.sample(faults, len(faults)), 1):
                if not (victim := self._wait_for_progress(0.9 * self._steps * index / len(faults))):
                    break
                if fault == SERVER_KILL:
                    time.sleep(self._rng.random() / 5)
                    self._server.kill()
                    self._server.wait()
                    self._start()
                    injected[fault] += 1
                    continue
                earlier = self._answered_nans()
                with contextlib.suppress(psutil.NoSuchProcess):
                    victim.send_signal(FAULTS[fault])
                    injected[fault] += 1
                if fault == NAN:
                    self._wait_for_answer(victim, earlier)
            self._wait_for_progress(float("inf"))
        finally:
            self._server.kill()
        assert self._server.wait() == 0, (self._run.parent / "log").read_text()[-3000:]
        deadline = time.monotonic() + 10
        while (left := list(filter(alive, self._family))) and time.monotonic() < deadline:
            time.sleep(0.1)
        result = evaluate(self._run, episodes=10, last=True, overrides={"solver.step_timeout": 60})
        ends = Counter(row["end"] for row in sound_rows(self._run))
        scores = result["return"], result["baseline_return"]
        return Outcome(injected, ends, self._answered_nans(), len(left), *scores)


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


def soak(algo: str, mode: str, steps: int, faults: list[str], seed: int = 0) -> Outcome:
    with scratch() as folder:
        return Soak(folder, algo, mode, steps, seed).endure(faults)


def run(repeats: int) -> str:
    """One seed: each row is a test that holds or fails, and not an estimate."""
    faults = [name for name in FAULTS for _ in range(16 if name == SERVER_KILL else 47)]
    rows = []
    for algo, mode in (("ppo", "sync"), ("ppo", "async"), ("sac", "async"), ("dqn", "sync")):
        for planned in ([], faults):
            outcome = soak(algo, mode, 30_000, planned)
            counts = [
                ", ".join(f"{counter[name]} {name}" for name in sorted(counter)) or "none"
                for counter in (outcome.faults, outcome.ends)
            ]
            scores = [f"{score:.3f}" for score in (outcome.score, outcome.baseline)]
            rows.append([f"{algo.upper()}, {mode}", *counts, outcome.left, *scores])
    return table(["Agent", "Faults", "Episodes", "Processes left", "Return", "Baseline"], rows)
