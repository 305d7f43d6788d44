"""Starts, forks, steps and ends episodes. Redis holds their state, so any gateway can serve any request."""

import asyncio
import logging
from collections.abc import Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any

from opsgym import registry
from opsgym.api import episodes as api
from opsgym.api.evaluations import OpenTrial
from opsgym.choices import HELD_OUT_SPLITS
from opsgym.environment import AnyEnvironment
from opsgym.episode import STEP_ENDINGS, Episode
from opsgym.errors import Conflict, Forbidden, InvalidInput, OpsgymError
from opsgym.private_split import SplitSecret
from opsgym.replay import env_for
from opsgym.settings import Settings
from opsgym.types import DatasetRow, Json, Split
from opsgym.validation import merged
from opsgym_gateway.auth import Caller
from opsgym_gateway.datasets import episode_on
from opsgym_gateway.episodes.cache import EpisodeCache
from opsgym_gateway.episodes.compute_pool import ComputePool
from opsgym_gateway.episodes.encoding import EncodedStep
from opsgym_gateway.episodes.reader import EpisodeReader
from opsgym_gateway.episodes.stepper import Stepper, check_lease
from opsgym_gateway.lockstep import end_phase
from opsgym_storage.redis.episodes import InitialEpisode, LiveEpisodes
from opsgym_storage.redis.shards import new_ids
from opsgym_storage.redis.snapshots import Snapshot
from opsgym_storage.sql.datasets import Datasets

logger = logging.getLogger(__name__)

_MUST_MATCH = api.NewEpisode.model_fields.keys() - {"dataset"}  # a dataset's version is in the options
_GRACE = 1 / 60  # the share of the idle time that a released episode has left: a minute by default


