"""The three ways to a new episode: from a seed, as a trial, and as a fork."""

import logging
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from opsgym import registry
from opsgym.api.episodes import EpisodeMetadata, EpisodeRecord, Forks, NewEpisode, NewForks, StartReply
from opsgym.api.evaluations import OpenTrial
from opsgym.choices import HELD_OUT_SPLITS
from opsgym.environment import AnyEnvironment
from opsgym.episode import Episode
from opsgym.errors import Conflict, ErrorPrefix, Forbidden, InvalidInput, OpsgymError
from opsgym.private_split import SplitSecret
from opsgym.settings import Settings
from opsgym.types import Json, Split
from opsgym.validation import merged
from opsgym_gateway.caller import Caller
from opsgym_gateway.computing import Computing
from opsgym_gateway.copies import Copies
from opsgym_gateway.lookup import Lookup
from opsgym_gateway.play import Play
from opsgym_storage.redis.episodes import InitialEpisode, LiveEpisodes, Snapshot

logger = logging.getLogger(__name__)


class Starts:
    def __init__(
        self,
        live: LiveEpisodes,
        copies: Copies,
        lookup: Lookup,
        play: Play,
        computing: Computing,
        settings: Settings,
        configs: Mapping[str, Json],
    ) -> None:
        self._live = live
        self._copies = copies
        self._lookup = lookup
        self._play = play
        self._computing = computing
        self._settings = settings
        self._configs = configs

    async def start(self, caller: Caller, request: NewEpisode, key: str | None, label: str | None = None) -> StartReply:
        if request.env in self._configs:
            request = request.replace(config=merged(self._configs[request.env], request.config))
        if caller.play_only and request.split in HELD_OUT_SPLITS:
            detail = f"This key cannot start a {request.split} episode. It can play one that a full key starts for it."
            raise Forbidden("play_only", detail)
        caller.require_split(request.split)
        env = registry.find(request.env)(request.task, request.config, request.options)
        seed = await self._next_seed(caller, env, request.split, key) if request.seed is None else request.seed
        origin, opening = _begin(self._settings, uuid.uuid4().hex, caller.project, env, request, seed, label)
        if caller.player:
            origin = origin.replace(player=caller.player)
        [episode_id] = await self._create(caller, [origin], opening, key, NewEpisode.model_fields)
        return StartReply(id=episode_id, observation=opening.first_observation)

    async def open_trial(self, caller: Caller, episode_id: str, request: OpenTrial) -> EpisodeRecord:
        """Start a trial's episode, or take it over as it stands. Earlier leases are refused from here on."""
        env = registry.find(request.env)(request.task, request.config, request.options)
        origin, opening = _begin(self._settings, episode_id, request.project, env, request, request.seed or 0)
        if request.version != origin.version:
            detail = f"The evaluation has version {request.version} of {origin.env}; the gateway has {origin.version}."
            raise Conflict("version_mismatch", detail)
        if request.secret_id != origin.secret_id:
            raise Conflict(
                "version_mismatch", "The evaluation began under another OPSGYM_SPLIT_SECRET than the gateway's."
            )
        if await self._lookup.find(episode_id) is None:
            origin = origin.replace(evaluation=request.evaluation, trial=request.trial)
            opening = replace(opening, lease=caller.lease)
            # The turns of an errored try have been paid for, so this one goes on after them.
            if request.previous and (previous := await self._lookup.find(request.previous)):
                steps = [step for step in previous.steps if not step.done]
                with suppress(Conflict):
                    async with self._computing.slot_for(request.project):
                        episode = await self._computing.rebuild(previous, len(steps))
                    opening = replace(opening, episode=episode, steps=steps)
                    origin = origin.replace(parent=previous.id, parent_step=len(steps))
            if isinstance(
                new := await self._live.create([origin], opening, limit=self._settings.max_live_episodes, key=None),
                Snapshot,
            ):
                self._copies.keep(new, opening.episode)
                return await self._lookup.get(caller, episode_id)
        await self._play.take_over(caller, episode_id)
        return await self._lookup.get(caller, episode_id)

    async def fork(self, caller: Caller, parent_id: str, request: NewForks, key: str | None) -> Forks:
        # Reading and copying a long parent cost as much as replaying it, so all of it holds one of the project's slots.
        async with self._computing.slot_for(caller.project):
            return await self._fork(caller, parent_id, request, key)

    async def _next_seed(self, caller: Caller, env: AnyEnvironment, split: Split, key: str | None) -> int:
        """A repeat of a request has the seed that the first one got."""
        if key and (earlier := await self._live.created_under(caller.project, _scoped(caller, key))):
            return (await self._lookup.get(caller, earlier[0])).seed or 0
        return await self._live.next_seed(caller.project, f"{caller.scope} {env.name} {env.task} {split}")

    async def _fork(self, caller: Caller, parent_id: str, request: NewForks, key: str | None) -> Forks:
        parent = await self._lookup.get(caller, parent_id)
        kept = parent.step_count if request.step is None else request.step
        if kept > parent.step_count:
            raise InvalidInput("unknown_step", f"The episode has {parent.step_count} steps, so it has no step {kept}.")
        if kept and parent.steps[kept - 1].done:
            raise Conflict("episode_over", f"Step {kept} ended the episode. Fork from a `step` of 0 to {kept - 1}.")
        episode = await self._computing.rebuild(parent, kept)
        fields = {name: getattr(parent, name) for name in EpisodeMetadata.model_fields}
        fields |= request.model_dump(include={"agent", "tags"}, exclude_none=True)
        fields |= {"parent": parent.id, "parent_step": kept, "created_at": datetime.now(UTC)}
        fields |= {"evaluation": None, "trial": None, "label": None, "player": None}
        origins = [EpisodeMetadata(**fields | {"id": uuid.uuid4().hex}) for _ in range(request.count)]
        opening = InitialEpisode(episode, parent.first_observation, parent.steps[:kept])
        # With no step named, a repeat may find the parent further on than the first request did.
        alike = ("agent", "tags") if request.step is None else ("agent", "tags", "parent_step")
        ids = await self._create(caller, origins, opening, key, alike)
        if ids[0] != origins[0].id:
            kept = (await self._lookup.get(caller, ids[0])).parent_step or 0
        observation = parent.steps[kept - 1].observation if kept else parent.first_observation
        return Forks(items=[StartReply(id=each, step=kept, observation=observation) for each in ids])

    async def _create(
        self,
        caller: Caller,
        origins: list[EpisodeMetadata],
        opening: InitialEpisode,
        key: str | None,
        alike: Iterable[str],
    ) -> list[str]:
        """Their ids. A repeat under the same `key` gets the first request's, if the fields in `alike` agree."""
        created = await self._live.create(
            origins, opening, limit=self._settings.max_live_episodes, key=key and _scoped(caller, key)
        )
        if isinstance(created, Snapshot):
            self._copies.keep(created, opening.episode)
            return [each.id for each in origins]
        earlier = await self._lookup.get(caller, created[0])
        differs = any(getattr(earlier, name) != getattr(origins[0], name) for name in ("parent", *alike))
        if differs or len(created) != len(origins):
            raise Conflict("idempotency_key_reused", "This Idempotency-Key was used for a different request.")
        return created


