"""Adds the model that an evaluation or a judging names to local mode's settings."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

import httpx

from opsgym.errors import InvalidInput, Unavailable
from opsgym.providers.network import client_options
from opsgym.settings import ModelEndpoint, Settings
from opsgym.types import Json
from opsgym.validation import parse, storable
from opsgym_cli.evaluation import env_defaults
from opsgym_cli.evaluation.request import EvalArguments
from opsgym_cli.options import KeyAndPriceFlags, Server
from opsgym_cli.training import weights


def settings_for_evaluation(settings: Settings, arguments: EvalArguments, server: Server | None) -> Settings:
    """For an evaluation that a worker plays."""
    given, request = arguments.endpoint, arguments.request
    if server or not given or (arguments.model_from_variable and _may_be_on_server(settings, given, server)):
        return settings
    name = request.agent if isinstance(request.agent, str) else given.get("model")
    return _with_local_endpoint(settings, given, name, request.agents, server)


def settings_for_judge(settings: Settings, given: Json, server: Server | None) -> Settings:
    if _may_be_on_server(settings, given, server):
        return settings
    return _with_local_endpoint(settings, given, given["model"], [given["model"]], server)


def _may_be_on_server(settings: Settings, given: Json, server: Server | None) -> bool:
    """A name with no other field is passed on, since a deployment's workers may have a model by that name."""
    return bool(server or settings.broker_url) and given.keys() == {"model"}


def _with_local_endpoint(
    settings: Settings, given: Json, name: str | None, agents: Collection[str], server: Server | None
) -> Settings:
    if given.keys() == {"model"} and given["model"] in settings.models:
        return settings
    _require_local(settings, server)
    return with_endpoint(settings, given, name, agents)


def with_endpoint(settings: Settings, given: Json, name: str | None, agents: Collection[str]) -> Settings:
    """Applies the `given` endpoint fields to the configured models among `agents`, or else adds the model `name`."""
    configured = {agent: settings.models[agent] for agent in agents if agent in settings.models}
    if configured and "base_url" not in given and given.get("model") in (None, *configured):
        changes = {field: value for field, value in given.items() if field != "model"}
        changed = {agent: parse(ModelEndpoint, dict(each) | changes, "model") for agent, each in configured.items()}
        return _with_models(settings, changed)
    if name and name not in agents:
        raise InvalidInput("unused_model", f"No role is given to the model. Name it, as in --agent ROLE={name}.")
    fields = env_defaults.endpoint(given)
    if not (name and {"model", "base_url"} <= fields.keys()):
        detail = f"A model needs both --model and --base-url, and has only: {', '.join(given)}."
        raise InvalidInput("incomplete_model", detail)
    endpoint = parse(ModelEndpoint, fields, "model")
    if endpoint.api_key_env and not os.environ.get(endpoint.api_key_env, "").strip():
        # The name is not repeated, since the likely mistake is to give the key in its place.
        raise InvalidInput("missing_key", "--api-key-env takes the name of a variable, and that one is not set.")
    _check_reachable(endpoint)
    return _with_models(settings, {name: endpoint})


@contextmanager
def settings_with_weights(settings: Settings, sources: Mapping[str, str], server: Server | None) -> Iterator[Settings]:
    """Serves each source's weights from this process until the block ends, as a model with that name."""
    if sources:
        _require_local(settings, server)
    with ExitStack() as hosts:
        models = {name: hosts.enter_context(weights.serve_weights(source)) for name, source in sources.items()}
        yield _with_models(settings, models) if models else settings


def settings_to_resume(evaluation_id: str, changes: Json, server: Server | None) -> AbstractContextManager[Settings]:
    """Restores the models that a run started with, unless OPSGYM_MODELS has them. A missing key is looked up again."""
    settings = Settings.load()
    if server:
        return nullcontext(settings)

    from opsgym_storage.sql import schema
    from opsgym_storage.sql.evaluations import Evaluations

    def updated(stored: ModelEndpoint) -> ModelEndpoint:
        fields = stored.model_dump(exclude_none=True) | changes
        if "api_key_env" not in fields:
            fields |= env_defaults.key_for(stored.base_url, stored.model)
        elif "api_key_env" not in changes:
            env_defaults.check_stored_key(fields["api_key_env"], stored.base_url)
        endpoint = parse(ModelEndpoint, fields, "model")
        given = {name.lower() for name in endpoint.extra_headers} if "extra_headers" in changes else set()
        if missing := [name for name in stored.extra_headers if name.lower() not in given]:
            detail = f"A header's value is never stored. Give it again, as --header '{missing[0]}: VALUE'."
            raise InvalidInput("missing_header", detail)
        return endpoint

    stored = Evaluations(schema.open_database(settings)).endpoints(storable(evaluation_id))
    sources = {name: source for name, each in stored.items() if (source := weights.source_of(each))}
    remote = {name: updated(each) for name, each in stored.items() if name not in {*settings.models, *sources}}
    return settings_with_weights(_with_models(settings, remote), sources, None)


def check_resume_flags(given: Json, server: Server | None) -> None:
    """For an evaluation that a worker plays, whose models are stored with it."""
    if given:
        _require_local(Settings.load(), server)
    if fixed := given.keys() - vars(KeyAndPriceFlags()).keys():
        detail = f"A resume can change only the key, the headers and the prices, and not {min(fixed)}."
        raise InvalidInput("invalid_flags", detail)


def _require_local(settings: Settings, server: Server | None) -> None:
    if server or settings.broker_url:
        detail = "The model flags work only in local mode. On a server, name one of its OPSGYM_MODELS with --agent."
        raise InvalidInput("local_only", detail)


def _with_models(settings: Settings, models: Mapping[str, ModelEndpoint]) -> Settings:
    return settings.model_copy(update={"models": settings.models | dict(models)})


def _check_reachable(endpoint: ModelEndpoint) -> None:
    """Fails early on a mistyped address, which every trial would otherwise retry. Any HTTP status counts."""
    try:
        with httpx.Client(**client_options(endpoint.base_url)) as http, http.stream("GET", endpoint.url("/models")):
            pass  # the body is not read, since it can be of any size
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        place = httpx.URL(endpoint.base_url).netloc.decode()
        raise Unavailable("no_model", f"Nothing answers at {place}, the model's endpoint: {error}") from None
    except httpx.RequestError:
        pass
