"""/health and /ready, and the probes of Redis, the database and the tool services that /metrics shares."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import APIRouter, Request

from opsgym.errors import OpsgymError, Unavailable
from opsgym_gateway.context import Context, context_of
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.outbox import Outbox
from opsgym_storage.sql import schema
from opsgym_storage.sql.database import Database

router = APIRouter(tags=["operations"])


@router.get("/health")
async def get_health() -> dict[str, str]:
    """The process is up."""
    return {"status": "healthy"}


@router.get("/ready")
async def get_readiness(request: Request) -> dict[str, str]:
    """Redis and the database accept writes, and every service answers. Otherwise a 503 names what failed."""
    found = await probe_dependencies(context_of(request), schema.require_current, _require_free_space)
    if failures := [f"{str(each).rstrip('.')}." for each in found.values() if isinstance(each, Exception)]:
        raise Unavailable("not_ready", " ".join(failures))
    return {"status": "ready"}


async def _require_free_space(redis: Connection) -> None:
    """A full Redis rejects this write. A full database may accept a small write, so the archiver is asked too."""
    await _on_each_primary(redis, "SET", "opsgym:ready", secrets.token_hex(8), "EX", 1)
    if fault := await Outbox(redis).fault():
        raise Unavailable("not_ready", f"Finished episodes cannot be stored. {fault}")


async def _on_each_primary(redis: Connection, name: str, key: str, *arguments: object) -> None:
    keys = [shards[0].tagged(key) for shards in await redis.shards_by_primary()]
    await asyncio.gather(*(redis.run(name, each, *arguments) for each in keys))


_TIMEOUT_SECONDS = 3
_threads = ThreadPoolExecutor(2, "probe")  # separate threads, so that a hung database blocks no other request


RedisProbe = Callable[[Connection], Awaitable[object]]


async def probe_dependencies(
    context: Context, database_probe: Callable[[Database], object], redis_probe: RedisProbe
) -> dict[str, Any]:
    """Runs the probes concurrently and with a timeout. Returns each one's result or error, by the dependency's name."""

    async def probe_redis() -> object:
        await _on_each_primary(context.redis, "DEL", "opsgym:probe")  # a write, since a replica still answers reads
        return await redis_probe(context.redis)

    def probe_database() -> object:
        answer = database_probe(context.database)
        context.database.require_writable()  # a read-only or full database still answers reads
        return answer

    probes: dict[str, Awaitable[object]] = {
        "redis": probe_redis(),
        "database": asyncio.get_running_loop().run_in_executor(_threads, probe_database),
        **{name: service.send([]) for name, service in context.tools.services.items()},
    }
    answers = await asyncio.gather(*map(_with_timeout, probes, probes.values()))
    return dict(zip(probes, answers, strict=True))


async def _with_timeout(name: str, probe: Awaitable[object]) -> object:
    try:
        return await asyncio.wait_for(probe, _TIMEOUT_SECONDS)
    except OpsgymError as error:
        return error
    except TimeoutError:
        who = {"redis": "Redis", "database": "The database"}.get(name, f"The {name} service")
        return Unavailable("not_ready", f"{who} gave no answer in {_TIMEOUT_SECONDS} s.")
