"""Environments are found by entry point, so adding one touches nothing here."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from opsgym.environment import AnyEnvironment, Environment
from opsgym.errors import NotFound, OpsgymError


@cache
def _entry_points() -> dict[str, EntryPoint]:
    return {each.name: each for each in entry_points(group="opsgym.environments")}


def names() -> list[str]:
    return sorted(_entry_points())


@cache
def find(name: str) -> type[AnyEnvironment]:
    if name not in _entry_points():
        raise NotFound.unknown("environment", name, names())
    entry = _entry_points()[name]
    try:
        found = entry.load()
    except Exception as fault:
        raise _broken(entry, f"cannot be loaded: {fault!r}") from fault
    if not (isinstance(found, type) and issubclass(found, Environment)):
        raise _broken(entry, "is no subclass of opsgym.Environment")
    if getattr(found, "name", None) != name:  # episodes are stored under the one, and looked up by the other
        raise _broken(entry, f"must have name = {name!r}")
    return found


def _broken(entry: EntryPoint, fault: str) -> OpsgymError:
    return OpsgymError("broken_environment", f"{entry.value}, installed as the environment {entry.name!r}, {fault}.")
