"""Counts what trials spend, keeps their paid replies until those are stored, and holds evaluations to their caps.

Spending is counted here at once, and shared through SQL a moment later.
"""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager

from pydantic import TypeAdapter

from opsgym.api.episodes import Usage
from opsgym.providers.endpoint import Answer
from opsgym_storage.sql.spending import CapReached, Spending, cap_reached
from opsgym_storage.sql.trials import Checkpoint, Trial
from opsgym_worker.trials.leases import Lease, Queue

_POLL_SECONDS = 0.1
_UNPRICED_REQUESTS = 8  # under a cap, until a reply shows what a request costs
_NOTHING = Spending()
_ANSWERS = TypeAdapter(list[Answer])


class BudgetTracker:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._saved: dict[str, Spending] = {}  # the totals of all workers, as last read from SQL
        self._unsaved: dict[str, Spending] = defaultdict(Spending)
        self._checkpoints: dict[str, dict[tuple[str, int], Checkpoint]] = defaultdict(dict)
        self._dearest: dict[str, Spending] = {}  # the most that one request of each evaluation has cost
        self._reserved = Counter[str]()  # each evaluation's requests that are queued or in flight
        self._saving = asyncio.Lock()

    def check(self, trial: Trial) -> None:
        """Raise unless this trial may make another request."""
        if cap := self._cap_reached(trial, _NOTHING):
            raise cap

    @asynccontextmanager
    async def reserve(self, lease: Lease) -> AsyncIterator[None]:
        """Holds a request back while those before it may reach a cap, since a thousand would overshoot it by far."""
        trial, evaluation = lease.trial, lease.trial.evaluation
        while not self._has_room(trial):
            await lease.wait(_POLL_SECONDS)
        self._reserved[evaluation] += 1
        try:
            yield
        finally:
            self._reserved[evaluation] -= 1

    def _has_room(self, trial: Trial) -> bool:
        self.check(trial)
        each, count = self._dearest.get(trial.evaluation, _NOTHING), self._reserved[trial.evaluation]
        if not any(each):
            return count < _UNPRICED_REQUESTS or not (trial.request.token_cap or trial.request.cost_cap)
        return not self._cap_reached(trial, Spending(each.tokens * count, each.cost * count))

    def _cap_reached(self, trial: Trial, expected: Spending) -> CapReached | None:
        caps = trial.request
        if not (caps.token_cap or caps.cost_cap):
            return None
        saved = max(trial.evaluation_spent, self._saved.get(trial.evaluation, _NOTHING))
        return cap_reached(caps, saved.plus(self._unsaved.get(trial.evaluation, _NOTHING)).plus(expected))

    def add(self, checkpoint: Checkpoint, more: Spending) -> None:
        trial = checkpoint.trial
        self._unsaved[trial.evaluation] = self._unsaved[trial.evaluation].plus(more)
        self._dearest[trial.evaluation] = max(more, self._dearest.get(trial.evaluation, _NOTHING))
        self._checkpoints[trial.evaluation][trial.episode_id, trial.lease] = checkpoint

    async def save(self) -> None:
        async with self._saving:
            for evaluation in list(self._checkpoints):
                taken, counted = self._checkpoints.pop(evaluation), self._unsaved[evaluation]
                try:
                    self._saved[evaluation] = await asyncio.to_thread(self._queue.save, evaluation, taken.values())
                except BaseException:
                    self._checkpoints[evaluation] = taken | self._checkpoints[evaluation]
                    raise
                if (now := self._unsaved.pop(evaluation)) is not counted:
                    self._unsaved[evaluation] = now.beyond(counted)

    def keep_only(self, running: Collection[str]) -> None:
        """Forget the totals of all other evaluations."""
        self._saved = {evaluation: each for evaluation, each in self._saved.items() if evaluation in running}
        self._dearest = {evaluation: each for evaluation, each in self._dearest.items() if evaluation in running}
        self._reserved = +self._reserved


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
