"""A resumed run's best policy and baseline, after its task or its solver was changed."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sized

import numpy as np
from msgspec.structs import replace

from drlcouple.case.settings import Case
from drlcouple.case.usercode import UserCode
from drlcouple.learning.learner import frozen_actor
from drlcouple.server.collector import Collector
from drlcouple.store.run import Run
from drlcouple.training.history import History
from drlcouple.training.validation import Validation

_SAME = 1e-4  # of the size of the returns

log = logging.getLogger(__name__)


def rescore(
    run: Run, case: Case, code: UserCode, collector: Collector, history: History, signals: Sized
) -> None:
    """Most changes leave the returns as they were, so only playing the episodes again can tell."""
    facts = run.best()
    if not (facts and facts.validation) or (facts.edition == history.edition and facts.results):
        return
    log.info("The task or the solver may have changed, so the best policy is scored again.")
    best = run.checkpoint()
    validation = Validation(case.agent, case.task.episode_steps, collector.slots)
    score, validation.terms = facts.validation
    actor = frozen_actor(facts.interface.spec, case.agent, code, best)
    collector.solvers.timeouts.expect(history.waits)
    trial = validation.begin(actor, history.longest_episode)
    while not trial.done:
        if signals:
            return
        collector.turn(trial.take, validation.listeners)
    outcome = validation.conclude()
    now = [outcome.figures["return"], outcome.figures["baseline_return"]]
    before = [score, history.validated.get("baseline_return", np.nan)]
    if np.allclose(now, before, rtol=0, atol=_SAME * max(map(abs, now))):
        facts = replace(facts, edition=history.edition, results=outcome.results)
        run.save("best", dataclasses.replace(best, facts=facts))
        return
    log.warning(
        "It now returns %.4g and the baseline %.4g, where they had %.4g and %.4g. What the agent "
        "has learned, or keeps for replay, is from before: if the reward has another meaning now, "
        "start a new run.",
        *now,
        *before,
    )
    if facts.edition not in ("", history.edition):  # or the solver may just be noisy
        run.set_scores_aside()
        history.journal.open("validation")
    history.validation(outcome, facts.interface)
