"""Episodes in Redis, from their creation until the archiver has stored them.

An episode is one hash: `token` (random for each commit), `origin`, `first` (its first observation),
`head` (its progress and state) and a field for each step number.
"""

import hashlib
import secrets
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json, to_json

from opsgym import registry
from opsgym.episode import Episode
from opsgym.errors import Busy, Conflict
from opsgym.types import Json, Progress
from opsgym.wire.episodes import EpisodeRecord, Origin, Step, Usage
from opsgym_storage.connection import Connection

LIVE = "opsgym:live"  # ids of unfinished episodes, scored by when each was last written
OUTBOX = "opsgym:outbox"
_IDEMPOTENCY_SECONDS = 3600


def episode_key(episode_id: str) -> str:
    return f"opsgym:episode:{episode_id}"


@dataclass(frozen=True, slots=True)
class Snapshot:
    """An episode as of one commit. `state` is JSON when loaded, so that older versions still load."""

    origin: Origin
    progress: Progress
    state: Any
    lease: int | None
    token: str

    def restore(self) -> Episode:
        origin = self.origin
        environment = registry.find(origin.env)
        if origin.version != environment.version:
            detail = f"This episode has version {origin.version} of {origin.env}, which is now {environment.version}."
            raise Conflict("version_mismatch", detail)
        env = environment(origin.task, origin.config, origin.options)
        return Episode(env, env.state_type.model_validate(self.state), self.progress)


class LiveEpisodes:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis

    async def create(
        self, origin: Origin, episode: Episode, first: Json, *, limit: int, key: str | None, lease: int | None
    ) -> Snapshot | str:
        """The new episode, or the id of the one that this idempotency key or id already stands for."""
        snapshot = Snapshot(origin, episode.progress, episode.state, lease, secrets.token_hex(8))
        keys = [episode_key(origin.id), LIVE]
        if key is not None:
            keys.append(f"opsgym:idempotency:{hashlib.sha256(key.encode()).hexdigest()[:32]}")
        documents = to_json(origin), to_json(first), _head(snapshot)
        found = await self._redis.script(
            "create", keys, origin.id, snapshot.token, *documents, limit, _IDEMPOTENCY_SECONDS
        )
        if found is None:
            raise Busy("too_many_episodes", f"{limit:,} episodes are live (max_live_episodes). End some, or wait.")
        return snapshot if found == 1 else str(found.decode())

    async def load(self, episode_id: str) -> Snapshot | None:
        token, origin, head = await self._redis.run("HMGET", episode_key(episode_id), "token", "origin", "head")
        if token is None:
            return None
        now = from_json(head)
        progress = Progress.model_validate(now["progress"])
        return Snapshot(Origin.model_validate_json(origin), progress, now["state"], now["lease"], token.decode())

    async def commit(self, changed: Snapshot, step: Step | None = None) -> Snapshot | None:
        """Store a changed snapshot, which still bears the token it was read with. None if that is stale."""
        episode_id, token = changed.origin.id, secrets.token_hex(8)
        written = await self._redis.script(
            "commit",
            [episode_key(episode_id), LIVE, OUTBOX],
            *(episode_id, changed.token, token, _head(changed)),
            *(changed.progress.step_count, to_json(step) if step else "", int(changed.progress.done)),
        )
        return replace(changed, token=token) if written else None

    async def record(self, episode_id: str) -> EpisodeRecord | None:
        fields = await self._redis.run("HGETALL", episode_key(episode_id))
        if not fields:
            return None
        head = from_json(fields[b"head"])
        numbers = range(1, head["progress"]["step_count"] + 1)
        steps = [Step.model_validate_json(fields[b"%d" % number]) for number in numbers]
        return EpisodeRecord(
            **from_json(fields[b"origin"]),
            **head["progress"],
            ended_at=head["ended_at"],
            usage=Usage.total(step.usage for step in steps if step.usage or (step.turn and not step.turn.continued)),
            first_observation=from_json(fields[b"first"]),
            steps=steps,
            state=head["state"],
        )

    async def idle(self, seconds: float, skip: int, count: int) -> list[str]:
        """Unfinished episodes that have not been written for this long, by Redis's clock."""
        found = await self._redis.run("ZRANGEBYSCORE", LIVE, "-inf", await self._now() - seconds, "LIMIT", skip, count)
        return [each.decode() for each in found]

    async def _now(self) -> float:
        seconds, microseconds = await self._redis.run("TIME")
        return float(seconds + microseconds / 1e6)


def _head(snapshot: Snapshot) -> bytes:
    ended_at = datetime.now(UTC) if snapshot.progress.done else None
    return to_json(
        {"progress": snapshot.progress, "state": snapshot.state, "lease": snapshot.lease, "ended_at": ended_at}
    )
