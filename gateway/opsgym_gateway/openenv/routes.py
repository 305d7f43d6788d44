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
from opsgym_gateway.routes.envs import TaskQuery

router = APIRouter(tags=["play"])

_HEADER = "X-Episode-Id"
_WHERE = f"in the body, the query or the {_HEADER} header"
_ENVELOPE_FIELDS = ("id", "episode_id", "step", "timeout_s", "request_id")  # the last two are OpenEnv's, and unused
_ID_FIELDS = ("id", "episode_id", "resume")  # a blank value for these is an error
_ID_PARAMETER = {
    "parameters": [parameter("id", "query", f"The episode's id. The {_HEADER} header or the cookie also works.")]
}
_ACTION = {"requestBody": {"content": {"application/json": {"schema": {"$ref": f"{SCHEMAS}Action"}}}}}


class StepResult(schemas.Result):
    id: str


class ResetResult(StepResult):
    episode_id: str = Field(description="The caller's label, or else `id`.")


@router.post("/reset", response_model=ResetResult, openapi_extra=body_of(Reset, required=False) | IDEMPOTENT)
async def reset(request: Request, caller: AnyKey) -> Response:
    """Start an episode. Fields go in the body or the query. Later requests name it by its `id`, or by the cookie."""
    adapter, body = OpenEnvAdapter(request, caller), await read_json(request)
    fields = read_reset(adapter.mount, _with_query(request, {} if body is None else body))
    if fields.resume:
        result = await adapter.resume(await adapter.record(fields.resume))
    else:
        key = request.headers.get("idempotency-key")
        result = await adapter.start(fields.request(adapter.mount, None), fields.episode_id, key)
    episode_id = result["metadata"]["id"]
    if fields.episode_id:
        await adapter.context.sessions.add_label(adapter.caller.scope, fields.episode_id, caller.project, episode_id)
    if caller.local:
        await adapter.context.sessions.add_unnamed(adapter.mount.cookie_name, caller.project, episode_id)
    response = reply({"id": episode_id, "episode_id": result["metadata"]["episode_id"], **result})
    response.headers[_HEADER] = episode_id
    response.set_cookie(adapter.mount.cookie_name, episode_id, httponly=True, samesite="strict")
    return response


@router.post("/step", response_model=StepResult, openapi_extra=_ACTION | _ID_PARAMETER)
async def step(request: Request, caller: AnyKey) -> Response:
    """Play an action, flat or wrapped in `action`. With a `step` number beside it, it is safe to repeat."""
    adapter = OpenEnvAdapter(request, caller)
    action, envelope = _split_body(adapter, await read_json(request))
    given = _with_query(request, envelope)
    if (episode_id := await _episode_id(request, adapter, given)) is None:
        raise Conflict("no_episode", f"Which episode? POST /reset, then send its `id` {_WHERE}.")
    played = await adapter.step(episode_id, action, given.get("step"))
    return reply(b'{"id":%b,%b' % (to_json(episode_id), schemas.encoded_result(played)[1:]))


@router.get("/state", response_model=schemas.State, openapi_extra=_ID_PARAMETER)
async def get_state(request: Request, caller: AnyKey) -> Response:
    """An episode's progress and its actions so far."""
    adapter = OpenEnvAdapter(request, caller)
    return reply(await adapter.state(await _episode_id(request, adapter, _with_query(request, {}))))


def _with_query(request: Request, body: Any) -> Any:
    query = clean({name: text for name, text in request.query_params.items() if text or name in _ID_FIELDS})
    if not isinstance(body, dict):
        return body
    body = {name: value for name, value in body.items() if value is not None or name == "id"}
    if clashes := [name for name in query.keys() & body.keys() if str(body[name]) != query[name]]:
        raise InvalidInput("invalid_request", f"The query and the body disagree on {clashes[0][:80]!r}.")
    return query | body


def _split_body(adapter: OpenEnvAdapter, body: Any) -> tuple[Any, Json]:
    """Split a body into the action and the other fields, such as `id`."""
    if not isinstance(body, dict):
        return body, {}
    fields = adapter.mount.env.action_type.model_fields
    inner = body.get("action")
    if "action" not in body or ("action" in fields and not (isinstance(inner, dict) and "action" in inner)):
        envelope = {name: body.pop(name) for name in _ENVELOPE_FIELDS if name in body and name not in fields}
        return body, envelope
    if unknown := body.keys() - {"action", *_ENVELOPE_FIELDS}:
        raise InvalidInput.unknown("field", min(unknown), ("action", *_ENVELOPE_FIELDS))
    return body.pop("action"), body


async def _episode_id(request: Request, adapter: OpenEnvAdapter, given: Json) -> str | None:
    """The id of the request's episode. A misspelt or blank id is an error, and never falls back to the cookie."""
    if unknown := given.keys() - set(_ENVELOPE_FIELDS):
        raise InvalidInput.unknown("field", min(unknown), _ENVELOPE_FIELDS)
    ids = {str(each or "") for each in (given.get("id", ...), request.headers.get(_HEADER, ...)) if each is not ...}
    label, cookie = given.get("episode_id"), request.cookies.get(adapter.mount.cookie_name)
    if "" in (*ids, label) or len(ids) > 1:
        raise InvalidInput("invalid_request", f"The episode's id is empty, or `id` and {_HEADER} name different ones.")
    if ids:
        return ids.pop()
    if label is None or label == cookie:
        return cookie or await _only_episode(adapter)
    labelled = await adapter.context.sessions.labelled(adapter.caller.scope, str(label))
    if cookie in labelled:
        return cookie
    if len(labelled) > 1:
        raise Conflict("ambiguous_label", "Several episodes have that episode_id. Send the `id` that /reset gave.")
    return labelled[0] if labelled else str(label)


async def _only_episode(adapter: OpenEnvAdapter) -> str | None:
    """On a local server without keys, a request need not name its episode if only one is live."""
    if not adapter.caller.local:
        return None
    candidates = await adapter.context.sessions.unnamed(adapter.mount.cookie_name, adapter.caller.project)
    if len(candidates) > 1:
        detail = f"Several episodes are live here. Send the `id` that /reset gave {_WHERE}, or keep its cookie."
        raise Conflict("ambiguous_episode", detail)
    return candidates[0] if candidates else None


about_router = APIRouter(tags=["about"])


@about_router.get("/metadata")
async def get_metadata(request: Request) -> Json:
    """The environment's name, description and version."""
    env = mount_of(request).env
    return {"name": env.name, "description": env.description, "version": str(env.version)}


@about_router.get("/schema")
def get_schema(request: Request) -> Json:
    """The JSON schemas of an action, an observation and the state."""
    return schemas.json_schemas(mount_of(request).env)


@about_router.get("/rules", openapi_extra=query_of(TaskQuery))
def get_rules(request: Request, caller: AnyKey) -> Json:
    """Everything that the grade depends on, written for the agent."""
    mount, task = mount_of(request), read_query(request, TaskQuery).task
    env = type(mount.env)(task, context_of(request).configs.get(mount.name), mount.options)
    return {"task": env.task, "rules": env.rules()}


@about_router.get("/tasks")
async def list_tasks(request: Request, caller: AnyKey) -> Json:
    """The tasks that a reset can name."""
    found = mount_of(request).env.tasks
    return {"tasks": [{"id": name, "name": name, **asdict(task)} for name, task in found.items()]}


@about_router.get("/validate")
async def get_audit(request: Request, caller: AnyKey) -> Response:
    """The environment's audit on a few seeds. The first request waits while it runs."""
    return reply(await context_of(request).audits.report(mount_of(request).name))
