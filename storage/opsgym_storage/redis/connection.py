"""One event loop's connection to Redis, on which concurrent commands share a round trip."""

from collections import defaultdict
from collections.abc import Awaitable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from redis.exceptions import RedisError

from opsgym.errors import Unavailable
from opsgym.settings import Settings
from opsgym_storage.batching import Batcher
from opsgym_storage.redis import lua
from opsgym_storage.redis.address import Address
from opsgym_storage.redis.cluster import Cluster
from opsgym_storage.redis.primary import TIMEOUT_SECONDS, Command, Primary, parsed
from opsgym_storage.redis.shards import Shard, shard_index
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.database import Database

if TYPE_CHECKING:
    from opsgym_storage.redis.local import LocalRedis


def location(settings: Settings, database: Database) -> str | Path:
    """Where live episodes are kept: a Redis URL or, in local mode, a file named after the database's identity."""
    return settings.redis_url or settings.data_folder() / f"live-{Archive(database).identity()[:12]}.sqlite"


class Connection:
    def __init__(self, where: str | Path) -> None:
        self._server: _Single | Cluster
        if isinstance(where, Path):
            from opsgym_storage.redis import local  # a deployment need not load Lua

            scripts = {lua.DIGESTS[name]: source for name, source in lua.SOURCES.items()}
            self._server = _Single(local.LocalRedis(where, scripts))
        elif (address := Address.of(where)).is_cluster:
            self._server = Cluster(address)
        else:
            self._server = _Single(Primary(address, address.nodes[0]))
        self.shards = self._server.shards

    @property
    def connected_at(self) -> float:
        """The Unix time of the last connection or failover. Redis may have gone back to older data before then."""
        return self._server.connected_at

    async def close(self) -> None:
        await self._server.close()

    def shard(self, name: str) -> Shard:
        """The shard of an episode's id or of a key."""
        return self.shards[shard_index(name, len(self.shards))]

    def by_shard(self, episode_ids: Iterable[str]) -> dict[Shard, list[str]]:
        groups = defaultdict(list)
        for episode_id in episode_ids:
            groups[self.shard(episode_id)].append(episode_id)
        return groups

    async def shards_by_primary(self) -> list[list[Shard]]:
        try:
            return await self._server.shards_by_primary()
        except (RedisError, OSError) as error:
            raise _unavailable(error) from error

    async def run(self, *command: Any, on: Shard | None = None) -> Any:
        """A command with no key needs `on`, and runs on that shard's primary."""
        try:
            return await self._server.submit(command, on)
        except (RedisError, OSError) as error:
            raise _unavailable(error) from error

    async def script(self, name: str, keys: list[str], *arguments: Any) -> Any:
        """The keys must be in one shard. A cluster adds a key after them, so a script must not use `#KEYS`."""
        return await self.run("EVALSHA", lua.DIGESTS[name], len(keys), *keys, *arguments)

    async def now(self, shard: Shard) -> float:
        """The clock of a shard's primary, which every process shares."""
        seconds, microseconds = await self.run("TIME", on=shard)
        return float(seconds + microseconds / 1e6)


def _unavailable(error: Exception) -> Unavailable:
    cause = str(error) or f"no answer in {TIMEOUT_SECONDS} s"
    return Unavailable("redis_unavailable", f"Redis is unavailable: {cause}")


class _Single:
    """One Redis, which is one shard. It has the methods of `Cluster`."""

    def __init__(self, server: "Primary | LocalRedis") -> None:
        self.shards = [Shard()]
        self._server = server
        self._batches = Batcher(self._send)

    @property
    def connected_at(self) -> float:
        return self._server.connected_at

    async def close(self) -> None:
        await self._batches.idle()
        await self._server.close()

    async def shards_by_primary(self) -> list[list[Shard]]:
        return [self.shards]

    def submit(self, command: Command, shard: Shard | None) -> Awaitable[Any]:
        return self._batches.submit(command)

    async def _send(self, commands: list[Command]) -> list[Any]:
        return parsed(commands, await self._server.send(commands))
