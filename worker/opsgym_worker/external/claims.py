"""An evaluation's claims over REST, which stand in for a worker's SQL queue and for its client of the gateway."""

import asyncio
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from opsgym.api import claims as api
from opsgym.api.episodes import EndEpisode, EndReply, NewStep, Usage
from opsgym.api.evaluations import ACTIVE, Evaluation, NewEvaluation
from opsgym.client import Client
from opsgym.errors import OpsgymError, Unavailable
from opsgym_storage.sql.spending import Spending
from opsgym_storage.sql.trials import Checkpoint, Demand, Room, Trial
from opsgym_worker.trials.leases import Interrupted


class ClaimQueue:
    """Gives each claim as a `Trial`, whose `episode_id` is the claim's id."""

    def __init__(self, client: Client, evaluation: Evaluation) -> None:
        self._client = client
        self._evaluation = evaluation
        self._request = NewEvaluation(**evaluation.model_dump(include=set(NewEvaluation.model_fields)))
        self._spent = Spending(evaluation.spent.tokens or 0, evaluation.spent.cost or 0)
        self._counted: dict[str, Spending] = {}  # how much of each claim's spending is in `_spent`
        self.unopened: dict[str, api.Claim] = {}
        self.failure: OpsgymError | None = None  # why this process cannot go on

    def lease(self, most: int, room: Room) -> list[Trial]:
        evaluation = self._evaluation
        demand = Demand(evaluation.id, "", evaluation.models, waiting=most, running=0, projects=1, is_starved=False)
        if self.failure or (count := min(most, room(demand), api.MOST_CLAIMS)) <= 0:
            return []
        try:
            claims = self._client.claim(evaluation.id, count).items
        except Unavailable:
            raise
        except OpsgymError as refusal:
            self.fail(evaluation.id, refusal)
            return []
        self.unopened |= {claim.id: claim for claim in claims}
        return list(map(self._trial, claims))

    def _trial(self, claim: api.Claim) -> Trial:
        evaluation = self._evaluation
        self._counted[claim.id] = spent = Spending.of(step.usage for step in claim.steps)
        return Trial(
            episode_id=claim.id,
            evaluation=evaluation.id,
            part=next(part for part in evaluation.plan if (part.env, part.task) == (claim.env, claim.task)),
            seed=zlib.crc32(claim.id.encode()),  # the real one is hidden, and a built-in policy in a team needs one
            trial=0,
            previous=None,
            lease=0,
            failures=0,
            tokens=spent.tokens,
            cost=spent.cost,
            replies=None,
            project="",
            request=self._request,
            models=evaluation.models,
            evaluation_spent=self._spent,
            subject=None,
        )

    def renew(self, held: Collection[Trial]) -> set[tuple[str, int]]:
        return {(each, 0) for ids in _batches(held) for each in self._client.renew_claims(ids).claims}

    def release(self, *held: Trial, delay: float = 0, failed: bool = False) -> None:
        with suppress(OpsgymError):  # the claims then lapse
            for ids in _batches(held):
                self._client.release_claims(ids)

    def save(self, evaluation_id: str, checkpoints: Collection[Checkpoint]) -> Spending:
        """This process's own count. The server counts each step's usage, and holds the caps for all claims."""
        for trial, spent, *_ in checkpoints:
            self._spent = self._spent.plus(spent.beyond(self._counted[trial.episode_id]))
            self._counted[trial.episode_id] = spent
        return self._spent

    def fail(self, evaluation_id: str, error: OpsgymError) -> None:
        self.failure = self.failure or error

    def cancel(self, evaluation_id: str, reason: OpsgymError | None = None) -> None:
        self.failure = self.failure or reason


class ClaimGateway:
    """Steps and ends claimed trials. It raises `Interrupted` if the claim is lost or the evaluation has stopped."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def blocking_step(self, trial: Trial, request: NewStep) -> api.ClaimStepReply:
        with _while_held():
            reply = self._client.step_claim(trial.episode_id, api.ClaimStep(**dict(request)))
        if reply.status not in ACTIVE and not reply.done:
            raise Interrupted
        return reply

    def blocking_end(self, trial: Trial, request: EndEpisode, usage: Usage | None = None) -> EndReply:
        with _while_held():
            return self._client.end_claim(trial.episode_id, api.EndClaim(**dict(request), usage=usage))

    async def step(self, trial: Trial, request: NewStep) -> api.ClaimStepReply:
        return await asyncio.to_thread(self.blocking_step, trial, request)

    async def end(self, trial: Trial, request: EndEpisode, usage: Usage | None = None) -> EndReply:
        return await asyncio.to_thread(self.blocking_end, trial, request, usage)

    async def require_ready(self) -> None:
        await asyncio.to_thread(self._client.require_ready)


@contextmanager
def _while_held() -> Iterator[None]:
    try:
        yield
    except OpsgymError as refusal:
        if refusal.code in ("evaluation_stopped", "stale_lease"):
            raise Interrupted from None
        raise


def _batches(held: Collection[Trial]) -> Iterator[list[str]]:
    ids = [each.episode_id for each in held]
    return (ids[start : start + api.MOST_IDS] for start in range(0, len(ids), api.MOST_IDS))
