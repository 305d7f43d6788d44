"""The facts of the Python names that docs/python.md calls public."""

import dis
import inspect
from abc import ABC
from inspect import Parameter

from pydantic import BaseModel
from typing_extensions import is_typeddict

import opsgym
from opsgym import gym, training
from tests.promises import schemas
from tests.promises.facts import shown

_EXPORTS = {opsgym: [*opsgym.__all__, "__version__"], gym: ["GymEnv"], training: training.__all__}
_SPECIAL = {"__init__", "__call__", "__enter__", "__exit__", "__aenter__", "__aexit__"}
_NOT_PUBLIC = {
    "Env": {"__init__"},
    "OpsgymError": {"__init__", "status", "unknown"},
    "NotFound": {"by_id"},
    "Interface": {"tool_names"},
    "Environment": {"service_call"},
    "Seat": {"part", "put"},
    "Progress": {"after"},
}


def facts():
    for module, names in _EXPORTS.items():
        for name in names:
            yield from of(f"python {module.__name__}.{name}", getattr(module, name))
    report = inspect.signature(opsgym.check_env, eval_str=True).return_annotation
    yield from schemas.given("python opsgym.check_env()", report.model_json_schema(mode="serialization"))
    yield from of("python opsgym.check_env().failures", report.failures)


def of(subject, value):
    yield subject, []
    if inspect.isfunction(value):
        yield from _signature(subject, value)
    elif is_typeddict(value):
        yield from ((f"{subject}[{key}]", []) for key in value.__annotations__)
        yield subject, [f"needs {key}" for key in value.__required_keys__]
    elif inspect.isclass(value) and not hasattr(value, "__origin__"):
        yield from _class(subject, value)


def _class(subject, cls):
    bases = [each for each in cls.__mro__[1:] if each.__name__ in opsgym.__all__ or each in (Exception, BaseModel)]
    yield subject, [f"subclass of {each.__name__}" for each in bases]
    for place, each in enumerate(getattr(cls, "__parameters__", ()), 1):
        yield subject, [f"type argument {place}"]
        if not getattr(each, "has_default", bool)():
            yield subject, [f"needs type argument {place}"]

    # What a user subclasses is called by opsgym, so even a new parameter with a default breaks an override.
    is_overridden = ABC in cls.__mro__
    if issubclass(cls, BaseModel | tuple):
        yield from _signature(subject, cls)
    for name in _members(cls):
        member = getattr(cls, name, None)
        if name == "__init__":
            yield from _signature(subject, cls)
            continue
        yield f"{subject}.{name}", []
        if inspect.isroutine(member) and not name.startswith("__"):
            yield from _signature(f"{subject}.{name}", member, is_overridden)
    if is_overridden:
        declared = {name for each in cls.__mro__ for name in inspect.get_annotations(each) if not hasattr(cls, name)}
        yield subject, [f"needs {name}" for name in declared | cls.__abstractmethods__]


def _members(cls):
    own = [each for each in cls.__mro__ if not each.__module__.startswith(("builtins", "pydantic", "gymnasium"))]
    names = {name for each in own for name in (*vars(each), *inspect.get_annotations(each), *_set_by_init(each))}
    names -= {name for each in own for name in _NOT_PUBLIC.get(each.__name__, ())}
    return {name for name in names if name in _SPECIAL or not name.startswith(("_", "model_"))}


def _set_by_init(cls):
    instructions = dis.get_instructions(cls.__init__) if inspect.isfunction(vars(cls).get("__init__")) else ()
    return [each.argval for each in instructions if each.opname == "STORE_ATTR"]


def _signature(subject, function, is_overridden=False):
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        yield subject, ["async"]
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(parameters, 1):
        if each.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            yield f"{subject}({'*' if each.kind is Parameter.VAR_POSITIONAL else '**'})", []
            continue
        name = f"argument {place}" if each.kind is Parameter.POSITIONAL_ONLY else each.name
        yield f"{subject}({name})", [f"position {place}"] if each.kind is Parameter.POSITIONAL_OR_KEYWORD else []
        if each.default is not Parameter.empty:
            yield f"{subject}({name})", [f"default {shown(each.default)}"]
        if each.default is Parameter.empty or is_overridden:
            yield subject, [f"needs {name}"]
