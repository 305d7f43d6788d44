"""What an environment says of itself: its metadata, schemas, rules, tasks and audit."""

from dataclasses import asdict

from fastapi import APIRouter, Request, Response

from opsgym.types import Json
from opsgym_gateway.bodies import reply
from opsgym_gateway.context import context_of
from opsgym_gateway.guards import AnyKey
from opsgym_gateway.openapi import query_of
from opsgym_gateway.openenv import shapes
from opsgym_gateway.openenv.entrance import entrance_of
from opsgym_gateway.queries import read_query
from opsgym_gateway.routes.envs import OfTask

router = APIRouter(tags=["about"])


@router.get("/metadata")
async def get_metadata(request: Request) -> Json:
    """The environment's name, description and version."""
    env = entrance_of(request).rules
    return {"name": env.name, "description": env.description, "version": str(env.version)}


@router.get("/schema")
def get_schema(request: Request) -> Json:
    """The JSON schemas of an action, an observation and the state."""
    return shapes.schemas(entrance_of(request).rules)


@router.get("/rules", openapi_extra=query_of(OfTask))
def get_rules(request: Request, caller: AnyKey) -> Json:
    """Everything that the grade depends on, written for the agent."""
    entrance, task = entrance_of(request), read_query(request, OfTask).task
    env = type(entrance.rules)(task, context_of(request).configs.get(entrance.env), entrance.options)
    return {"task": env.task, "rules": env.rules()}


@router.get("/tasks")
async def list_tasks(request: Request, caller: AnyKey) -> Json:
    """The tasks that a reset can name."""
    found = entrance_of(request).rules.tasks
    return {"tasks": [{"id": name, "name": name, **asdict(task)} for name, task in found.items()]}


@router.get("/validate")
async def get_audit(request: Request, caller: AnyKey) -> Response:
    """The environment's audit on a few seeds. The first request waits while it runs."""
    return reply(await context_of(request).audits.of(entrance_of(request).env))
