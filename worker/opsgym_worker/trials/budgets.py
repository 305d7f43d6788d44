"""Counts what trials spend, keeps their paid replies until those are stored, and holds evaluations to their caps.

Spending is counted here at once, and shared through SQL a moment later.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Collection, Iterable

from pydantic import TypeAdapter

from opsgym.api.episodes import Usage
from opsgym.errors import OpsgymError
from opsgym.providers.endpoint import Answer
from opsgym_storage.sql.spending import Spending
from opsgym_storage.sql.trials import Checkpoint, Trial, TrialQueue

_NOTHING = Spending()
_ANSWERS = TypeAdapter(list[Answer])


class CapReached(OpsgymError):
    """No more may be spent, so the evaluation is cancelled."""


class BudgetTracker:
    def __init__(self, queue: TrialQueue) -> None:
        self._queue = queue
        self._saved: dict[str, Spending] = {}  # the totals of all workers, as last read from SQL
        self._unsaved: dict[str, Spending] = defaultdict(Spending)
        self._checkpoints: dict[str, dict[tuple[str, int], Checkpoint]] = defaultdict(dict)
        self._lock = threading.Lock()
        self._saving = threading.Lock()

    def check(self, trial: Trial) -> None:
        """Raise unless this trial may make another request."""
        caps = trial.request
        with self._lock:
            saved = max(trial.evaluation_spent, self._saved.get(trial.evaluation, _NOTHING))
            spent = saved.plus(self._unsaved.get(trial.evaluation, _NOTHING))
        if caps.token_cap and spent.tokens >= caps.token_cap:
            raise CapReached("token_cap_reached", f"It reached its token_cap of {caps.token_cap:,}.")
        if caps.cost_cap and spent.cost >= caps.cost_cap:
            raise CapReached("cost_cap_reached", f"It reached its cost_cap of {caps.cost_cap:g}.")

    def add(self, checkpoint: Checkpoint, more: Spending) -> None:
        trial = checkpoint.trial
        with self._lock:
            self._unsaved[trial.evaluation] = self._unsaved[trial.evaluation].plus(more)
            self._checkpoints[trial.evaluation][trial.episode_id, trial.lease] = checkpoint

    def save(self) -> None:
        with self._saving:
            for evaluation in list(self._checkpoints):
                with self._lock:
                    taken, counted = self._checkpoints.pop(evaluation), self._unsaved[evaluation]
                try:
                    total = self._queue.save(evaluation, taken.values())
                except BaseException:
                    with self._lock:
                        self._checkpoints[evaluation] = taken | self._checkpoints[evaluation]
                    raise
                with self._lock:
                    self._saved[evaluation] = total
                    if (now := self._unsaved.pop(evaluation)) is not counted:
                        self._unsaved[evaluation] = now.beyond(counted)

    def keep_only(self, running: Collection[str]) -> None:
        """Forget the totals of all other evaluations."""
        with self._lock:
            self._saved = {evaluation: total for evaluation, total in self._saved.items() if evaluation in running}


class TrialAccount:
    """One trial's spending, and the model replies that it has received for its next step.

    Those are saved with the trial's row, so whichever worker plays that step later uses them and asks for no others.
    """

    def __init__(self, budgets: BudgetTracker, trial: Trial, steps: Iterable[Usage | None] = ()) -> None:
        """`steps` has the usage of each step that is stored already."""
        stored, kept = list(steps), trial.replies
        self._budgets = budgets
        self._trial = trial
        self._step = len(stored) + 1
        self._has_stepped = False
        self._replies = _ANSWERS.validate_python(kept["answers"]) if kept and kept["step"] == self._step else []
        self._unused = deque(self._replies)
        self._spent = Spending(trial.tokens, trial.cost)
        known = Spending.of([*stored, *(usage for _, usage in self._replies)])
        if any(unsaved := known.beyond(self._spent)):  # its last worker was killed
            self._note(unsaved)

    def reuse(self) -> Answer | None:
        """The next reply that an earlier attempt received for this step."""
        return _copy(self._unused.popleft()) if self._unused else None

    def add(self, answer: Answer) -> None:
        self._replies = [*self._replies, _copy(answer)]
        self._note(Spending.of([answer[1]]))

    def stepped(self, *, is_last: bool) -> None:
        """The step is stored, with its replies."""
        has_changed = self._replies or (self._trial.failures and not self._has_stepped)
        self._step, self._replies, self._has_stepped = self._step + 1, [], self._has_stepped or not is_last
        self._unused.clear()
        if has_changed:
            self._note(_NOTHING)

    def _note(self, more: Spending) -> None:
        self._spent = self._spent.plus(more)
        replies = {"step": self._step, "answers": self._replies} if self._replies else None
        self._budgets.add(Checkpoint(self._trial, self._spent, replies, self._has_stepped), more)


def _copy(answer: Answer) -> Answer:
    """The turn is copied because an agent adds the prompt and any error to it."""
    return answer[0].model_copy(), answer[1]
