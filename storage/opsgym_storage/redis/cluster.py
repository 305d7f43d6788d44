"""Routes each command to the primary of its slot in a Redis Cluster. Each primary has its own batches.

redis-py's cluster client is not used. Its pipeline waits for the slowest primary, and sends a command again after a
lost connection, which could play a step twice.
"""

import asyncio
import random
import time
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import AskError, ClusterDownError, MovedError, RedisError, TryAgainError

from opsgym_storage.batching import Batcher
from opsgym_storage.redis.address import Address
from opsgym_storage.redis.primary import TIMEOUT_SECONDS, Command, NotReplicated, Primary, client, parsed
from opsgym_storage.redis.shards import Shard, cluster_shards, slot_prefixes

_KEY_INDEX = {"EVALSHA": 3, "XGROUP": 2, "XREADGROUP": -2}  # other commands have their key first
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 0.2
_LOOKUP_GAP_SECONDS = 0.1
_LOOKUP_TIMEOUT_SECONDS = 1
_MARK_KEYS = 8  # for each primary, so that some remain when slots leave it


class SlotRange(NamedTuple):
    first: int
    last: int
    nodes: list[str]  # the primary, and then its replicas


def slot_ranges(reply: list[Any], asked: str) -> list[SlotRange]:
    """Reads the reply to CLUSTER SLOTS. A node with no host is on the host that was asked."""

    def name(host: bytes | None, port: int) -> str:
        text = host.decode() if host else urlsplit(f"//{asked}").hostname or ""
        return f"[{text}]:{port}" if ":" in text else f"{text}:{port}"

    return [SlotRange(first, last, [name(*each[:2]) for each in nodes]) for first, last, *nodes in reply]


class Cluster:
    def __init__(self, address: Address) -> None:
        self.shards = cluster_shards()
        self._address = address
        self._nodes = address.nodes  # those that can be asked for the slots, replicas too
        self._owners: list[str | None] = [None] * REDIS_CLUSTER_HASH_SLOTS
        self._with_slots: set[str] = set()
        self._primaries: dict[str, tuple[Primary, Batcher[Command, Any]]] = {}
        self._lookups = Batcher(self._look_up)
        self._looked_up_at = self._moved_at = 0.0
        self._failed: set[str] = set()  # the primaries that have failed a batch since the last look-up

    @property
    def connected_at(self) -> float:
        return max([self._moved_at, *(primary.connected_at for primary, _ in self._primaries.values())])

    async def close(self) -> None:
        await self._lookups.idle()
        for primary, batches in list(self._primaries.values()):
            await batches.idle()
            await primary.close()

    async def shards_by_primary(self) -> list[list[Shard]]:
        groups: dict[str, list[Shard]] = {}
        for shard in self.shards:
            groups.setdefault(await self._owner(_slot(shard.prefix)), []).append(shard)
        return list(groups.values())

    async def submit(self, command: Command, shard: Shard | None = None) -> Any:
        """A command with no key goes to the primary of `shard`. One that Redis refused for its slot is sent again."""
        key = shard.prefix if shard else command[_KEY_INDEX.get(command[0], 1)]
        if command[0] == "EVALSHA":
            command = _fenced(command)
        slot, pause, deadline = _slot(key), _SHORTEST_PAUSE, time.monotonic() + TIMEOUT_SECONDS
        while True:
            node = await self._owner(slot)
            try:
                return await self._primaries[node][1].submit(command)
            except (AskError, TryAgainError) as refusal:
                if time.monotonic() > deadline and self._owners[slot] == node:
                    raise RedisError(f"slot {slot} is still being moved from {node}") from refusal
                # ASK is not followed. A shard's scripts cannot run until its whole slot has moved, so all wait.
                if isinstance(refusal, MovedError) and self._owners[slot] == node:
                    await self._lookups.submit(node)
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)

    async def _owner(self, slot: int) -> str:
        if (node := self._owners[slot]) is None:
            await self._lookups.submit(None)
            if (node := self._owners[slot]) is None:
                raise RedisError(f"no primary has slot {slot}")
        return node

    async def _send(self, primary: Primary, commands: list[Command]) -> list[Any]:
        if primary.node in self._failed:
            await self._lookups.submit(None)
        if primary.node not in self._with_slots:  # it was replaced while these commands waited
            return [TryAgainError()] * len(commands)
        try:
            replies = await primary.send(commands)
        except (RedisError, OSError):
            self._failed.add(primary.node)
            raise
        if any(isinstance(each, (ClusterDownError, NotReplicated)) for each in replies):
            self._failed.add(primary.node)
        return parsed(commands, replies)

    async def _look_up(self, informed: list[str | None]) -> list[None]:
        """Reads the slots from the first node that answers. A node that replied MOVED knows best, so it comes first."""
        await asyncio.sleep(self._looked_up_at + _LOOKUP_GAP_SECONDS - time.monotonic())
        nodes = random.sample(self._nodes, len(self._nodes))
        failure: Exception = RedisError("the cluster has no slots. Create it with `redis-cli --cluster create`")
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                for node in sorted(nodes, key=lambda each: (each not in informed, each in self._failed)):
                    try:
                        if ranges := await self._slots_from(node):
                            self._apply(ranges)
                            return [None] * len(informed)
                    except (RedisError, OSError) as error:
                        failure = error
            raise failure
        finally:
            self._looked_up_at = time.monotonic()

    async def _slots_from(self, node: str) -> list[SlotRange]:
        async with client(self._address.url(node)) as redis, asyncio.timeout(_LOOKUP_TIMEOUT_SECONDS):
            return slot_ranges(await redis.execute_command("CLUSTER", "SLOTS"), node)  # type: ignore[no-untyped-call]

    def _apply(self, ranges: list[SlotRange]) -> None:
        owners: list[str | None] = [None] * REDIS_CLUSTER_HASH_SLOTS
        for first, last, nodes in ranges:
            owners[first : last + 1] = [nodes[0]] * (last + 1 - first)
        if any(owners[slot] != self._owners[slot] for slot in (_slot(shard.prefix) for shard in self.shards)):
            self._moved_at = time.time()
        self._owners, self._failed = owners, set()
        self._nodes = list({*self._address.nodes, *(node for each in ranges for node in each.nodes)})
        self._with_slots = {each.nodes[0] for each in ranges}
        for node in self._with_slots:
            if node not in self._primaries:
                primary = Primary(self._address, node)
                self._primaries[node] = primary, Batcher(partial(self._send, primary))
            own = [
                each for first, last, nodes in ranges if nodes[0] == node for each in slot_prefixes()[first : last + 1]
            ]
            self._primaries[node][0].mark_keys = [f"{each}mark" for each in random.choices(own, k=_MARK_KEYS)]


def _slot(key: str) -> int:
    return key_slot(key.encode())


def _fenced(command: Command) -> Command:
    """Adds a key that never exists, so that Redis refuses the script for as long as its slot is being moved.

    Redis checks each call of a running script, so a script could otherwise fail halfway on a key that had just left.
    """
    name, digest, count, first_key, *rest = command
    return name, digest, count + 1, first_key, *rest[: count - 1], f"{first_key}:absent", *rest[count - 1 :]
