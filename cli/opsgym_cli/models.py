"""Turns the model flags of `opsgym eval` into a configured endpoint."""

import httpx

from opsgym.errors import InvalidInput, Unavailable
from opsgym.http import client_for
from opsgym.settings import ModelEndpoint, Settings
from opsgym.types import Json
from opsgym.validation import parse


def settings_with(agent: str, flags: Json, url: str | None) -> Settings:
    """The settings, with the model of these flags added under the name `agent`."""
    settings = Settings.load()
    if url or settings.broker_url:
        detail = "The model flags work only in local mode. A server's models are in its OPSGYM_MODELS: use --agent."
        raise InvalidInput("local_only", detail)
    if not {"model", "base_url"} <= flags.keys():
        raise InvalidInput("incomplete_model", "A model needs both --model and --base-url.")
    endpoint = parse(ModelEndpoint, flags, "model")
    _check_reachable(endpoint)
    return settings.model_copy(update={"models": settings.models | {agent: endpoint}})


def _check_reachable(endpoint: ModelEndpoint) -> None:
    """A mistyped address would otherwise cost every trial its full round of retries. Any answer will do."""
    try:
        with client_for(endpoint.base_url) as http:
            http.get(f"{endpoint.base_url}/models")
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise Unavailable("no_model", f"Nothing answers at --base-url: {error}") from None
    except httpx.RequestError:
        pass
