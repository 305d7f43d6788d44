"""Episodes in Redis, from their creation until the archiver has stored them.

An episode is one hash: `token` (random for each commit), `origin` (its metadata), `first` (its first observation),
`head` (its progress and state) and a field for each step number. These are JSON, and the steps, which
are most of the size, are compressed with LZ4. The scripts add `format`, `project`, `bytes` (what it is charged against
its project's share of memory) and `outages` (how many there had been when it was last written).
"""

import asyncio
import hashlib
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple

import lz4.block
from pydantic_core import from_json, to_json

from opsgym.api.episodes import EpisodeMetadata, EpisodeRecord, Step
from opsgym.episode import Episode
from opsgym.errors import Busy, TooLarge
from opsgym.replay import env_for
from opsgym.types import Json, Progress
from opsgym_storage.redis import memory, records
from opsgym_storage.redis.connection import Connection
from opsgym_storage.steps import compact_step

LIVE = "opsgym:live"  # ids of unfinished episodes, scored by the uptime at which each was last written
OUTBOX = "opsgym:outbox"
SET_ASIDE = "opsgym:set_aside"
_CLOCK = "opsgym:clock"
_IDEMPOTENCY_SECONDS = 3600
_MAX_FORKED_BYTES = 64 << 20


def episode_key(episode_id: str) -> str:
    return f"opsgym:episode:{episode_id}"


def project_key(project: str) -> str:
    """The set of a project's unfinished episodes."""
    return f"opsgym:project:{project}"


def hashed_key(kind: str, scope: str, name: str) -> str:
    """A key of fixed length for a name that a caller chose."""
    return f"opsgym:{kind}:{hashlib.sha256(repr((scope, name)).encode()).hexdigest()[:32]}"


class Snapshot(NamedTuple):
    """An episode as of one commit. A loaded `state` stays JSON, so that episodes of older versions still load."""

    metadata: EpisodeMetadata
    progress: Progress
    state: Any
    lease: int | None
    token: str
    steps_size: int  # as JSON that a reader gets, so before compaction and compression
    size: int = 0  # of its `head` field, known once that is written
    checked_at: float = 0  # the connection's `connected_at` when this was last checked for a rollback

    def restore(self) -> Episode:
        env = env_for(self.metadata)
        return Episode(env, env.state_type.model_validate(self.state), self.progress)


@dataclass(frozen=True, slots=True)
class InitialEpisode:
    """What new episodes begin with. A fork has its parent's steps."""

    episode: Episode
    first_observation: Json
    steps: Sequence[Step] = ()
    lease: int | None = None


