"""Finds environments and tool services by entry point, so a package can add either without an edit here."""

import pkgutil
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType

from opsgym.choices import DATASET_TASK
from opsgym.environment import AnyEnvironment, Environment
from opsgym.errors import Conflict, InvalidInput, NotFound, OpsgymError
from opsgym.types import Json
from opsgym_services.tool import Tool


@cache
def _environments() -> dict[str, EntryPoint]:
    return {each.name: each for each in entry_points(group="opsgym.environments")}


def names() -> list[str]:
    return sorted(_environments())


@cache
def find(name: str) -> type[AnyEnvironment]:
    if name not in _environments():
        raise NotFound.unknown("environment", name, names())
    entry = _environments()[name]
    try:
        found = entry.load()
    except Exception as fault:
        raise _broken("environment", entry, f"cannot be loaded: {fault!r}") from fault
    if not (isinstance(found, type) and issubclass(found, Environment)):
        raise _broken("environment", entry, "is not a subclass of opsgym.Environment")
    if getattr(found, "name", None) != name:  # episodes store the class's name, and are replayed by the entry point's
        raise _broken("environment", entry, f"must have name = {name!r}")
    return found


def create(name: str, task: str | None, config: Json | None = None, options: Json | None = None) -> AnyEnvironment:
    """An environment on one of its own tasks, or on the rows of a dataset."""
    found = find(name)
    if task == DATASET_TASK and task not in found.tasks:
        if found.dataset_task is None:
            able = [each for each in names() if find(each).dataset_task]
            raise InvalidInput("no_dataset_task", f"{name} cannot play a dataset. Use {' or '.join(able)}.", able)
        found = found.dataset_task
    return found(task, config, options)


@cache
def _services() -> list[EntryPoint]:
    return list(entry_points(group="opsgym.services"))


def service_names() -> list[str]:
    return sorted({each.name for each in _services()})


def service_tools(name: str) -> dict[str, Tool[...]]:
    """A service's tools by name. Several packages may have an entry point for one service, and each adds its tools."""
    if name not in service_names():
        raise InvalidInput.unknown("service", name, service_names())
    tools: dict[str, Tool[...]] = {}
    for entry in (each for each in _services() if each.name == name):
        try:
            members = [member for module in _modules_in(entry.load()) for member in vars(module).values()]
        except Exception as fault:
            raise _broken("service", entry, f"cannot be loaded: {fault!r}") from fault
        if not (found := [each for each in members if isinstance(each, Tool) and each.service == name]):
            raise _broken("service", entry, f"must be a module or package with a function marked @tool({name!r})")
        for tool in found:
            if tools.setdefault(tool.name, tool) is not tool:
                raise _broken("service", entry, f"adds a second tool named {tool.name!r}")
    return tools


def _modules_in(root: ModuleType) -> Iterator[ModuleType]:
    """The module itself and, if it is a package, every module under it that is not a program."""
    yield root
    for each in pkgutil.walk_packages(getattr(root, "__path__", []), f"{root.__name__}."):
        if not each.name.endswith(".__main__"):
            yield import_module(each.name)


def _broken(kind: str, entry: EntryPoint, fault: str) -> OpsgymError:
    return OpsgymError(f"broken_{kind}", f"{entry.value}, installed as the {kind} {entry.name!r}, {fault}.")


def require_version(env: str, version: int) -> None:
    """Raises unless the installed environment has the version that a server plays."""
    if (installed := find(env).version) != version:
        detail = f"The server plays version {version} of {env}, and version {installed} is installed here."
        raise Conflict("version_mismatch", detail)
