"""The three ways to a new episode: from a seed, as a trial, and as a fork."""

import asyncio
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from opsgym import registry, replay
from opsgym.choices import HELD_OUT_SPLITS
from opsgym.episode import Episode
from opsgym.errors import Conflict, Forbidden, InvalidInput
from opsgym.overrides import merged
from opsgym.private_split import SplitSecret
from opsgym.settings import Settings
from opsgym.types import Json
from opsgym.wire.episodes import EpisodeRecord, Forks, NewEpisode, NewForks, Origin, StartReply
from opsgym.wire.evaluations import OpenTrial
from opsgym_gateway.caller import Caller
from opsgym_gateway.copies import Copies
from opsgym_gateway.lookup import Lookup
from opsgym_gateway.play import Play
from opsgym_storage.live import LiveEpisodes, Opening, Snapshot


class Starts:
    def __init__(
        self,
        live: LiveEpisodes,
        copies: Copies,
        lookup: Lookup,
        play: Play,
        settings: Settings,
        configs: Mapping[str, Json],
    ) -> None:
        self._live = live
        self._copies = copies
        self._lookup = lookup
        self._play = play
        self._settings = settings
        self._max_live = settings.max_live_episodes
        self._configs = configs

    async def start(self, caller: Caller, request: NewEpisode, key: str | None, label: str | None = None) -> StartReply:
        if request.env in self._configs:
            request = request.replace(config=merged(self._configs[request.env], request.config))
        if caller.play_only and request.split in HELD_OUT_SPLITS:
            detail = f"This key cannot start a {request.split} episode. It can play one that a full key starts for it."
            raise Forbidden("play_only", detail)
        origin, episode = _begin(self._settings, uuid.uuid4().hex, caller.project, request, label)
        if caller.play_only:
            origin = origin.replace(player=caller.key)
        opening = Opening(episode, episode.observe())
        [episode_id] = await self._create(caller, [origin], opening, key, NewEpisode.model_fields)
        return StartReply(id=episode_id, observation=opening.first_observation)

    async def open_trial(self, caller: Caller, episode_id: str, request: OpenTrial) -> EpisodeRecord:
        """Start a trial's episode, or take it over as it stands. Earlier leases are refused from here on."""
        origin, episode = _begin(self._settings, episode_id, request.project, request)
        if request.version != origin.version:
            detail = f"The evaluation has version {request.version} of {origin.env}; the gateway has {origin.version}."
            raise Conflict("version_mismatch", detail)
        if request.secret_id != origin.secret_id:
            raise Conflict(
                "version_mismatch", "The evaluation began under another OPSGYM_SPLIT_SECRET than the gateway's."
            )
        if await self._lookup.find(episode_id) is None:
            origin = origin.replace(evaluation=request.evaluation, trial=request.trial)
            opening = Opening(episode, episode.observe(), lease=caller.lease)
            # The turns of an errored try have been paid for, so this one goes on after them.
            if request.previous and (previous := await self._lookup.find(request.previous)):
                steps = [step for step in previous.steps if not step.done]
                with suppress(Conflict):
                    episode = await asyncio.to_thread(replay.rebuild, previous, len(steps))
                    opening = replace(opening, episode=episode, steps=steps)
                    origin = origin.replace(parent=previous.id, parent_step=len(steps))
            if isinstance(new := await self._live.create([origin], opening, limit=self._max_live, key=None), Snapshot):
                self._copies.keep(new, opening.episode)
                return await self._lookup.get(caller, episode_id)
        await self._play.take_over(caller, episode_id)
        return await self._lookup.get(caller, episode_id)

    async def fork(self, caller: Caller, parent_id: str, request: NewForks, key: str | None) -> Forks:
        parent = await self._lookup.get(caller, parent_id)
        kept = parent.step_count if request.step is None else request.step
        if kept > parent.step_count:
            raise InvalidInput("unknown_step", f"The episode has {parent.step_count} steps, so it has no step {kept}.")
        if kept and parent.steps[kept - 1].done:
            raise Conflict("episode_over", f"Step {kept} ended the episode. Fork from a `step` of 0 to {kept - 1}.")
        episode = await asyncio.to_thread(replay.rebuild, parent, kept)
        fields = {name: getattr(parent, name) for name in Origin.model_fields}
        fields |= request.model_dump(include={"agent", "tags"}, exclude_none=True)
        fields |= {"parent": parent.id, "parent_step": kept, "created_at": datetime.now(UTC)}
        fields |= {"evaluation": None, "trial": None, "label": None, "player": None}
        origins = [Origin(**fields | {"id": uuid.uuid4().hex}) for _ in range(request.count)]
        opening = Opening(episode, parent.first_observation, parent.steps[:kept])
        # With no step named, a repeat may find the parent further on than the first request did.
        alike = ("agent", "tags") if request.step is None else ("agent", "tags", "parent_step")
        ids = await self._create(caller, origins, opening, key, alike)
        if ids[0] != origins[0].id:
            kept = (await self._lookup.get(caller, ids[0])).parent_step or 0
        observation = parent.steps[kept - 1].observation if kept else parent.first_observation
        return Forks(items=[StartReply(id=each, step=kept, observation=observation) for each in ids])

    async def _create(
        self, caller: Caller, origins: list[Origin], opening: Opening, key: str | None, alike: Iterable[str]
    ) -> list[str]:
        """Their ids. A repeat under the same `key` gets the first request's, if the fields in `alike` agree."""
        created = await self._live.create(origins, opening, limit=self._max_live, key=key and f"{caller.key} {key}")
        if isinstance(created, Snapshot):
            self._copies.keep(created, opening.episode)
            return [each.id for each in origins]
        earlier = await self._lookup.get(caller, created[0])
        differs = any(getattr(earlier, name) != getattr(origins[0], name) for name in ("parent", *alike))
        if differs or len(created) != len(origins):
            raise Conflict("idempotency_key_reused", "This Idempotency-Key was used for a different request.")
        return created


def _begin(
    settings: Settings, episode_id: str, project: str, request: NewEpisode, label: str | None = None
) -> tuple[Origin, Episode]:
    env = registry.find(request.env)(request.task, request.config, request.options)
    secret = SplitSecret.load(settings) if request.split == "private" else None
    origin = Origin(
        id=episode_id,
        project=project,
        env=env.name,
        task=env.task,
        split=request.split,
        seed=request.seed,
        version=env.version,
        config=env.config.model_dump(mode="json"),
        options=env.options.model_dump(mode="json"),
        agent=request.agent,
        tags=request.tags,
        label=label,
        scenario_key=secret.scenario_key(env.name, env.task, request.seed) if secret else None,
        secret_id=secret.id if secret else None,
        created_at=datetime.now(UTC),
    )
    return origin, Episode.start(env, request.split, request.seed, origin.scenario_key)
