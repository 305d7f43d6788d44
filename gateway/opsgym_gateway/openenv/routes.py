"""OpenEnv's HTTP routes: /reset, /step and /state, and those that describe the environment."""

from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import Field
from pydantic_core import to_json

from opsgym.errors import Conflict, InvalidInput
from opsgym.types import Json
from opsgym.validation import clean
from opsgym_gateway.auth import AnyKey
from opsgym_gateway.context import context_of
from opsgym_gateway.http.openapi import IDEMPOTENT, SCHEMAS, body_of, parameter, query_of
from opsgym_gateway.http.parsing import read_json, read_query, reply
from opsgym_gateway.openenv import schemas
from opsgym_gateway.openenv.mount import mount_of
from opsgym_gateway.openenv.session import OpenEnvAdapter, Reset, read_reset
from opsgym_gateway.routes.envs import OfTask

router = APIRouter(tags=["play"])

_HEADER = "X-Episode-Id"
_WHERE = f"in the body, the query or the {_HEADER} header"
_BESIDE_ACTION = ("id", "episode_id", "step", "timeout_s", "request_id")  # the last two are OpenEnv's, and unused
_NAMING = ("id", "episode_id", "resume")  # empty, these are a mistake, and not the same as absent
_NAMED = {"parameters": [parameter("id", "query", f"The episode's. The {_HEADER} header or the cookie will also do.")]}
_ACTION = {"requestBody": {"content": {"application/json": {"schema": {"$ref": f"{SCHEMAS}Action"}}}}}


class StepResult(schemas.Result):
    id: str


class ResetResult(StepResult):
    episode_id: str = Field(description="The caller's label, or else `id`.")


@router.post("/reset", response_model=ResetResult, openapi_extra=body_of(Reset, required=False) | IDEMPOTENT)
async def reset(request: Request, caller: AnyKey) -> Response:
    """Start an episode. Its keys go in the body or the query. Later requests name it by its `id`, or by the cookie."""
    guest, body = OpenEnvAdapter(request, caller), await read_json(request)
    wish = read_reset(guest.entrance, _with_query(request, {} if body is None else body))
    if wish.resume:
        result = await guest.resume(await guest.record(wish.resume))
    else:
        key = request.headers.get("idempotency-key")
        result = await guest.start(wish.request(guest.entrance, None), wish.episode_id, key)
    episode_id = result["metadata"]["id"]
    if wish.episode_id:
        await guest.context.sessions.add_label(guest.caller.scope, wish.episode_id, caller.project, episode_id)
    if caller.local:
        await guest.context.sessions.add_unnamed(_cookie(guest), caller.project, episode_id)
    response = reply({"id": episode_id, "episode_id": result["metadata"]["episode_id"], **result})
    response.headers[_HEADER] = episode_id
    response.set_cookie(_cookie(guest), episode_id, httponly=True, samesite="strict")
    return response


@router.post("/step", response_model=StepResult, openapi_extra=_ACTION | _NAMED)
async def step(request: Request, caller: AnyKey) -> Response:
    """Play an action, flat or wrapped in `action`. With a `step` number beside it, it is safe to repeat."""
    guest = OpenEnvAdapter(request, caller)
    action, beside = _unwrapped(guest, await read_json(request))
    given = _with_query(request, beside)
    if (episode_id := await _episode(request, guest, given)) is None:
        raise Conflict("no_episode", f"Which episode? POST /reset, then send its `id` {_WHERE}.")
    played = await guest.step(episode_id, action, given.get("step"))
    return reply(b'{"id":%b,%b' % (to_json(episode_id), schemas.stepped(played)[1:]))


@router.get("/state", response_model=schemas.State, openapi_extra=_NAMED)
async def get_state(request: Request, caller: AnyKey) -> Response:
    """An episode's progress and its actions so far."""
    guest = OpenEnvAdapter(request, caller)
    return reply(await guest.state(await _episode(request, guest, _with_query(request, {}))))


def _cookie(guest: OpenEnvAdapter) -> str:
    return "_".join(filter(None, ("opsgym", guest.entrance.env, guest.entrance.path))).replace("/", "_")


