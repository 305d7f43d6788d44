"""/health and /ready: the liveness and readiness probes."""

import secrets

from fastapi import APIRouter, Request

from opsgym.errors import Unavailable
from opsgym_gateway import health
from opsgym_gateway.context import context_of
from opsgym_storage.redis.connection import Connection
from opsgym_storage.redis.outbox import Outbox
from opsgym_storage.sql import schema

router = APIRouter(tags=["operations"])


@router.get("/health")
async def get_health() -> dict[str, str]:
    """The process is up."""
    return {"status": "healthy"}


@router.get("/ready")
async def get_readiness(request: Request) -> dict[str, str]:
    """Redis and the database accept writes, and every service answers. Otherwise a 503 names what failed."""
    found = await health.probe_dependencies(context_of(request), schema.require_current, _require_free_space)
    if failures := [f"{str(each).rstrip('.')}." for each in found.values() if isinstance(each, Exception)]:
        raise Unavailable("not_ready", " ".join(failures))
    return {"status": "ready"}


async def _require_free_space(redis: Connection) -> None:
    """A full Redis rejects this write. A full database may accept a small write, so the archiver is asked too."""
    await redis.run("SET", "opsgym:ready", secrets.token_hex(8), "EX", 1)
    if fault := await Outbox(redis).fault():
        raise Unavailable("not_ready", f"Finished episodes cannot be stored. {fault}")
