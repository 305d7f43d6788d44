"""Holds each evaluation to its caps. Spending is counted here at once, and shared through SQL a moment later."""

import threading
from collections.abc import Collection

from opsgym.wire.episodes import Usage
from opsgym_storage.evaluations import Evaluations, Spending
from opsgym_storage.trials import Trial

_NOTHING = Spending()


class CapReached(Exception):
    """No more may be spent, so the evaluation is cancelled."""


class Meter:
    def __init__(self, evaluations: Evaluations) -> None:
        self._evaluations = evaluations
        self._saved: dict[str, Spending] = {}  # by all workers, as last read
        self._unsaved: dict[str, Spending] = {}
        self._lock = threading.Lock()
        self._saving = threading.Lock()

    def check(self, trial: Trial) -> None:
        """Raise unless this trial may make another request."""
        caps = trial.request
        with self._lock:
            saved = max(trial.spent, self._saved.get(trial.evaluation, _NOTHING))
            spent = _sum(saved, self._unsaved.get(trial.evaluation, _NOTHING))
        if caps.token_cap and spent.tokens >= caps.token_cap:
            raise CapReached(f"It reached its token_cap of {caps.token_cap:,}.")
        if caps.cost_cap and spent.cost >= caps.cost_cap:
            raise CapReached(f"It reached its cost_cap of {caps.cost_cap:g}.")

    def add(self, trial: Trial, usage: Usage) -> None:
        more = Spending(tokens=(usage.prompt_tokens or 0) + (usage.completion_tokens or 0), cost=usage.cost or 0)
        with self._lock:
            self._unsaved[trial.evaluation] = _sum(self._unsaved.get(trial.evaluation, _NOTHING), more)

    def save(self, running: Collection[str] = ()) -> None:
        """Write what has been counted. Totals are kept only for the evaluations that are `running` here."""
        with self._saving:
            for evaluation, more in self._unsaved.copy().items():
                total = self._evaluations.spend(evaluation, more)
                with self._lock:
                    self._saved[evaluation] = total
                    if (now := self._unsaved.pop(evaluation)) is not more:
                        self._unsaved[evaluation] = Spending(tokens=now.tokens - more.tokens, cost=now.cost - more.cost)
            self._saved = {evaluation: total for evaluation, total in self._saved.items() if evaluation in running}


def _sum(first: Spending, second: Spending) -> Spending:
    return Spending(tokens=first.tokens + second.tokens, cost=first.cost + second.cost)
