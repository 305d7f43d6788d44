"""The parameters by which a route says who may call it. A route with none of them is public."""

from typing import Annotated

from fastapi import Depends, Request

from opsgym.errors import Forbidden
from opsgym_gateway.caller import Caller
from opsgym_gateway.context import context_of


async def any_key(request: Request) -> Caller:
    return await context_of(request).access.admit(request.headers)


async def _full_key_or_visitor(request: Request) -> Caller:
    caller = await any_key(request)
    if caller.play_only:
        raise Forbidden("play_only", "This key can only start, step and end episodes.")
    return caller


async def _full_key(request: Request) -> Caller:
    """On an open server, a caller with no key may only read, unless the route takes `FullKeyOrVisitor`."""
    caller = await _full_key_or_visitor(request)
    if request.method != "GET":
        caller.require_key("This request")
    return caller


async def _worker(request: Request) -> Caller:
    return context_of(request).access.admit_worker(request.headers)


async def any_key_or_worker(request: Request) -> Caller:
    return await (_worker if "opsgym-lease" in request.headers else any_key)(request)


AnyKey = Annotated[Caller, Depends(any_key)]
FullKey = Annotated[Caller, Depends(_full_key)]
FullKeyOrVisitor = Annotated[Caller, Depends(_full_key_or_visitor)]
Worker = Annotated[Caller, Depends(_worker)]
AnyKeyOrWorker = Annotated[Caller, Depends(any_key_or_worker)]
