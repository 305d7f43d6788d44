"""Steps and ends episodes. Any gateway can serve any request, because only Redis decides."""

import logging
from contextlib import suppress
from dataclasses import replace
from time import perf_counter

from opsgym.api.episodes import EndEpisode, EndReply, EpisodeMetadata, EpisodeRecord, NewStep
from opsgym.environment import AnyEnvironment
from opsgym.episode import STEP_ENDINGS, Episode, already_over, errored, with_settlement
from opsgym.errors import Conflict, ErrorPrefix, Forbidden, InvalidInput, TooLarge, Unavailable
from opsgym.replay import env_for
from opsgym.settings import Settings
from opsgym.types import Json, Progress
from opsgym_gateway import metrics
from opsgym_gateway.caller import Caller
from opsgym_gateway.computing import Computing
from opsgym_gateway.copies import Copies
from opsgym_gateway.lookup import Lookup
from opsgym_gateway.played import Played
from opsgym_gateway.tools import Tools
from opsgym_storage.redis.episodes import LiveEpisodes, Snapshot

logger = logging.getLogger(__name__)

_LONGEST_ERROR = 1000
_GRACE = 1 / 60  # of the idle time, so a minute by default


class Play:
    def __init__(
        self, live: LiveEpisodes, copies: Copies, lookup: Lookup, tools: Tools, computing: Computing, settings: Settings
    ) -> None:
        self._live = live
        self._copies = copies
        self._lookup = lookup
        self._tools = tools
        self._computing = computing
        self._idle_seconds = settings.idle_seconds
        self._largest = settings.max_episode_bytes

    async def step(self, caller: Caller, episode_id: str, request: NewStep) -> Played:
        if copy := self._copies.get(caller, episode_id):
            self._copies.drop(episode_id)
            # A refusal writes nothing, so no token vouches for it: it is decided again below, from Redis.
            with suppress(Conflict, Forbidden, InvalidInput):
                if reply := await self._try_step(*copy, request, caller.lease):
                    return reply
        while (snapshot := await self._lookup.snapshot(caller, episode_id)) and not _is_past(
            snapshot.progress, request
        ):
            if reply := await self._try_step(snapshot, snapshot.restore(), request, caller.lease):
                return reply
        if snapshot:
            _check_lease(snapshot, caller.lease)
        return _first_reply(await self._lookup.get(caller, episode_id), request)

    async def end(self, caller: Caller, episode_id: str, request: EndEpisode) -> EndReply:
        """Ending an episode that is over changes nothing, so this is safe to repeat."""
        if caller.play_only and request.reason == "errored":
            raise Forbidden("play_only", "This key cannot end an episode as errored, which would void its score.")
        self._copies.drop(episode_id)
        while (snapshot := await self._lookup.snapshot(caller, episode_id)) and not snapshot.progress.done:
            _check_lease(snapshot, caller.lease)
            ended = await self._computing.end(
                snapshot.origin.project, snapshot.restore(), request.reason, request.error
            )
            if snapshot := await self._live.commit(snapshot._replace(progress=ended.progress)):
                break
        final = snapshot.progress if snapshot else await self._lookup.get(caller, episode_id)
        return EndReply(
            id=episode_id,
            step=final.step_count,
            reward=0 if final.ending in STEP_ENDINGS else final.settlement,
            total_reward=final.total_reward,
            grade=final.grade,
            ending=final.ending,
        )

    async def let_go(self, episode_id: str) -> None:
        """Its player has left, so it is soon abandoned unless someone steps it."""
        await self._live.set_idle(episode_id, self._idle_seconds * (1 - _GRACE))

    async def keep(self, episode_id: str) -> None:
        """A player has come back to it, so it has the whole idle time again."""
        await self._live.set_idle(episode_id, 0)

    async def cut_off(self, episode_id: str) -> None:
        """The server has dropped its player, so it gets no score unless someone steps it."""
        await self._live.set_idle(episode_id, 0, is_cut_off=True)

    async def take_over(self, worker: Caller, episode_id: str) -> None:
        while (snapshot := await self._lookup.snapshot(worker, episode_id)) and not snapshot.progress.done:
            if (snapshot.lease or 0) >= (worker.lease or 0):
                _check_lease(snapshot, worker.lease)
                return
            await self._live.commit(snapshot._replace(lease=worker.lease))

    async def rules(self, caller: Caller, episode_id: str) -> AnyEnvironment:
        """They never change, so any copy of the episode will do."""
        if copy := self._copies.get(caller, episode_id):
            return copy[1].env
        snapshot = await self._lookup.snapshot(caller, episode_id)
        return env_for(snapshot.origin if snapshot else await self._lookup.get(caller, episode_id))

    async def _try_step(
        self, snapshot: Snapshot, episode: Episode, request: NewStep, lease: int | None
    ) -> Played | None:
        """Play the next step. None if another request wrote first, in which case nothing has changed."""
        started = perf_counter()
        _check_lease(snapshot, lease)
        number = episode.progress.step_count + 1
        if request.step not in (None, number):
            raise Conflict("wrong_step", f"The next step is number {number}, not {request.step}.")
        origin = snapshot.origin
        try:
            after, played = await self._play(origin, episode, request.action)
        except (InvalidInput, Conflict, Unavailable):
            raise
        except Exception as fault:
            logger.exception("The %s environment failed in step %d of episode %s", origin.env, number, origin.id)
            after, played = _failed(origin, episode, fault)
        step = played.stored(request)
        if (size := snapshot.steps_size + len(step)) > self._largest:
            detail = f"This step would take the episode past {self._largest:,} bytes (max_episode_bytes). End it."
            raise TooLarge("episode_too_large", detail)
        changed = Snapshot(
            origin, after.progress, after.state, snapshot.lease, snapshot.token, size, 0, snapshot.checked_at
        )
        committed = await self._live.commit(changed, step)
        if committed and committed.checked_at != self._live.connected_at:
            committed = await self._unless_rolled_back(committed, request)
        if committed is None:
            return None
        self._copies.keep(committed, after)
        metrics.stepped(origin.env, started)
        return played

    async def _play(self, origin: EpisodeMetadata, episode: Episode, move: Json | None) -> tuple[Episode, Played]:
        action, call = episode.prepare(move)
        after, info, ending = episode.advance(action, await self._tools.run(call) if call else None)
        if ending:
            after = await self._computing.end(origin.project, after, ending)
            info = with_settlement(info, after.progress)
        return after, Played.now(origin.id, after, info)

    async def _unless_rolled_back(self, committed: Snapshot, request: NewStep) -> Snapshot | None:
        """Redis has reconnected since the episode was read. If SQL has the episode, this step may have ended it."""
        if checked := await self._lookup.checked(committed):
            return checked
        stored = await self._lookup.find(committed.origin.id)
        if stored and all(getattr(stored, name) == value for name, value in committed.progress):
            return committed if stored.steps[-1].action == request.action else None
        return None


