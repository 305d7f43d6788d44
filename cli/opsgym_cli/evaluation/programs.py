"""Finds, imports and identifies the function that `--agent FILE.py:FUNCTION` or `--agent MODULE:FUNCTION` names."""

import importlib
import importlib.util
import inspect
import os
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from opsgym.errors import InvalidInput
from opsgym.paths import expanded

_IN_FILE = re.compile(r".+\.py(:.*)?")
_IN_MODULE = re.compile(r"([^\W\d]\w*)(\.\w+)*:[^\W\d][\w.]*")


def is_program(name: str, *, beside_model: bool) -> bool:
    """Beside a model's flags, a name such as `llama3:latest` is the model's label, unless it names a module here."""
    if _IN_FILE.fullmatch(name):
        return True
    found = _IN_MODULE.fullmatch(name)
    return found is not None and (not beside_model or any(Path(found[1] + end).exists() for end in ("", ".py")))


def load(name: str) -> tuple[Callable[..., object], object]:
    """The function, and what identifies it: its name, its source and its module's `AGENT_VERSION`."""
    place, _, attribute = name.rpartition(":") if not name.endswith(".py") else (name, "", "")
    if not attribute:
        raise InvalidInput("invalid_program", f"Name the function too, as in --agent {place}:run.")
    before = set(sys.modules)
    module = _import(place)
    try:
        function: Any = reduce(getattr, attribute.split("."), module)
        inspect.signature(function).bind("env")
    except AttributeError:
        own = [key for key, each in vars(module).items() if getattr(each, "__module__", None) == module.__name__]
        raise InvalidInput.unknown("function", attribute, own) from None
    except (TypeError, ValueError):
        raise InvalidInput("invalid_program", f"{name} must be a function that takes one argument, the Env.") from None
    sources = _own_sources(module, sys.modules.keys() - before)
    return function, [attribute, sources, str(getattr(module, "AGENT_VERSION", ""))]


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """Keeps what a program prints out of the report. Its subprocesses and C libraries write to the descriptor."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _import(place: str) -> ModuleType:
    """The program's folder goes first on the path, as it does for `python FILE` and `python -m MODULE`."""
    path = expanded(place).absolute() if place.endswith(".py") else None
    if path and not path.is_file():
        raise InvalidInput("unreadable_file", f"--agent: there is no file {place}.")
    if path and path.stem in sys.modules:
        raise InvalidInput("invalid_program", f"{path.name} has the name of a module that opsgym uses. Rename it.")
    sys.path.insert(0, str(path.parent if path else Path.cwd()))
    try:
        with output_to_stderr():
            if not path:
                return importlib.import_module(place)
            spec = importlib.util.spec_from_file_location(path.stem, path)
            assert spec and spec.loader
            sys.modules[path.stem] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
    except (Exception, SystemExit) as raised:
        if isinstance(raised, ModuleNotFoundError) and f"{place}.".startswith(f"{raised.name}."):
            raise InvalidInput("unknown_agent", f"--agent: there is no module {place}, and no such model.") from None
        traceback.print_exc()
        raise InvalidInput("broken_program", f"{place} raised {type(raised).__name__} when it was imported.") from None


def _own_sources(main: ModuleType, imported: Collection[str]) -> dict[str, str]:
    """The text of each module that the program imported from its own package, or from outside installed libraries."""
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    package, sources = main.__name__.partition(".")[0], {}
    for name in imported:
        top, path = name.partition(".")[0], Path(str(inspect.getattr_static(sys.modules[name], "__file__", "")))
        is_library = top in ("opsgym", "opsgym_services") or any(map(path.is_relative_to, libraries))
        if path.suffix == ".py" and path.is_file() and (top == package or not is_library):
            # Line endings are normalised, so that a checkout on Windows has the same digest.
            sources[name] = importlib.util.decode_source(path.read_bytes())
    return sources
