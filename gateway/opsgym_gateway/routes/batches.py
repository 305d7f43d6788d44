"""/v1/starts and /v1/steps: many episodes in one request. Each item is checked, limited and played as a request is."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from itertools import islice
from time import perf_counter
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic_core import to_json

from opsgym.api import batches as api
from opsgym.errors import InvalidInput, OpsgymError, TooLarge
from opsgym.validation import ModelT, parse
from opsgym_gateway import metrics
from opsgym_gateway.auth import AnyKey, Caller, rate_limited
from opsgym_gateway.context import context_of
from opsgym_gateway.http import errors, parsing
from opsgym_gateway.http.load_shedding import admission_of
from opsgym_gateway.http.openapi import IDEMPOTENT, body_of
from opsgym_services.records import Record

logger = logging.getLogger(__name__)

router = APIRouter(prefix="/v1", tags=["episodes"])

_GROUP_SECONDS = 0.003  # how long a batch may hold the event loop while it begins items
_FIRST_GROUP, _LARGEST_GROUP = 4, 128


class _Items(Record):
    items: list[Any]


@router.post("/starts", response_model=api.StartReplies, openapi_extra=body_of(api.NewStarts) | IDEMPOTENT)
async def start_episodes(request: Request, caller: AnyKey) -> Response:
    """Start up to 1,000 episodes. An `Idempotency-Key` covers each item that has no key, by its place in the list."""
    episodes, items = context_of(request).episodes, await _read_items(request, "idempotency_key")
    shared_key = request.headers.get("idempotency-key")

    async def start(index: int, item: api.StartItem) -> bytes:
        key = item.idempotency_key or (shared_key and f"{shared_key}\n{index}")
        return to_json(await episodes.start(caller, item, key))

    return await _answer(request, caller, items, api.StartItem, start)


@router.post("/steps", response_model=api.StepReplies, openapi_extra=body_of(api.NewSteps))
async def step_episodes(request: Request, caller: AnyKey) -> Response:
    """Play an action in each of up to 1,000 episodes. An item repeated with the same `step` gets its original reply."""
    episodes = context_of(request).episodes

    async def step(index: int, item: api.StepItem) -> bytes:
        return (await episodes.step(caller, item.id, item)).sent()

    return await _answer(request, caller, await _read_items(request, "id"), api.StepItem, step)


async def _read_items(request: Request, unique_field: str) -> list[Any]:
    """The items, which are not yet checked."""
    body = parsing.load(await parsing.read_body(request), context_of(request).settings)
    if isinstance(body, dict):  # its keys are quoted in an error, and only an item's are checked later
        body = parsing.checked(dict.fromkeys(body), context_of(request).settings) | {"items": body.get("items")}
    items = parse(_Items, body, "request").items
    if len(items) > api.MOST_ITEMS:
        raise TooLarge("too_many_items", f"A batch holds at most {api.MOST_ITEMS:,} items. This has {len(items):,}.")
    values = (item.get(unique_field) for item in items if isinstance(item, dict))
    for value, count in Counter(each for each in values if each and isinstance(each, str)).most_common(1):
        if count > 1:
            detail = f"{count} items have the {unique_field} {value[:80]!r}. A batch holds one item for each episode."
            raise InvalidInput("duplicate_item", detail)
    return items


async def _answer(
    request: Request,
    caller: Caller,
    items: list[Any],
    model: type[ModelT],
    play: Callable[[int, ModelT], Awaitable[bytes]],
) -> Response:
    context, admission = context_of(request), admission_of(request)
    replies = [b""] * len(items)

    async def answer(index: int) -> None:
        try:
            replies[index] = await play(index, parse(model, parsing.checked(items[index], context.settings), "request"))
        except OpsgymError as error:
            replies[index] = _problem(error)
        except Exception:
            logger.exception("Item %d of a batch failed", index)
            replies[index] = _problem(errors.INTERNAL)

    # The request itself was counted against both limits, and stands for the first item.
    others = max(len(items) - 1, 0)
    with admission.more_slots(others) as with_slots:
        allowed = await context.authenticator.allowance(caller, with_slots)
        for index in range(1 + allowed, len(items)):
            replies[index] = _problem(rate_limited(caller) if index <= with_slots else admission.overloaded)
        await _run_in_groups(admission.throttled(answer(index)) for index in range(len(items))[: 1 + allowed])
    return parsing.reply(b'{"items":[%b]}' % b",".join(replies))


def _problem(error: OpsgymError) -> bytes:
    metrics.record_item_error(error.status)
    return errors.document_of(error)


async def _run_in_groups(work: Iterator[Coroutine[Any, Any, None]]) -> None:
    """Run all concurrently, but begin only a few milliseconds' worth at a time, so other requests run in between."""
    loop, size, began = asyncio.get_running_loop(), _FIRST_GROUP, list[float]()
    async with asyncio.TaskGroup() as tasks:
        while group := list(islice(work, size)):
            loop.call_soon(lambda: began.append(perf_counter()))  # runs just before the group, and this task just after
            for each in group:
                tasks.create_task(each)
            await asyncio.sleep(0)
            size = min(1 + int(size * _GROUP_SECONDS / (perf_counter() - began.pop())), _LARGEST_GROUP)
