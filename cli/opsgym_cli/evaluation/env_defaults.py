"""The variables that other tools have taught people to set, read as the defaults of `opsgym eval`."""

import os
import sys
from typing import NamedTuple
from urllib.parse import urlsplit

from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym_cli.env_vars import in_file, in_shell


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


def model_name(*, from_dotenv: bool) -> str | None:
    """A `.env` may have been written for another program, so its model is used only where the caller asks for it."""
    named = (each.model for each in _FAMILIES if from_dotenv or in_shell(each.model))
    return next(filter(None, map(_get, named)), None)


def note_unused_model() -> None:
    if name := next((each.model for each in _FAMILIES if _get(each.model)), None):
        _note(f"{name} in .env does not choose the agent. To evaluate that model, name it with --model.")


def _note(text: str) -> None:
    print(f"Note: {text}", file=sys.stderr)


def endpoint(given: Json) -> Json:
    """The fields of a model's endpoint, with those that are not given filled in."""
    families = _own_first(given.get("model"))
    if given.get("model") == model_name(from_dotenv=False):
        # Another row's URL in `.env` was written neither for this model nor for this command.
        families = [each for each in families if _get(each.model) == given.get("model") or in_shell(each.url)]
    urls = [given.get("base_url"), *(_get(family.url) for family in families)]
    urls += [family.home for family in families if _get(family.key) and family.model in _namers(given)]
    if not (url := next(filter(None, urls), None)):
        return given
    retries = _number("max_retries", int, "LH360_MAX_RETRIES")
    key = {} if "api_key_env" in given else key_for(str(url), given.get("model"))
    return retries | key | given | {"base_url": url}


def _namers(given: Json) -> list[str]:
    """A model that a flag names is taken for OpenAI's, as by OpenAI's own client."""
    return [family.model for family in _FAMILIES if _get(family.model) == given.get("model")] or ["OPENAI_MODEL"]


def key_for(url: str, model: str | None) -> Json:
    """A key goes only to the URL that is set together with it or, if there is none, to the host that issues it."""
    issuers = [family for family in _FAMILIES if family.home and _origin(url) == _origin(family.home)]
    namers = [family for family in _own_first(model) if _get(family.url).rstrip("/") == url.rstrip("/")]
    candidates = [family for family in issuers or namers if _get(family.key)]
    for family in candidates:
        if _origin(url) in map(_origin, _own_urls(family) or [family.home]):
            return {"api_key_env": family.key}
    if candidates:
        key = candidates[0].key
        _note(f"{key} is not sent, since it was not set together with this URL. To send it, pass --api-key-env {key}.")
    return {}


def check_stored_key(name: str, url: str) -> None:
    """An evaluation stores the name of its key's variable, which may since have been set for another provider."""
    for family in _FAMILIES:
        if family.key == name and (own := _own_urls(family)) and _origin(url) not in map(_origin, own):
            detail = (
                f"{name} is set for {family.url}, which is not the host that this evaluation uses. "
                "Name the variable that holds its key with --api-key-env."
            )
            raise InvalidInput("key_for_another_host", detail)


def _own_urls(family: _Family) -> list[str]:
    """The URLs that are set in the same place as the family's key: both in the shell, or both in `.env`."""
    places = [place for place in (in_shell, in_file) if place(family.key) == _get(family.key)]
    return [url for place in places if (url := place(family.url))]


def _own_first(model: str | None) -> list[_Family]:
    return sorted(_FAMILIES, key=lambda family: _get(family.model) != model)


def _origin(url: str) -> tuple[str, str]:
    try:
        return urlsplit(url.lower())[:2]
    except ValueError:
        return url, ""
