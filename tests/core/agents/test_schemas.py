import json
import re
from typing import Literal

import pytest
from pydantic import BaseModel

from opsgym import registry
from opsgym.agents.schemas import as_functions, with_string_enums, without_optional_nulls


class Line(BaseModel):
    units: int = 1
    size: Literal[1, 4] = 1


class Order(BaseModel):
    name: str
    limit: int | None = 5
    lines: list[Line] = []


@pytest.mark.parametrize("name", registry.names())
def test_a_model_is_sent_only_string_enums(name):
    for task in (kind := registry.find(name)).tasks:
        assert not re.search(r'"enum": \[[^"]', json.dumps(as_functions(kind(task).tools())))


def test_an_enum_of_numbers_becomes_a_range_and_a_description():
    size = with_string_enums(Order.model_json_schema())["$defs"]["Line"]["properties"]["size"]
    assert ("enum" in size, size["minimum"], size["maximum"]) == (False, 1, 4) and "1, 4" in size["description"]


def test_only_a_null_that_the_schema_forbids_in_an_optional_field_is_left_out():
    given = {"name": None, "limit": None, "lines": [{"units": None}], "unknown": None}
    assert without_optional_nulls(given, Order.model_json_schema()) == given | {"lines": [{}]}
