import pytest

from opsgym import Hidden, Record, ToolError, registry, tool
from opsgym.episode import run_calls


class Shelf(Record):
    units: int


@tool("store")
def take(*, shelf: Hidden[Shelf], reason: str, units: int = 1) -> Shelf:
    """Take units from the shelf."""
    if units > shelf.units:
        raise ToolError("Too few.")
    return shelf.replace(units=shelf.units - units)


def test_the_schema_has_what_a_model_may_fill_in():
    schema = take.schema()
    assert (schema["name"], schema["description"]) == ("take", "Take units from the shelf.")
    properties = schema["parameters"]["properties"]
    assert {name: each["type"] for name, each in properties.items()} == {"reason": "string", "units": "integer"}
    assert (schema["parameters"]["required"], properties["units"]["default"]) == (["reason"], 1)
    assert "Shelf" not in str(schema)


def test_the_results_have_the_shape_of_the_calls():
    calls = [take(shelf=Shelf(units=2), reason="sale", units=units) for units in (1, 3, 2)]
    first, refused, last = run_calls(calls)
    assert (first, type(refused), last) == (Shelf(units=1), ToolError, Shelf(units=0))
    assert (run_calls(calls[0]), run_calls([]), run_calls(None)) == (first, [], None)


def test_a_positional_argument_is_refused():
    with pytest.raises(TypeError, match="take"):
        take(Shelf(units=2), reason="sale")


def positional(units: int) -> Shelf: ...
def open_ended(**units: int) -> Shelf: ...
def unhinted(*, units) -> Shelf: ...
def no_result(*, units: int): ...
async def awaited(*, units: int) -> Shelf: ...


@pytest.mark.parametrize("function", [positional, open_ended, unhinted, no_result, awaited])
def test_a_function_that_could_not_run_on_a_service_is_refused_when_it_is_defined(function):
    with pytest.raises(TypeError, match=function.__name__):
        tool("store")(function)


def test_every_built_in_tool_is_marked_quick():
    tools = [each for name in registry.service_names() for each in registry.service_tools(name).values()]
    assert len(tools) > 15
    assert [each.name for each in tools if not each.quick] == []
