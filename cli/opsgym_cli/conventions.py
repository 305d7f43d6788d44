"""The variables that other tools have taught people to set, read as the defaults of `opsgym eval`."""

import os
from typing import NamedTuple
from urllib.parse import urlsplit

from opsgym.errors import InvalidInput
from opsgym.types import Json


class _Family(NamedTuple):
    model: str
    url: str
    key: str = ""
    home: str = ""  # the endpoint that issues such keys


_FAMILIES = (
    _Family("OPENAI_MODEL", "OPENAI_BASE_URL", "OPENAI_API_KEY", "https://api.openai.com/v1"),
    _Family("MODEL_NAME", "API_BASE_URL", "HF_TOKEN", "https://router.huggingface.co/v1"),
    _Family("LH360_MODEL", "LH360_BASE_URL"),
)


def _get(name: str) -> str:
    return os.environ.get(name, "").strip()


def _number(field: str, kind: type[float], *names: str) -> Json:
    for name in filter(_get, names):
        try:
            return {field: kind(_get(name))}
        except ValueError:
            raise InvalidInput("bad_setting", f"{name} must be a {'whole ' * (kind is int)}number.") from None
    return {}


def seed() -> Json:
    return _number("seed", int, "ENV_SEED", "BASELINE_SEED")


def sampling() -> Json:
    return _number("temperature", float, "LH360_TEMPERATURE")


def model_name() -> str | None:
    return next(filter(None, (_get(family.model) for family in _FAMILIES)), None)


def endpoint(given: Json) -> Json:
    """The fields of a model's endpoint, with those that are not given filled in."""
    families = _own_first(given.get("model"))
    urls = [given.get("base_url"), *(_get(family.url) for family in families)]
    urls += [family.home for family in families if _get(family.key) and family.model in _namers(given)]
    if not (url := next(filter(None, urls), None)):
        return given
    retries = _number("max_retries", int, "LH360_MAX_RETRIES")
    return retries | key_for(str(url), given.get("model")) | given | {"base_url": url}


def _namers(given: Json) -> list[str]:
    """A model that a flag names is taken for OpenAI's, as by OpenAI's own client."""
    return [family.model for family in _FAMILIES if _get(family.model) == given.get("model")] or ["OPENAI_MODEL"]


def key_for(url: str, model: str | None) -> Json:
    """A key goes only to the host that issues it, or to the URL that its own family names."""
    issuers = [family for family in _FAMILIES if family.home and _origin(url) == _origin(family.home)]
    namers = [family for family in _own_first(model) if _get(family.url).rstrip("/") == url.rstrip("/")]
    return next(({"api_key_env": family.key} for family in issuers or namers if _get(family.key)), {})


def _own_first(model: str | None) -> list[_Family]:
    return sorted(_FAMILIES, key=lambda family: _get(family.model) != model)


def _origin(url: str) -> tuple[str, str]:
    try:
        return urlsplit(url.lower())[:2]
    except ValueError:
        return url, ""