@dataclass
class EpisodeService:
    _live: LiveEpisodes
    _cache: EpisodeCache
    _reader: EpisodeReader
    _stepper: Stepper
    _compute: ComputePool
    _settings: Settings
    _configs: Mapping[str, Json]
    _datasets: Datasets

    async def start(
        self, caller: Caller, request: api.NewEpisode, key: str | None, label: str | None = None
    ) -> api.StartReply:
        if request.env in self._configs:
            request = request.replace(config=merged(self._configs[request.env], request.config))
        if caller.play_only and request.split in HELD_OUT_SPLITS:
            detail = f"This key cannot start a {request.split} episode. It can play one that a full key starts for it."
            raise Forbidden("play_only", detail)
        caller.require_split(request.split)
        if request.dataset:
            caller.require_dataset(request.dataset)
            request = episode_on(await asyncio.to_thread(self._datasets.get, caller.project, request.dataset), request)
        env = _env_of(request)
        seed = await self._next_seed(caller, env, request.split, key) if request.seed is None else request.seed
        [episode_id] = new_ids(1, caller.project, key and _scoped(caller, key))
        if request.dataset:  # seeds count up past the last row, and then start the rows again
            seed %= env.options.rows[request.split]
        await end_phase()
        metadata, initial = await self._generate(episode_id, caller.project, request, env, seed)
        await end_phase()
        if caller.player or label is not None:
            metadata = metadata.replace(player=caller.player, label=label)
        [episode_id] = await self._create(caller, [metadata], initial, key, _MUST_MATCH)
        return api.StartReply(id=episode_id, observation=initial.first_observation)

    async def open_trial(self, caller: Caller, episode_id: str, request: OpenTrial) -> api.EpisodeRecord:
        """Start a trial's episode, or take over the existing one. Earlier leases are refused from now on."""
        env = _env_of(request)
        metadata, initial = await self._generate(episode_id, request.project, request, env, request.seed or 0)
        if request.version != metadata.version:
            detail = (
                f"The evaluation has version {request.version} of {metadata.env}; the gateway has {metadata.version}."
            )
            raise Conflict("version_mismatch", detail)
        if request.secret_id != metadata.secret_id:
            raise Conflict(
                "version_mismatch", "The evaluation began under another OPSGYM_SPLIT_SECRET than the gateway's."
            )
        if await self._reader.find(episode_id) is None:
            metadata = metadata.replace(evaluation=request.evaluation, trial=request.trial)
            initial = replace(initial, lease=caller.lease)
            # The model turns of an errored attempt are already paid for, so this attempt continues after them.
            if request.previous and (previous := await self._reader.find(request.previous)):
                steps = [step for step in previous.steps if not step.done]
                with suppress(Conflict):
                    async with self._compute.slot_for(request.project):
                        episode = await self._compute.rebuild(previous, len(steps))
                    initial = replace(initial, episode=episode, steps=steps)
                    metadata = metadata.replace(parent=previous.id, parent_step=len(steps))
            new = await self._live.create([metadata], initial, limit=self._settings.max_live_episodes, key=None)
            if isinstance(new, Snapshot):
                self._cache.keep(new, initial.episode)
                return await self._reader.get(caller, episode_id)
        await self.take_over(caller, episode_id)
        return await self._reader.get(caller, episode_id)

    async def fork(self, caller: Caller, parent_id: str, request: api.NewForks, key: str | None) -> api.Forks:
        # Reading and copying a long parent cost as much as replaying it, so the whole fork holds a compute slot.
        async with self._compute.slot_for(caller.project):
            return await self._fork(caller, parent_id, request, key)

    async def _generate(
        self, episode_id: str, project: str, request: api.NewEpisode, env: AnyEnvironment, seed: int
    ) -> tuple[api.EpisodeMetadata, InitialEpisode]:
        row = None
        if request.dataset:
            row = await asyncio.to_thread(self._datasets.row, project, env.options.dataset, request.split, seed)
        return _generate(self._settings, episode_id, project, request, env, seed, row)

    async def _next_seed(self, caller: Caller, env: AnyEnvironment, split: Split, key: str | None) -> int:
        """A retried request gets the same seed as the original."""
        if key and (earlier := await self._live.created_under(caller.project, _scoped(caller, key))):
            return (await self._reader.get(caller, earlier[0])).seed or 0
        return await self._live.next_seed(caller.project, f"{caller.scope} {env.name} {env.task} {split}")

    async def _fork(self, caller: Caller, parent_id: str, request: api.NewForks, key: str | None) -> api.Forks:
        parent = await self._reader.get(caller, parent_id)
        kept = parent.step_count if request.step is None else request.step
        if kept > parent.step_count:
            raise InvalidInput("unknown_step", f"The episode has {parent.step_count} steps, so it has no step {kept}.")
        if kept and parent.steps[kept - 1].done:
            raise Conflict("episode_over", f"Step {kept} ended the episode. Fork from a `step` of 0 to {kept - 1}.")
        episode = await self._compute.rebuild(parent, kept)
        fields = {name: getattr(parent, name) for name in api.EpisodeMetadata.model_fields}
        fields |= request.model_dump(include={"agent", "tags"}, exclude_none=True)
        fields |= {"parent": parent.id, "parent_step": kept, "created_at": datetime.now(UTC)}
        fields |= {"evaluation": None, "trial": None, "label": None, "player": caller.player}
        ids = new_ids(request.count, parent.project, key and _scoped(caller, key))
        batch = [api.EpisodeMetadata(**fields | {"id": each}) for each in ids]
        initial = InitialEpisode(episode, parent.first_observation, parent.steps[:kept])
        # If no step is named, a retry may find that the parent has more steps, so the step is not compared.
        must_match = ("agent", "tags") if request.step is None else ("agent", "tags", "parent_step")
        ids = await self._create(caller, batch, initial, key, must_match)
        if ids[0] != batch[0].id:
            kept = (await self._reader.get(caller, ids[0])).parent_step or 0
        observation = parent.steps[kept - 1].observation if kept else parent.first_observation
        return api.Forks(items=[api.StartReply(id=each, step=kept, observation=observation) for each in ids])

    async def _create(
        self,
        caller: Caller,
        batch: list[api.EpisodeMetadata],
        initial: InitialEpisode,
        key: str | None,
        must_match: Iterable[str],
    ) -> list[str]:
        """The new episodes' ids. A retry with the same `key` gets the original ids, if `must_match` fields agree."""
        created = await self._live.create(
            batch, initial, limit=self._settings.max_live_episodes, key=key and _scoped(caller, key)
        )
        if isinstance(created, Snapshot):
            self._cache.keep(created, initial.episode)
            return [each.id for each in batch]
        earlier = await self._reader.get(caller, created[0])
        differs = any(getattr(earlier, name) != getattr(batch[0], name) for name in ("parent", *must_match))
        if differs or len(created) != len(batch):
            raise Conflict("idempotency_key_reused", "This Idempotency-Key was used for a different request.")
        return created

    def step(self, caller: Caller, episode_id: str, request: api.NewStep) -> Coroutine[Any, Any, EncodedStep]:
        return self._stepper.step(caller, episode_id, request)

    async def end(self, caller: Caller, episode_id: str, request: api.EndEpisode) -> api.EndReply:
        """Ending an episode that is over changes nothing, so this is safe to repeat."""
        if caller.play_only and request.reason == "errored":
            raise Forbidden("play_only", "This key cannot end an episode as errored, which would void its score.")
        self._cache.drop(episode_id)
        while (snapshot := await self._reader.snapshot(caller, episode_id)) and not snapshot.progress.done:
            check_lease(snapshot, caller.lease)
            ended = await self._compute.end(
                snapshot.metadata.project, snapshot.restore(), request.reason, request.error
            )
            progress = ended.progress
            if progress.error_code == "caller" and caller.lease is not None:  # a worker knows where its error came from
                progress = progress.replace(error_code=request.error_code)
            if snapshot := await self._live.commit(snapshot.at(ended)._replace(progress=progress)):
                break
        final = snapshot.progress if snapshot else await self._reader.get(caller, episode_id)
        return api.EndReply(
            id=episode_id,
            step=final.step_count,
            reward=0 if final.ending in STEP_ENDINGS else final.settlement,
            total_reward=final.total_reward,
            grade=final.grade,
            ending=final.ending,
        )

    async def release(self, episode_id: str) -> None:
        """The client has left, so the episode is abandoned after a short grace period unless it is stepped."""
        await self._live.set_idle(episode_id, self._settings.idle_seconds * (1 - _GRACE))

    async def keep(self, episode_id: str) -> None:
        """A client has resumed the episode, so its idle time starts again."""
        await self._live.set_idle(episode_id, 0)

    async def cut_off(self, episode_id: str) -> None:
        """The server has dropped the client, so if the episode is never stepped again, it ends with no score."""
        await self._live.set_idle(episode_id, 0, is_cut_off=True)

    async def take_over(self, worker: Caller, episode_id: str) -> None:
        """Record this worker's lease on a trial's episode, unless a later lease holds it."""
        while (snapshot := await self._reader.snapshot(worker, episode_id)) and not snapshot.progress.done:
            if (snapshot.lease or 0) >= (worker.lease or 0):
                check_lease(snapshot, worker.lease)
                return
            await self._live.commit(snapshot._replace(lease=worker.lease))

    async def env_of(self, caller: Caller, episode_id: str) -> AnyEnvironment:
        """The episode's environment. It never changes, so even a stale cache entry has the right one."""
        if cached := self._cache.get(caller, episode_id):
            return cached[1].env
        snapshot = await self._reader.snapshot(caller, episode_id)
        return env_for(snapshot.metadata if snapshot else await self._reader.get(caller, episode_id))


