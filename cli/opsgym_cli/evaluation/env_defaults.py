"""Reads variables such as OPENAI_MODEL and HF_TOKEN as defaults, and decides which host may be sent which key."""

import os
import sys
from typing import NamedTuple
from urllib.parse import urlsplit

from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym_cli.env_vars import in_file, in_shell


class _Provider(NamedTuple):
    """The names of one provider's variables."""

    model: str
    url: str
    key: str = ""
    default_url: str = ""  # the URL of the service that issues the keys


_PROVIDERS = (
    _Provider("OPENAI_MODEL", "OPENAI_BASE_URL", "OPENAI_API_KEY", "https://api.openai.com/v1"),
    _Provider("MODEL_NAME", "API_BASE_URL", "HF_TOKEN", "https://router.huggingface.co/v1"),
    _Provider("LH360_MODEL", "LH360_BASE_URL"),
)
_OPENAI = _PROVIDERS[0]
_ANTHROPIC = _Provider("", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "https://api.anthropic.com")
_AZURE = _Provider("", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY")
_KEY_OWNERS = (*_PROVIDERS, _ANTHROPIC, _AZURE)
# The provider that a model's prefix names, with the fields that suit it.
_PREFIXES: dict[str, tuple[_Provider, Json]] = {
    "openai": (_OPENAI, {"api": "responses"}),
    "anthropic": (_ANTHROPIC, {"api": "messages", "stream": True}),
    "azure": (_AZURE, {}),
}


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
    """A `.env` may have been written for another program, so its model counts only if `from_dotenv` is set."""
    named = (each.model for each in _PROVIDERS if from_dotenv or in_shell(each.model))
    return next(filter(None, map(_get, named)), None)


def note_unused_model() -> None:
    if name := next((each.model for each in _PROVIDERS if _get(each.model)), None):
        _note(f"{name} in .env does not choose the agent. To evaluate that model, name it with --model.")


def _note(text: str) -> None:
    print(f"Note: {text}", file=sys.stderr)


def endpoint(given: Json) -> Json:
    """Fills in the endpoint fields that are not given."""
    url = given.get("base_url") or _url_in_variables(given)
    prefix, _, name = str(given.get("model", "")).partition("/")
    if name and prefix in _PREFIXES and "base_url" not in given:
        provider, defaults = _PREFIXES[prefix]
        # Routers have names such as openai/NAME, so a URL that is set for one keeps the whole name.
        is_routed = url and not f".{_origin(url)[1]}".endswith(".api.openai.com")
        has_own_key = provider != _OPENAI and _get(provider.key) and not _model_variables(given)
        if has_own_key or not is_routed:
            url, given = _url_of(provider, given), defaults | given | {"model": name}
    if not url:
        return given
    retries = _number("max_retries", int, "LH360_MAX_RETRIES")
    key = {} if "api_key_env" in given else key_for(str(url), given.get("model"))
    return retries | key | given | {"base_url": url}


def _url_of(provider: _Provider, given: Json) -> str:
    url = _get(provider.url) or provider.default_url
    if not (url and (_get(provider.key) or _get(provider.url) or "api_key_env" in given)):
        raise InvalidInput("missing_key", f"{given['model']} needs {provider.key if url else provider.url} to be set.")
    version = _get("OPENAI_API_VERSION") if provider == _AZURE and "?" not in url else ""
    return f"{url}?api-version={version}" if version else url


def _url_in_variables(given: Json) -> str | None:
    providers = _providers_for(given.get("model"))
    if given.get("model") == model_name(from_dotenv=False):
        # The shell named the model, so another provider's URL in `.env` was not meant for it.
        providers = [each for each in providers if _get(each.model) == given.get("model") or in_shell(each.url)]
    urls = [_get(provider.url) for provider in providers]
    urls += [
        provider.default_url
        for provider in providers
        if _get(provider.key) and provider.model in (_model_variables(given) or [_OPENAI.model])
    ]
    return next(filter(None, urls), None)


def _model_variables(given: Json) -> list[str]:
    """Returns the variables that name this model."""
    return [provider.model for provider in _PROVIDERS if _get(provider.model) == given.get("model")]


def key_for(url: str, model: str | None) -> Json:
    """A key goes only to the URL that is set together with it or, if there is none, to the host that issues it."""
    issuers = [
        provider for provider in _KEY_OWNERS if provider.default_url and _origin(url) == _origin(provider.default_url)
    ]
    with_this_url = [
        provider
        for provider in (*_providers_for(model), _ANTHROPIC, _AZURE)
        if _get(provider.url).rstrip("/") in (url.rstrip("/"), url.partition("?")[0].rstrip("/"))
    ]
    candidates = [provider for provider in issuers or with_this_url if _get(provider.key)]
    for provider in candidates:
        if _origin(url) in map(_origin, _urls_set_with_key(provider) or [provider.default_url]):
            return {"api_key_env": provider.key}
    if candidates:
        key = candidates[0].key
        _note(f"{key} is not sent, since it was not set together with this URL. To send it, pass --api-key-env {key}.")
    return {}


def check_stored_key(name: str, url: str) -> None:
    """An evaluation stores the name of its key's variable, which may since have been set for another provider."""
    for provider in _KEY_OWNERS:
        if provider.key == name and (urls := _urls_set_with_key(provider)) and _origin(url) not in map(_origin, urls):
            detail = (
                f"{name} is set for {provider.url}, which is not the host that this evaluation uses. "
                "Name the variable that holds its key with --api-key-env."
            )
            raise InvalidInput("key_for_another_host", detail)


def _urls_set_with_key(provider: _Provider) -> list[str]:
    """Returns the URLs that are set in the same place as the provider's key: both in the shell, or both in `.env`."""
    places = [place for place in (in_shell, in_file) if place(provider.key) == _get(provider.key)]
    return [url for place in places if (url := place(provider.url))]


def _providers_for(model: str | None) -> list[_Provider]:
    """Returns every provider, starting with those whose variable names this model."""
    return sorted(_PROVIDERS, key=lambda provider: _get(provider.model) != model)


def _origin(url: str) -> tuple[str, str]:
    try:
        return urlsplit(url.lower())[:2]
    except ValueError:
        return url, ""
