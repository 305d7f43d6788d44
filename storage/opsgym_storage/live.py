"""Episodes in Redis, from their creation until the archiver has stored them.

An episode is one hash: `token` (random for each commit), `origin`, `first` (its first observation),
`head` (its progress and state) and a field for each step number. All but the token are JSON, and the steps, which
are most of the size, are compressed with LZ4.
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

from opsgym.episode import Episode
from opsgym.errors import Busy, TooLarge
from opsgym.replay import rules_of
from opsgym.types import Json, Progress
from opsgym.wire.episodes import EpisodeRecord, Origin, Step
from opsgym_storage import records
from opsgym_storage.connection import Connection

LIVE = "opsgym:live"  # ids of unfinished episodes, scored by when each was last written
OUTBOX = "opsgym:outbox"
_IDEMPOTENCY_SECONDS = 3600
_LARGEST_COPY = 64 << 20


def episode_key(episode_id: str) -> str:
    return f"opsgym:episode:{episode_id}"


def project_key(project: str) -> str:
    """The set of a project's unfinished episodes."""
    return f"opsgym:project:{project}"


def hashed_key(kind: str, scope: str, name: str) -> str:
    """A key of fixed length for a name that a caller chose."""
    return f"opsgym:{kind}:{hashlib.sha256(repr((scope, name)).encode()).hexdigest()[:32]}"


class Snapshot(NamedTuple):
    """An episode as of one commit. `state` is JSON when loaded, so that older versions still load."""

    origin: Origin
    progress: Progress
    state: Any
    lease: int | None
    token: str
    steps_size: int  # as JSON
    size: int = 0  # of its head, once that is written

    def restore(self) -> Episode:
        env = rules_of(self.origin)
        return Episode(env, env.state_type.model_validate(self.state), self.progress)


@dataclass(frozen=True, slots=True)
class Opening:
    """What new episodes begin with. A fork has its parent's steps."""

    episode: Episode
    first_observation: Json
    steps: Sequence[Step] = ()
    lease: int | None = None


class LiveEpisodes:
    def __init__(self, redis: Connection) -> None:
        self._redis = redis

    async def create(
        self, origins: list[Origin], opening: Opening, *, limit: int, key: str | None
    ) -> Snapshot | list[str]:
        """The first of the new episodes, or the ids that this idempotency key or id already stands for."""
        episode, project = opening.episode, origins[0].project
        token, steps = secrets.token_hex(8), [to_json(step) for step in opening.steps]
        snapshot = Snapshot(origins[0], episode.progress, episode.state, opening.lease, token, sum(map(len, steps)))
        head = _head(snapshot)
        shared = {"token": token, "first": to_json(opening.first_observation), "head": head}
        shared |= {str(number): lz4.block.compress(step) for number, step in enumerate(steps, 1)}
        if len(origins) > 1 and len(origins) * sum(map(len, shared.values())) > _LARGEST_COPY:
            raise TooLarge("forks_too_large", f"Those forks would take over {_LARGEST_COPY:,} bytes. Ask for fewer.")
        found = await self._redis.script(
            "create",
            [
                LIVE,
                project_key(project),
                hashed_key("idempotency", project, key or ""),
                *(episode_key(each.id) for each in origins),
            ],
            *(limit, _IDEMPOTENCY_SECONDS if key else 0),
            *chain.from_iterable((each.id, to_json(each)) for each in origins),
            *chain.from_iterable(shared.items()),
        )
        if found is None:
            detail = f"A project may have {limit:,} live episodes (max_live_episodes). End some, or wait."
            raise Busy("too_many_episodes", detail)
        return snapshot._replace(size=len(head)) if found == 1 else str(found.decode()).split()

    async def load(self, episode_id: str) -> Snapshot | None:
        fields = ("format", "token", "origin", "head")
        marked, token, origin, head = await self._redis.run("HMGET", episode_key(episode_id), *fields)
        records.check_format(marked)
        if token is None:
            return None
        now = from_json(head)
        began, progress = Origin.model_validate_json(origin), Progress.model_validate(now["progress"])
        return Snapshot(began, progress, now["state"], now["lease"], token.decode(), now["steps_size"])

    async def commit(self, changed: Snapshot, step: bytes | None = None) -> Snapshot | None:
        """Store a changed snapshot with its encoded step. None if the token that it was read with is stale."""
        episode_id, token, head = changed.origin.id, secrets.token_hex(8), _head(changed)
        written = await self._redis.script(
            "commit",
            [episode_key(episode_id), LIVE, project_key(changed.origin.project), OUTBOX],
            *(episode_id, changed.token, token, head),
            *(changed.progress.step_count, lz4.block.compress(step) if step else "", int(changed.progress.done)),
            changed.steps_size,
        )
        if not written:
            return None
        return Snapshot(
            changed.origin, changed.progress, changed.state, changed.lease, token, changed.steps_size, len(head)
        )

    async def record(self, episode_id: str) -> EpisodeRecord | None:
        fields = await self._redis.run("HGETALL", episode_key(episode_id))
        return records.whole(fields) if fields else None

    async def hashes(self, episode_ids: Iterable[str]) -> list[records.Fields]:
        """Of those that Redis holds."""
        found = await asyncio.gather(*(self._redis.run("HGETALL", episode_key(each)) for each in episode_ids))
        return list(filter(None, found))

    async def idle(self, seconds: float, skip: int, count: int) -> list[str]:
        """Unfinished episodes that have not been written for this long, by Redis's clock."""
        found = await self._redis.run(
            "ZRANGEBYSCORE", LIVE, "-inf", await self._redis.now() - seconds, "LIMIT", skip, count
        )
        return [each.decode() for each in found]

    async def set_idle(self, episode_id: str, seconds: float) -> None:
        """Count an episode as idle for this long already, until its next step."""
        await self._redis.run("ZADD", LIVE, "XX", await self._redis.now() - seconds, episode_id)


def _head(snapshot: Snapshot) -> bytes:
    ended_at = datetime.now(UTC) if snapshot.progress.done else None
    return to_json(
        {
            "progress": snapshot.progress,
            "state": snapshot.state,
            "lease": snapshot.lease,
            "steps_size": snapshot.steps_size,
            "ended_at": ended_at,
        }
    )
