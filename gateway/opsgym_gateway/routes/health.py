"""Liveness and readiness."""

from fastapi import APIRouter, Request

from opsgym.errors import Unavailable
from opsgym_gateway import dependencies
from opsgym_gateway.context import context_of
from opsgym_storage import schema

router = APIRouter(tags=["operations"])


@router.get("/health")
async def get_health() -> dict[str, str]:
    """The process is up."""
    return {"status": "healthy"}


@router.get("/ready")
async def get_readiness(request: Request) -> dict[str, str]:
    """Redis and the database take writes, and every service answers. If not, a 503 names each that does not."""
    found = await dependencies.ask(context_of(request), schema.require_current)
    if faults := [f"{str(each).rstrip('.')}." for each in found.values() if isinstance(each, Exception)]:
        raise Unavailable("not_ready", " ".join(faults))
    return {"status": "ready"}
