"""Reads a query string into a model, so that a misspelt parameter is an error and not an ignored filter."""

from fastapi import Request
from pydantic import BaseModel

from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import ModelT, clean, parse
from opsgym_gateway.context import context_of


def read_query(request: Request, model: type[ModelT]) -> ModelT:
    query = parse(model, clean({name: text for name, text in request.query_params.items() if text}), "query")
    if getattr(query, "limit", 0) > (most := context_of(request).settings.max_page_size):
        raise InvalidInput("page_too_large", f"A page holds at most {most:,} items (max_page_size).")
    return query


def documented_query(model: type[BaseModel]) -> Json:
    """The OpenAPI entry for a query that its route takes through `read_query`."""
    schema = model.model_json_schema()
    return {
        "parameters": [
            {"name": name, "in": "query", "required": name in schema.get("required", ()), "schema": each}
            for name, each in schema["properties"].items()
        ]
    }