def _scoped(caller: Caller, idempotency_key: str) -> str:
    """Two API keys of one project may send the same idempotency key, and must not share an episode."""
    return f"{caller.key} {idempotency_key}"


def _begin(
    settings: Settings,
    episode_id: str,
    project: str,
    env: AnyEnvironment,
    request: NewEpisode,
    seed: int,
    label: str | None = None,
) -> tuple[EpisodeMetadata, InitialEpisode]:
    secret = SplitSecret.load(settings) if request.split == "private" else None
    origin = EpisodeMetadata(
        id=episode_id,
        project=project,
        env=env.name,
        task=env.task,
        split=request.split,
        seed=seed,
        version=env.version,
        config=env.config.model_dump(mode="json"),
        options=env.options.model_dump(mode="json"),
        agent=request.agent,
        tags=request.tags,
        label=label,
        scenario_key=secret.scenario_key(env.name, env.task, seed) if secret else None,
        secret_id=secret.id if secret else None,
        created_at=datetime.now(UTC),
    )
    try:
        episode = Episode.start(env, request.split, seed, origin.scenario_key)
        return origin, InitialEpisode(episode, episode.observe())
    except OpsgymError:
        raise
    except Exception:
        logger.exception(
            "The %s environment failed to start %s with %s seed %d", env.name, env.task, request.split, seed
        )
        detail = f"{ErrorPrefix.ENVIRONMENT} to start this {env.name} scenario. The server's log has the cause."
        raise OpsgymError("environment_failed", detail) from None
