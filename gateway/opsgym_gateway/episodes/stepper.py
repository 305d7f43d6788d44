"""Plays a step and commits it. The steps of every protocol come here."""

import logging
from dataclasses import dataclass, replace
from time import perf_counter

from opsgym.api import episodes as api
from opsgym.episode import Episode, already_over, errored, failure_text, with_settlement
from opsgym.errors import Conflict, Forbidden, InvalidInput, TooLarge, Unavailable
from opsgym.settings import Settings
from opsgym.types import Progress
from opsgym_gateway import metrics
from opsgym_gateway.auth import Caller
from opsgym_gateway.episodes.cache import EpisodeCache
from opsgym_gateway.episodes.compute_pool import ComputePool
from opsgym_gateway.episodes.encoding import EncodedStep, describe_calls
from opsgym_gateway.episodes.reader import EpisodeReader
from opsgym_gateway.episodes.tool_client import ToolRouter
from opsgym_gateway.lockstep import end_phase
from opsgym_storage.redis.episodes import LiveEpisodes
from opsgym_storage.redis.snapshots import Snapshot
from opsgym_storage.steps import compact_step

logger = logging.getLogger(__name__)


@dataclass
class Stepper:
    _live: LiveEpisodes
    _cache: EpisodeCache
    _reader: EpisodeReader
    _tools: ToolRouter
    _compute: ComputePool
    _settings: Settings

    async def step(self, caller: Caller, episode_id: str, request: api.NewStep) -> EncodedStep:
        if cached := self._cache.get(caller, episode_id):
            self._cache.drop(episode_id)
            try:
                if reply := await self._try_step(*cached, request, caller.lease):
                    return reply
            except (Conflict, Forbidden, InvalidInput):
                pass  # only a commit detects a stale cache entry, so after an error, retry from Redis
        while (snapshot := await self._reader.snapshot(caller, episode_id)) and not _is_already_played(
            snapshot.progress, request
        ):
            if reply := await self._try_step(snapshot, snapshot.restore(), request, caller.lease):
                return reply
        if snapshot:
            check_lease(snapshot, caller.lease)
        return _original_reply(await self._reader.get(caller, episode_id), request)

    async def _try_step(
        self, snapshot: Snapshot, episode: Episode, request: api.NewStep, lease: int | None
    ) -> EncodedStep | None:
        """Play the next step. None if another request wrote first, in which case nothing has changed."""
        started = perf_counter()
        check_lease(snapshot, lease)
        number = episode.progress.step_count + 1
        if request.step not in (None, number):
            raise Conflict("wrong_step", f"The next step is number {number}, not {request.step}.")
        metadata = snapshot.metadata
        try:
            after, encoded, step = await self._play(metadata, episode, request)
        except (InvalidInput, Conflict, Unavailable):
            raise
        except Exception as fault:
            logger.exception("The %s environment failed in step %d of episode %s", metadata.env, number, metadata.id)
            # The step ends the episode with no score. It keeps the action and its turn, which may have been paid for.
            progress = errored(episode.progress.after(0), "environment", failure_text("environment", fault))
            after, encoded = replace(episode, progress=progress), EncodedStep.failed(metadata.id, episode, progress)
            step = encoded.stored(request, None)
        if (size := snapshot.steps_size + len(step)) > (most := self._settings.max_episode_bytes):
            detail = f"This step would take the episode past {most:,} bytes (max_episode_bytes). End it."
            raise TooLarge("episode_too_large", detail)
        changed = snapshot.stepped(after, request.action, size)
        committed = await self._live.commit(changed, compact_step(episode.env, number, step, episode.observe))
        if committed and committed.checked_at != self._live.connected_at:
            committed = await self._unless_rolled_back(committed, request)
        if committed is None:
            return None
        self._cache.keep(committed, after)
        metrics.stepped(metadata.env, started)
        return encoded

    async def _play(
        self, metadata: api.EpisodeMetadata, episode: Episode, request: api.NewStep
    ) -> tuple[Episode, EncodedStep, bytes]:
        """The episode after the step, the step's reply, and the step as JSON for its record."""
        await end_phase()
        action, calls = episode.prepare(request.action)
        results = await self._tools.run(calls)
        service_calls = describe_calls(calls, results)
        await end_phase()
        after, info, ending = episode.advance(action, results)
        if ending:
            after = await self._compute.end(metadata.project, after, ending)
            info = with_settlement(info, after.progress)
        await end_phase()
        encoded = EncodedStep.of(metadata.id, after, info)
        await end_phase()
        return after, encoded, encoded.stored(request, service_calls)

    async def _unless_rolled_back(self, committed: Snapshot, request: api.NewStep) -> Snapshot | None:
        """Redis has reconnected, so it may have lost writes. A copy in SQL wins, unless this very step ended it."""
        if checked := await self._reader.checked(committed):
            return checked
        stored = await self._reader.find(committed.metadata.id)
        if stored and all(getattr(stored, name) == value for name, value in committed.progress):
            return committed if stored.steps[-1].action == request.action else None
        return None


def check_lease(snapshot: Snapshot, lease: int | None) -> None:
    if snapshot.lease is not None and lease is None:
        raise Forbidden("trial_episode", "This episode is a trial of an evaluation. Only its worker may play it.")
    if snapshot.lease != lease:
        raise Conflict("stale_lease", "Another worker holds this trial now.")


def _is_already_played(progress: Progress, request: api.NewStep) -> bool:
    return progress.done or (request.step is not None and request.step <= progress.step_count)


def _original_reply(record: api.EpisodeRecord, request: api.NewStep) -> EncodedStep:
    """Answer a request for a step that was already played. A retry gets the original reply, and others fail."""
    if request.step is None or request.step > record.step_count:
        raise already_over(record)
    step = record.steps[request.step - 1]
    if step.action != request.action:
        raise Conflict(
            "step_taken", f"Step {step.step} was another action. The episode is at step {record.step_count}."
        )
    return EncodedStep.from_record(record, step)
