"""Reads the text and YAML files that users name, `--config` files among them."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from opsgym import registry
from opsgym.environment import Config
from opsgym.errors import InvalidInput, OpsgymError
from opsgym.paths import expanded
from opsgym.text_files import open_text
from opsgym.types import Json
from opsgym.validation import parse

_MAX_BYTES = 1 << 20
_MAX_VALUES = 100_000  # YAML aliases can expand a small file into a huge one
_JSON_KEY = re.compile("extra[-_ ]body", re.IGNORECASE)


@contextmanager
def errors_name_file(path: Path) -> Iterator[None]:
    """Puts the file's name in front of any error raised in the block."""
    try:
        yield
    except OpsgymError as error:
        raise InvalidInput(error.code, f"{path}: {error}", error.choices) from None


def read_mapping(path: Path) -> dict[str, Any]:
    found = _read_yaml(path) or {}
    if not isinstance(found, dict):
        raise InvalidInput("malformed_yaml", "It must hold keys and values, each as `key: value`.")
    return found


def _read_yaml(path: Path) -> Any:
    try:
        root = yaml.compose(read_text(path), yaml.SafeLoader)
        return root and _value(root, itertools.count())
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        cause = "indent with spaces, not tabs" if r"'\t'" in str(error.problem) else error.problem
        raise InvalidInput("malformed_yaml", f"This is not valid YAML: {line}{cause}.") from None
    except yaml.YAMLError:
        raise InvalidInput("malformed_yaml", "This is not a text file.") from None
    except RecursionError:
        raise InvalidInput("too_deep", "The YAML nests too deeply.") from None


def read_text(path: Path) -> str:
    try:
        with expanded(path).open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput("unreadable_file", f"{error.strerror}.") from None
    if len(data) > _MAX_BYTES:
        raise InvalidInput("file_too_large", f"The file is over {_MAX_BYTES:,} bytes.")
    # Text pasted from a web page is often indented with no-break spaces.
    return open_text(data).read().replace("\xa0", " ")


def _value(node: yaml.Node, counter: Iterator[int], as_json: bool = False) -> Any:
    """Scalars stay text until a field's type says what they are, since YAML reads 010 as 8 and `no` as 0.

    The values in `extra_body` have no field, so there an unquoted number or boolean is read as in JSON.
    """
    if next(counter) > _MAX_VALUES:
        raise InvalidInput("file_too_large", f"The file expands to more than {_MAX_VALUES:,} values.")
    if isinstance(node, yaml.SequenceNode):
        return [_value(each, counter, as_json) for each in node.value]
    if isinstance(node, yaml.MappingNode):
        mapping = {}
        for key, value in node.value:
            if (name := str(_value(key, counter))) in mapping:
                raise InvalidInput("malformed_yaml", f"Line {key.start_mark.line + 1} sets {name[:80]!r} again.")
            mapping[name] = _value(value, counter, as_json or _JSON_KEY.fullmatch(name) is not None)
        return mapping
    if as_json and isinstance(node, yaml.ScalarNode) and node.style is None:
        with suppress(ValueError):
            return json.loads(node.value.lower())
    return None if node.tag.endswith(":null") else node.value


def read_config(path: Path | None, env: str) -> Json:
    """Returns a config file's overrides for one environment."""
    registry.find(env)
    return read_configs(path, env).get(env, {})


def read_configs(path: Path | None, env: str | None = None) -> dict[str, Json]:
    """Returns overrides by environment. The file has a section for each, or just the keys of `env`, if given."""
    if path is None:
        return {}
    with errors_name_file(path):
        found = read_mapping(path)
        sections = {env: found} if env and found.keys().isdisjoint(registry.names()) else found
        return {name: _validated(name, section or {}) for name, section in sections.items()}


def read_for_regrading(path: Path | None, env: str) -> Json | None:
    """Returns the overrides for stored episodes of `env`, or None if the file sets nothing for it."""
    if path is None or env not in registry.names():
        return None
    with errors_name_file(path):
        is_flat = read_mapping(path).keys().isdisjoint(registry.names())
    try:
        return read_config(path, env) or None
    except InvalidInput as error:
        if not is_flat:
            raise
        advice = "Choose one environment's episodes with --env, or indent the keys under its name."
        raise InvalidInput(
            error.code, f"{error} It was read for an episode of {env}. {advice}", error.choices
        ) from None


def _validated(env: str, overrides: Any) -> Json:
    if env not in registry.names():
        sections = ", ".join(registry.names())
        raise InvalidInput("invalid_config", f"{env[:80]!r} must be indented under an environment's name: {sections}.")
    config: Config = parse(registry.find(env).config_type, overrides, "config")
    return config.model_dump(mode="json", exclude_unset=True)
