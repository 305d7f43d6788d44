"""/v1/datasets: previews, adds, lists, shows and deletes a project's datasets."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from opsgym.api import datasets as api
from opsgym.types import Json
from opsgym.validation import storable
from opsgym_gateway.auth import FullKey
from opsgym_gateway.context import context_of
from opsgym_gateway.http.parsing import reply
from opsgym_gateway.uploads import read_upload

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])


async def _project(caller: FullKey) -> str:
    """Datasets are users' own data, so even an open server shows them only to a full key."""
    caller.require_key("A dataset")
    return caller.project


Project = Annotated[str, Depends(_project)]


def _form_of(model: type[api.FileChoice]) -> Json:
    schema = model.model_json_schema()
    schema["properties"]["file"] = {"type": "string", "format": "binary"}
    schema["required"] = ["file", *schema.get("required", ())]
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


@router.post("", status_code=201, response_model=api.Dataset, openapi_extra=_form_of(api.NewDataset))
async def add_dataset(request: Request, project: Project) -> Response:
    """Store a file's rows as the newest version of a dataset. The same content always gets the same version."""

    def store(fields: api.NewDataset, lines: Iterator[bytes]) -> api.Dataset:
        content = api.DatasetContent.model_validate_json(next(lines))
        return context_of(request).datasets.add(project, fields.name, content, lines)

    return reply(await read_upload(request, project, api.NewDataset, store), 201)


@router.post("/preview", response_model=api.Preview, openapi_extra=_form_of(api.FileChoice))
async def preview_dataset(request: Request, project: Project) -> Response:
    """A file's sheets and columns, with examples from its first rows. Nothing is stored."""
    return reply(await read_upload(request, project, api.FileChoice, lambda _, lines: next(lines)))


@router.get("")
def list_datasets(request: Request, project: Project) -> api.DatasetList:
    """Every version of the project's datasets."""
    context = context_of(request)
    return api.DatasetList(items=context.datasets.briefs(project), max_bytes=context.settings.max_dataset_bytes)


@router.get("/{name}")
def get_dataset(name: str, request: Request, project: Project) -> api.Dataset:
    """The columns, label counts and policy of the newest version, or of `NAME@VERSION`."""
    return context_of(request).datasets.get(project, storable(name))


@router.delete("/{name}")
def delete_dataset(name: str, request: Request, project: Project) -> api.DatasetDeletion:
    """Delete every version, or only `NAME@VERSION`. Stored episodes keep the rows that they played."""
    return api.DatasetDeletion(versions=context_of(request).datasets.delete(project, storable(name)))
