"""The built-in environments are laid out as the manual says, and answer the contract alike."""

import re
from importlib import import_module
from inspect import isfunction, signature

import pytest

from opsgym import Environment
from tests.core.envs.playing import BUILT_IN, played
from tests.support.programs import ROOT

SECTION = (ROOT / "docs" / "new-environment.md").read_text("utf-8").partition("## The built-in environments")[2]
ROOMS = {room: re.findall(r"`(\w+)`", names) for room, names in re.findall(r"^\| `(\w+)` \|(.*?)\|", SECTION, re.M)}

pytestmark = pytest.mark.parametrize("kind", BUILT_IN.values(), ids=list(BUILT_IN))


def test_it_has_every_room_and_the_first_thing_named_in_each(kind):
    assert {"models", "scenarios", "rules", "grading", "policies"} < ROOMS.keys()
    for room, names in ROOMS.items():
        module = import_module(f"{kind.__module__}.{room}")
        assert all(hasattr(module, name) for name in names[:1]), room


def test_each_method_is_its_rooms_function_with_the_contracts_parameters(kind):
    homes = {name: room for room, names in ROOMS.items() for name in names} | {"seats": "seats"}
    methods = {name: each for name, each in vars(kind).items() if isfunction(each) and name != "__init__"}
    assert methods.keys() > Environment.__abstractmethods__
    for name, method in methods.items():
        assert (method.__module__, method.__name__) == (f"{kind.__module__}.{homes[name]}", name)
        _, *parameters = signature(getattr(Environment, name)).parameters
        assert [*signature(method).parameters] == ["env", *parameters]


def test_an_empty_info_reads_as_the_opening(kind):
    env = kind()
    observation = played(env, "random", 0).episodes[0].observe()
    assert env.describe(observation, {}) == env.describe(observation, None)


def test_every_schema_has_a_root_that_openai_accepts(kind):
    for env in map(kind, kind.tasks):
        for schema in (env.reply_schema(), *(tool["parameters"] for tool in env.tools())):
            assert schema["type"] == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}
