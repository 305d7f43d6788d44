"""Reads `--config` files."""

from pathlib import Path
from typing import Any

from opsgym import registry
from opsgym.environment import Config
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import parse
from opsgym_cli.files import blamed_on, read_mapping


def read_config(path: Path | None, env: str) -> Json:
    """The overrides that a config file has for one environment."""
    registry.find(env)
    return read_configs(path, env).get(env, {})


def read_configs(path: Path | None, env: str | None = None) -> dict[str, Json]:
    """Overrides by environment. The file has a section for each, or, if `env` is given, may hold just its keys."""
    if path is None:
        return {}
    with blamed_on(path):
        found = read_mapping(path)
        sections = {env: found} if env and found.keys().isdisjoint(registry.names()) else found
        return {name: _checked(name, section or {}) for name, section in sections.items()}


def read_for_regrading(path: Path | None, env: str) -> Json | None:
    """The overrides for stored episodes of `env`, or None if the file sets nothing for it."""
    if path is None or env not in registry.names():
        return None
    with blamed_on(path):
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


def _checked(env: str, overrides: Any) -> Json:
    if env not in registry.names():
        sections = ", ".join(registry.names())
        raise InvalidInput("invalid_config", f"{env[:80]!r} must be indented under an environment's name: {sections}.")
    config: Config = parse(registry.find(env).config_type, overrides, "config")
    return config.model_dump(mode="json", exclude_unset=True)