def _failed(origin: EpisodeMetadata, episode: Episode, fault: Exception) -> tuple[Episode, Played]:
    """A step that ends the episode with no score. It keeps the action and its turn, which may have been paid for."""
    progress = errored(episode.progress.after(0), f"{ErrorPrefix.ENVIRONMENT}: {fault!r}"[:_LONGEST_ERROR])
    return replace(episode, progress=progress), Played.failed(origin.id, episode, progress)


def _check_lease(snapshot: Snapshot, lease: int | None) -> None:
    if snapshot.lease is not None and lease is None:
        raise Forbidden("trial_episode", "This episode is a trial of an evaluation. Only its worker may play it.")
    if snapshot.lease != lease:
        raise Conflict("stale_lease", "Another worker holds this trial now.")


def _is_past(progress: Progress, request: NewStep) -> bool:
    return progress.done or (request.step is not None and request.step <= progress.step_count)


def _first_reply(record: EpisodeRecord, request: NewStep) -> Played:
    """The answer to a request that cannot be a new step: its first reply, if it is a repeat."""
    if request.step is None or request.step > record.step_count:
        raise already_over(record)
    step = record.steps[request.step - 1]
    if step.action != request.action:
        raise Conflict(
            "step_taken", f"Step {step.step} was another action. The episode is at step {record.step_count}."
        )
    return Played.earlier(record, step)
