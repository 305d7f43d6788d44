"""OpenEnv's task API: each split as a numbered list of scenarios, which `reset(split=, index=)` picks from."""

from fastapi import APIRouter, Request

from opsgym.choices import OPEN_SPLITS
from opsgym.errors import InvalidInput, NotFound
from opsgym.types import Json, Split
from opsgym_gateway.auth import AnyKey
from opsgym_gateway.http.openapi import body_of
from opsgym_gateway.http.parsing import read
from opsgym_gateway.openenv.mount import mount_of
from opsgym_gateway.openenv.session import scenario_at
from opsgym_services.records import Record

router = APIRouter(tags=["task API"])

_SEEDS = 100  # for each task. Scenarios are generated, so a reset takes any index, but the list is finite


class _BadIndex(InvalidInput):
    status = 400  # as OpenEnv's server answers


class InSplit(Record):
    split: Split = "train"


class AtIndex(InSplit):
    index: int


class InRange(InSplit):
    start: int | None = None
    stop: int | None = None


def _indexes(request: Request, name: str) -> range:
    mount = mount_of(request)
    if name != mount.name:
        raise NotFound.unknown("environment", name, [mount.name])
    return range(_SEEDS * len(mount.env.tasks))


def _task(request: Request, split: Split, index: int) -> Json:
    task, seed = scenario_at(mount_of(request), index)
    return {"task": task, "split": split, "seed": seed}


@router.get("/list_environments")
async def list_environment_names(request: Request, caller: AnyKey) -> list[str]:
    """The one name that the routes below take."""
    return [mount_of(request).name]


@router.get("/{name}/splits")
async def list_splits(name: str, request: Request, caller: AnyKey) -> list[Json]:
    """The splits that every installation shares. A reset also takes `private`."""
    _indexes(request, name)
    return [{"name": split, "type": split} for split in OPEN_SPLITS]


@router.post("/{name}/num_tasks", openapi_extra=body_of(InSplit))
async def count_scenarios(name: str, request: Request, caller: AnyKey) -> Json:
    """How many scenarios a split lists."""
    await read(request, InSplit)
    return {"num_tasks": len(_indexes(request, name))}


@router.post("/{name}/task", openapi_extra=body_of(AtIndex))
async def get_scenario(name: str, request: Request, caller: AnyKey) -> Json:
    """The fields of a reset that starts this scenario."""
    body, indexes = await read(request, AtIndex), _indexes(request, name)
    if body.index not in indexes:
        raise _BadIndex("invalid_index", f"An index runs from 0 to {indexes[-1]}.")
    return {"task": _task(request, body.split, body.index)}


@router.post("/{name}/tasks", openapi_extra=body_of(InSplit))
async def list_scenarios(name: str, request: Request, caller: AnyKey) -> Json:
    """All the scenarios that a split lists."""
    split = (await read(request, InSplit)).split
    return {"tasks": [_task(request, split, index) for index in _indexes(request, name)], "env_name": name}


@router.post("/{name}/task_range", openapi_extra=body_of(InRange))
async def slice_scenarios(name: str, request: Request, caller: AnyKey) -> Json:
    """`start` and `stop` work as in a Python slice."""
    body = await read(request, InRange)
    return {"tasks": [_task(request, body.split, index) for index in _indexes(request, name)[body.start : body.stop]]}
