"""Lets an external agent claim an evaluation's trials and play them, over REST or MCP.

The agent is not trusted. A reply holds only what a model in a worker's evaluation would be shown, and a trial has one
episode, so each claim on it goes on from the steps of the last.
"""

import asyncio
from dataclasses import replace

from opsgym.agents import messages, parsing
from opsgym.api import claims as api
from opsgym.api.episodes import EndEpisode, EndReply, EpisodeRecord, NewStep, Step, Usage
from opsgym.api.evaluations import ACTIVE, Caps, Status
from opsgym.errors import InvalidInput, OpsgymError, Unavailable
from opsgym.providers.chat import tool_call
from opsgym.replay import env_for
from opsgym.types import Grade
from opsgym_gateway.auth import Caller
from opsgym_gateway.context import Context
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.claims import ClaimId, Claims, Hold
from opsgym_storage.sql.spending import Spending, cap_reached
from opsgym_storage.sql.trials import Trial


class ClaimService:
    """One caller's claims. Each lasts `seconds` from its last use, or else the server's lease time."""

    def __init__(self, context: Context, caller: Caller, seconds: float | None = None) -> None:
        self._context = context
        self._caller = caller
        self._seconds = seconds or context.settings.lease_seconds
        self._claims = Claims(context.database, caller.project, caller.visitor)

    async def claim(self, evaluation_id: str, count: int) -> api.Claims:
        evaluation = await asyncio.to_thread(self._claims.evaluation, evaluation_id)
        if self._caller.env and (others := {part["env"] for part in evaluation.plan} - {self._caller.env}):
            detail = f"This evaluation has trials of {min(others)}, and only {self._caller.env} is played at this URL."
            raise InvalidInput("wrong_environment", detail)
        taken = await asyncio.to_thread(self._claims.take, evaluation_id, count, self._seconds)
        if taken and (reason := cap_reached(taken[0].request, taken[0].evaluation_spent)):
            await asyncio.to_thread(self._context.evaluations.cancel, evaluation_id, reason)
            await asyncio.to_thread(self._claims.release, list(map(_id, taken)))
            taken = []
        opened = await asyncio.gather(*map(self._open, taken), return_exceptions=True)
        items = [each for each in opened if isinstance(each, api.Claim)]
        outcomes = zip(map(_id, taken), opened, strict=True)
        if failed := {claim: each for claim, each in outcomes if isinstance(each, BaseException)}:
            await asyncio.to_thread(self._claims.release, failed)
            if not items:
                raise next(iter(failed.values()))
        return api.Claims(items=items, status="running" if items else await self._status(evaluation_id))

    async def renew(self, ids: list[str]) -> api.Held:
        return api.Held(claims=list(map(str, await asyncio.to_thread(self._claims.renew, _parsed(ids), self._seconds))))

    async def release(self, ids: list[str]) -> None:
        await asyncio.to_thread(self._claims.release, _parsed(ids))

    async def step(self, claim_id: str, request: api.ClaimStep) -> api.ClaimStepReply:
        """A stopped evaluation's claim gets one more step, since its turn may be paid for already."""
        hold = await asyncio.to_thread(self._claims.hold, claim_id, self._seconds)
        player, episodes = self._player(hold.claim), self._context.episodes
        env = await episodes.env_of(player, hold.claim.episode)
        action, turn = request.action, request.turn
        if request.call:
            action, turn = parsing.read_call(env, tool_call(None, request.call.name, request.call.arguments), turn)
        move = NewStep(action=action, step=request.step, turn=turn, usage=request.usage)
        reply = (await episodes.step(player, hold.claim.episode, move)).reply()
        status = await self._count(hold) if hold.caps.token_cap or hold.caps.cost_cap else hold.status
        if status not in ACTIVE and not reply.done:
            await asyncio.to_thread(self._claims.release, [hold.claim])
        text = messages.feedback(env, Step.model_validate(dict(move) | dict(reply)))
        shown = {"id": claim_id, "grade": _without_causes(reply.grade), "text": text, "status": status}
        return api.ClaimStepReply(**dict(reply) | shown)

    async def end(self, claim_id: str, request: api.EndClaim) -> EndReply:
        hold = await asyncio.to_thread(self._claims.hold, claim_id, self._seconds)
        ending = EndEpisode(**request.model_dump(exclude={"usage"}))
        reply = await self._context.episodes.end(self._player(hold.claim), hold.claim.episode, ending)
        if request.usage or hold.caps.token_cap or hold.caps.cost_cap:
            await self._count(hold, request.usage)
        return reply.model_copy(update={"id": claim_id, "grade": _without_causes(reply.grade)})

    def _player(self, claim: ClaimId) -> Caller:
        """The caller with a lease, which reaches any trial. Only use it once SQL has shown the claim to be theirs."""
        return replace(self._caller, lease=claim.lease)

    async def _open(self, trial: Trial) -> api.Claim | None:
        """None if the trial has nothing left to play."""
        context = self._context
        try:
            record = await context.episodes.open_trial(self._player(_id(trial)), trial.episode_id, trial.opening())
        except Unavailable:
            raise
        except OpsgymError as refusal:
            is_new = not (trial.previous or await context.reader.find(trial.episode_id))
            if refusal.code == "environment_failed" and is_new:
                await asyncio.to_thread(Archive(context.database).add, [trial.failed_start(refusal.detail)])
                return None
            if refusal.code != "stale_lease":
                await asyncio.to_thread(context.evaluations.fail, trial.evaluation, refusal)
            raise
        return None if record.done else self._shown(_id(trial), record.redacted())

    def _shown(self, claim: ClaimId, record: EpisodeRecord) -> api.Claim:
        env, names = env_for(record), ("env", "task", "version", "config", "options", "first_observation", "steps")
        return api.Claim(
            **{name: getattr(record, name) for name in names},
            id=str(claim),
            rules=env.rules(),
            tools=env.tools(),
            prompt=messages.recap(env, record.first_observation, map(dict, record.steps)),
            seconds=self._seconds,
        )

    async def _status(self, evaluation_id: str) -> Status:
        """No worker may be running, so this also completes the evaluation if its last episode has been stored."""
        await asyncio.to_thread(self._context.evaluations.complete_finished)
        status: Status = (await asyncio.to_thread(self._claims.evaluation, evaluation_id)).status
        return status

    async def _count(self, hold: Hold, unstepped: Usage | None = None) -> Status:
        """Save the trial's spending, and stop the evaluation at a cap. It sums the steps, so a retry counts once."""
        record = await self._context.reader.get(self._player(hold.claim), hold.claim.episode)
        usages = [usage for usage in (*(step.usage for step in record.steps), unstepped) if usage]
        spent = await asyncio.to_thread(self._claims.spend, hold, Spending.of(usages))
        evaluations = self._context.evaluations
        if not record.done and (reason := cap_reached(hold.caps, spent)):  # else the next claim checks the caps
            await asyncio.to_thread(evaluations.cancel, hold.evaluation, reason)
            return "cancelled"
        # An agent may call tools before it asks a model, so having no usage at all is an error only at the end.
        is_due = usages or (record.done and record.step_count)
        if is_due and (error := _unknown_usage(hold.caps, Usage.total(usages))):
            await asyncio.to_thread(evaluations.fail, hold.evaluation, error)
            return "failed"
        return hold.status


def _id(trial: Trial) -> ClaimId:
    return ClaimId(trial.episode_id, trial.lease)


def _parsed(ids: list[str]) -> list[ClaimId]:
    return [claim for each in ids if (claim := ClaimId.parse(each))]


def _unknown_usage(caps: Caps, usage: Usage) -> OpsgymError | None:
    if caps.token_cap and None in (usage.prompt_tokens, usage.completion_tokens):
        return OpsgymError("usage_unknown", "The agent recorded no tokens, so token_cap cannot be held.")
    if caps.cost_cap and usage.cost is None:
        return OpsgymError("cost_unknown", "The agent recorded no cost, so cost_cap cannot be held.")
    return None


def _without_causes(grade: Grade | None) -> Grade | None:
    """A cause can state the right answer, and the same scenario may come again as another repeat."""
    return grade and {**grade, "causes": []}