class LiveEpisodes:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis
        self.memory = memory.Memory(redis)

    @property
    def connected_at(self) -> float:
        return self._redis.connected_at

    async def next_seed(self, project: str, sequence: str) -> int:
        """The next seed of a named sequence, which starts at 0."""
        return int(await self._redis.run("HINCRBY", f"opsgym:seeds:{project}", sequence, 1)) - 1

    async def created_under(self, project: str, key: str) -> list[str]:
        """The ids of the episodes that were created under an idempotency key."""
        return str((await self._redis.run("GET", hashed_key("idempotency", project, key)) or b"").decode()).split()

    async def create(
        self, batch: list[EpisodeMetadata], initial: InitialEpisode, *, limit: int, key: str | None
    ) -> Snapshot | list[str]:
        """Create one episode for each of `batch`, and return the first. If the key or id is taken, return its ids."""
        episode, project = initial.episode, batch[0].project
        token, steps = secrets.token_hex(8), [to_json(step) for step in initial.steps]
        snapshot = Snapshot(batch[0], episode.progress, episode.state, initial.lease, token, sum(map(len, steps)))
        head = _head(snapshot)
        shared = {"token": token, "first": to_json(initial.first_observation), "head": head}
        observations = [initial.first_observation, *(step.observation for step in initial.steps)]
        for number, step in enumerate(steps, 1):
            stored = compact_step(episode.env, number, step, observations[number - 1].copy)
            shared[str(number)] = lz4.block.compress(stored)
        pairs, size = [(each.id, to_json(each)) for each in batch], sum(map(len, shared.values()))
        if len(batch) > 1 and len(batch) * size > _MAX_FORKED_BYTES:
            raise TooLarge(
                "forks_too_large", f"Those forks would take over {_MAX_FORKED_BYTES:,} bytes. Ask for fewer."
            )
        keys = [LIVE, project_key(project), hashed_key("idempotency", project, key or ""), _CLOCK, memory.USE]
        found = await self._redis.script(
            "create",
            [*keys, *(episode_key(each.id) for each in batch)],
            *(project, limit, _IDEMPOTENCY_SECONDS if key else 0),
            size + len(pairs[0][1]) + memory.EPISODE_OVERHEAD,
            memory.EXPIRING_KEY * (bool(key) + bool(batch[0].label)),
            self.memory.room,
            *chain.from_iterable(pairs),
            *chain.from_iterable(shared.items()),
        )
        if found == -1:
            raise memory.over_share()
        if found == 0:
            detail = f"A project may have {limit:,} live episodes (max_live_episodes). End some, or wait."
            raise Busy("too_many_episodes", detail)
        if found == 1:
            return snapshot._replace(size=len(head), checked_at=self.connected_at)
        return str(found.decode()).split()

    async def load(self, episode_id: str) -> Snapshot | None:
        fields = ("format", "token", "origin", "head")
        stored_format, token, metadata, head = await self._redis.run("HMGET", episode_key(episode_id), *fields)
        records.check_format(stored_format)
        if token is None:
            return None
        now = from_json(head)
        parsed = EpisodeMetadata.model_validate_json(metadata), Progress.model_validate(now["progress"])
        return Snapshot(*parsed, now["state"], now["lease"], token.decode(), now["steps_size"])

    async def commit(self, changed: Snapshot, step: bytes | None = None) -> Snapshot | None:
        """Store a changed snapshot with its encoded step. None if the token that it was read with is stale."""
        episode_id, project = changed.metadata.id, changed.metadata.project
        token, head = secrets.token_hex(8), _head(changed)
        written = await self._redis.script(
            "commit",
            [episode_key(episode_id), LIVE, project_key(project), OUTBOX, _CLOCK, memory.USE],
            *(episode_id, project, changed.token, token, head),
            *(changed.progress.step_count, lz4.block.compress(step) if step else "", int(changed.progress.done)),
            *(changed.steps_size, self.memory.room),
        )
        if written == -1:
            raise memory.over_share()
        return changed._replace(token=token, size=len(head)) if written else None

    async def remove(self, episode_ids: list[str]) -> None:
        """Remove episodes that SQL holds."""
        await self._redis.script("remove", [LIVE, SET_ASIDE, memory.USE, *map(episode_key, episode_ids)], *episode_ids)

    async def record(self, episode_id: str) -> EpisodeRecord | None:
        fields = await self._redis.run("HGETALL", episode_key(episode_id))
        return records.read_record(fields) if fields else None

    async def hashes(self, episode_ids: Iterable[str]) -> list[records.Fields]:
        """The hashes of those episodes that Redis holds."""
        found = await asyncio.gather(*(self._redis.run("HGETALL", episode_key(each)) for each in episode_ids))
        return list(filter(None, found))

    async def heartbeat(self, hold: float, shortest_outage: float) -> None:
        """Run the idle clock for `hold` seconds more. A stop of `shortest_outage` or more counts as an outage."""
        await self._redis.script("heartbeat", [_CLOCK, LIVE, OUTBOX, SET_ASIDE, memory.USE], hold, shortest_outage)

    async def idle(self, seconds: float, skip: int, count: int) -> list[str]:
        """The ids of unfinished episodes that have not been written for this many seconds of uptime."""
        return [each.decode() for each in await self._redis.script("idle", [LIVE, _CLOCK], seconds, skip, count)]

    async def set_idle(self, episode_id: str, seconds: float, *, is_cut_off: bool = False) -> None:
        """Set how long an episode has been idle. Its next step resets that."""
        await self._redis.script("touch", [episode_key(episode_id), LIVE, _CLOCK], episode_id, seconds, int(is_cut_off))

    async def was_cut_off(self, episode_id: str) -> bool:
        """Whether the server has been down, or has closed the client's socket, since the episode's last write."""
        then, now = await asyncio.gather(
            *(self._redis.run("HGET", each, "outages") for each in (episode_key(episode_id), _CLOCK))
        )
        return int(then or 0) < int(now or 0)


def _head(snapshot: Snapshot) -> bytes:
    ended_at = datetime.now(UTC) if snapshot.progress.done else None
    fields = {"progress": snapshot.progress, "state": snapshot.state, "lease": snapshot.lease}
    return to_json(fields | {"steps_size": snapshot.steps_size, "ended_at": ended_at})
