"""/v1/starts and /v1/steps: many episodes in one request. Each item is checked, limited and played as a request is."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic_core import to_json

from opsgym.api import batches as api
from opsgym.errors import InvalidInput, OpsgymError, TooLarge
from opsgym.validation import ModelT, parse, storable
from opsgym_gateway import metrics
from opsgym_gateway.auth import AnyKey, Caller, rate_limited
from opsgym_gateway.context import context_of
from opsgym_gateway.http import errors, parsing
from opsgym_gateway.http.admission import admission_of
from opsgym_gateway.http.openapi import IDEMPOTENT, body_of
from opsgym_services.records import Record

logger = logging.getLogger(__name__)

router = APIRouter(prefix="/v1", tags=["episodes"])


class _Items(Record):
    items: list[Any]


@router.post("/starts", response_model=api.StartReplies, openapi_extra=body_of(api.NewStarts) | IDEMPOTENT)
async def start_episodes(request: Request, caller: AnyKey) -> Response:
    """Start up to 1,000 episodes. An `Idempotency-Key` covers each item that has no key, by its place in the list."""
    episodes, shared_key = context_of(request).episodes, request.headers.get("idempotency-key")

    async def start(index: int, item: api.StartItem) -> bytes:
        key = item.idempotency_key or (shared_key and f"{shared_key}\n{index}")
        return to_json(await episodes.start(caller, item, key))

    return await _answer(request, caller, api.StartItem, "idempotency_key", start)


@router.post("/steps", response_model=api.StepReplies, openapi_extra=body_of(api.NewSteps))
async def step_episodes(request: Request, caller: AnyKey) -> Response:
    """Play an action in each of up to 1,000 episodes. An item repeated with the same `step` gets its original reply."""
    episodes = context_of(request).episodes

    async def step(index: int, item: api.StepItem) -> bytes:
        return (await episodes.step(caller, item.id, item)).sent()

    return await _answer(request, caller, api.StepItem, "id", step)


def _items_of(body: Any, unique_field: str) -> list[Any]:
    if isinstance(body, dict):  # an error may quote a key
        body = {storable(name): value for name, value in body.items()}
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
    model: type[ModelT],
    unique_field: str,
    play: Callable[[int, ModelT], Awaitable[bytes]],
) -> Response:
    context, admission = context_of(request), admission_of(request)
    body, check = parsing.decode_items(await parsing.read_body(request), context.settings)
    items = _items_of(body, unique_field)

    async def answer(index: int) -> bytes:
        try:
            return await play(index, parse(model, check(items[index]), "request"))
        except OpsgymError as error:
            return _problem(error)
        except Exception:
            logger.exception("Item %d of a batch failed", index)
            return _problem(errors.INTERNAL)

    # The request itself was counted against both limits, and stands for the first item.
    others = max(len(items) - 1, 0)
    with admission.more_slots(others) as with_slots:
        allowed = await context.authenticator.allowance(caller, with_slots)
        playing = [admission.lockstep.run(answer(index)) for index in range(len(items))[: 1 + allowed]]
        replies = [await each for each in playing]
    for index in range(1 + allowed, len(items)):
        replies.append(_problem(rate_limited(caller) if index <= with_slots else admission.overloaded))
    return parsing.reply(b'{"items":[%b]}' % b",".join(replies))


def _problem(error: OpsgymError) -> bytes:
    metrics.record_item_error(error.status)
    return errors.document_of(error)
