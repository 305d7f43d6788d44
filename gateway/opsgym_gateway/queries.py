"""Reads a query string into a model, so that a misspelt parameter is an error and not an ignored filter."""

from collections import defaultdict
from typing import get_origin

from fastapi import Request

from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import ModelT, clean, parse
from opsgym_gateway.context import context_of


def read_query(request: Request, model: type[ModelT], *, keep_blanks: bool = False) -> ModelT:
    """A parameter with no value counts as not given, as a form sends it. One for a list can be repeated."""
    given: Json = {}
    by_name = defaultdict[str, list[str]](list)
    for name, text in request.query_params.multi_items():
        if text or keep_blanks:
            by_name[name].append(text)
    for name, texts in by_name.items():
        field = model.model_fields.get(name)
        if len(texts) > 1 and field and get_origin(field.annotation) is not list:
            raise InvalidInput("invalid_query", f"Invalid query: {name} takes one value, and has {len(texts)}.")
        given[name] = texts if len(texts) > 1 else texts[0]
    query = parse(model, clean(given), "query")
    if "cursor" in model.model_fields and dict(query)["limit"] > (most := context_of(request).settings.max_page_size):
        raise InvalidInput("page_too_large", f"A page holds at most {most:,} items (max_page_size).")
    return query