def _scoped(caller: Caller, idempotency_key: str) -> str:
    """Two API keys of one project may send the same idempotency key, and must not share an episode."""
    return f"{caller.key} {idempotency_key}"


def _env_of(request: api.NewEpisode) -> AnyEnvironment:
    """Most episodes override nothing, and those of one task share an environment."""
    if request.config or request.options:
        return registry.create(request.env, request.task, request.config, request.options)
    return _default_env(request.env, request.task)


_default_env = cache(registry.create)


@lru_cache(64)
def _config_and_options(env: AnyEnvironment) -> tuple[Json, Json]:
    return env.config.model_dump(mode="json"), env.options.model_dump(mode="json")


def _generate(
    settings: Settings,
    episode_id: str,
    project: str,
    request: api.NewEpisode,
    env: AnyEnvironment,
    seed: int,
    row: DatasetRow | None,
) -> tuple[api.EpisodeMetadata, InitialEpisode]:
    secret = SplitSecret.load(settings) if request.split == "private" else None
    config, options = _config_and_options(env)
    metadata = api.EpisodeMetadata(
        id=episode_id,
        project=project,
        env=env.name,
        task=env.task,
        split=request.split,
        seed=seed,
        version=env.version,
        config=config,
        options=options,
        agent=request.agent,
        tags=request.tags,
        scenario_key=secret.scenario_key(env.name, env.task, seed) if secret else None,
        dataset_row=row,
        secret_id=secret.id if secret else None,
        created_at=datetime.now(UTC),
    )
    try:
        episode = Episode.start(env, request.split, seed, metadata.scenario_key, row)
        return metadata, InitialEpisode(episode, episode.observe())
    except OpsgymError:
        raise
    except Exception:
        logger.exception(
            "The %s environment failed to start %s with %s seed %d", env.name, env.task, request.split, seed
        )
        detail = f"The environment failed to start this {env.name} scenario. The server's log has the cause."
        raise OpsgymError("environment_failed", detail) from None