def _with_query(request: Request, body: Any) -> Any:
    query = clean({name: text for name, text in request.query_params.items() if text or name in _NAMING})
    if not isinstance(body, dict):
        return body
    body = {name: value for name, value in body.items() if value is not None or name == "id"}
    if clashes := [name for name in query.keys() & body.keys() if str(body[name]) != query[name]]:
        raise InvalidInput("invalid_request", f"The query and the body disagree on {clashes[0][:80]!r}.")
    return query | body


def _unwrapped(guest: OpenEnvAdapter, body: Any) -> tuple[Any, Json]:
    """The action, and what was sent beside it."""
    if not isinstance(body, dict):
        return body, {}
    fields = guest.entrance.rules.action_type.model_fields
    inner = body.get("action")
    if "action" not in body or ("action" in fields and not (isinstance(inner, dict) and "action" in inner)):
        beside = {name: body.pop(name) for name in _BESIDE_ACTION if name in body and name not in fields}
        return body, beside
    if unknown := body.keys() - {"action", *_BESIDE_ACTION}:
        raise InvalidInput.unknown("field", min(unknown), ("action", *_BESIDE_ACTION))
    return body.pop("action"), body


async def _episode(request: Request, guest: OpenEnvAdapter, given: Json) -> str | None:
    """A request that names its episode, even by a misspelt key, never falls to another."""
    if unknown := given.keys() - set(_BESIDE_ACTION):
        raise InvalidInput.unknown("field", min(unknown), _BESIDE_ACTION)
    ids = {str(each or "") for each in (given.get("id", ...), request.headers.get(_HEADER, ...)) if each is not ...}
    label, cookie = given.get("episode_id"), request.cookies.get(_cookie(guest))
    if "" in (*ids, label) or len(ids) > 1:
        raise InvalidInput("invalid_request", f"The episode's id is empty, or `id` and {_HEADER} name different ones.")
    if ids:
        return ids.pop()
    if label is None or label == cookie:
        return cookie or await _unnamed(guest)
    bearers = await guest.context.sessions.labelled(guest.caller.scope, str(label))
    if cookie in bearers:
        return cookie
    if len(bearers) > 1:
        raise Conflict("ambiguous_label", "Several episodes bear that episode_id. Send the `id` that /reset gave.")
    return bearers[0] if bearers else str(label)


async def _unnamed(guest: OpenEnvAdapter) -> str | None:
    """A lone client of a server without keys need not name its episode."""
    if not guest.caller.local:
        return None
    meant = await guest.context.sessions.unnamed(_cookie(guest), guest.caller.project)
    if len(meant) > 1:
        detail = f"Several episodes are live here. Send the `id` that /reset gave {_WHERE}, or keep its cookie."
        raise Conflict("ambiguous_episode", detail)
    return meant[0] if meant else None


about_router = APIRouter(tags=["about"])


@about_router.get("/metadata")
async def get_metadata(request: Request) -> Json:
    """The environment's name, description and version."""
    env = mount_of(request).rules
    return {"name": env.name, "description": env.description, "version": str(env.version)}


@about_router.get("/schema")
def get_schema(request: Request) -> Json:
    """The JSON schemas of an action, an observation and the state."""
    return schemas.schemas(mount_of(request).rules)


@about_router.get("/rules", openapi_extra=query_of(OfTask))
def get_rules(request: Request, caller: AnyKey) -> Json:
    """Everything that the grade depends on, written for the agent."""
    entrance, task = mount_of(request), read_query(request, OfTask).task
    env = type(entrance.rules)(task, context_of(request).configs.get(entrance.env), entrance.options)
    return {"task": env.task, "rules": env.rules()}


@about_router.get("/tasks")
async def list_tasks(request: Request, caller: AnyKey) -> Json:
    """The tasks that a reset can name."""
    found = mount_of(request).rules.tasks
    return {"tasks": [{"id": name, "name": name, **asdict(task)} for name, task in found.items()]}


@about_router.get("/validate")
async def get_audit(request: Request, caller: AnyKey) -> Response:
    """The environment's audit on a few seeds. The first request waits while it runs."""
    return reply(await context_of(request).audits.of(mount_of(request).env))
