"""Environments are found by entry point, so adding one touches nothing here."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from opsgym.contract import AnyEnvironment
from opsgym.errors import NotFound


@cache
def _entry_points() -> dict[str, EntryPoint]:
    return {each.name: each for each in entry_points(group="opsgym.environments")}


def names() -> list[str]:
    return sorted(_entry_points())


@cache
def find(name: str) -> type[AnyEnvironment]:
    if name not in _entry_points():
        raise NotFound.unknown("environment", name, names())
    environment: type[AnyEnvironment] = _entry_points()[name].load()
    return environment
