"""Every setting, read from `OPSGYM_*` variables. With none set, everything runs in one process."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from opsgym import registry
from opsgym.choices import Api
from opsgym.errors import InvalidInput, OpsgymError
from opsgym.paths import expanded
from opsgym.providers import azure
from opsgym.types import DEFAULT_PROJECT, Json, Project
from opsgym.validation import MAX_JSON_DEPTH, MAX_JSON_VALUES, MAX_TEXT_LENGTH
from opsgym_services.records import Record


def _url(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme.split("+")[0] not in schemes or parts.port == 0:  # reading the port also checks it
            raise ValueError(f"must be a URL that starts with {' or '.join(f'{each}://' for each in schemes)}")
        return url.rstrip("/")

    return AfterValidator(check)


HttpUrl = Annotated[str, _url("http", "https")]
RedisUrl = Annotated[str, _url("redis", "rediss")]


_ROUTES = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class ModelEndpoint(Record):
    """A model, and how to reach it. Callers of the API pick one by name and never see this."""

    model_config = ConfigDict(hide_input_in_errors=True)

    base_url: HttpUrl
    model: str
    api: Api = "chat"
    api_key_env: str | None = Field(None, description="The worker's variable that holds the key.")
    extra_headers: dict[str, SecretStr] = {}
    extra_body: Json = Field({}, description="Merged into each request. A null at its top level removes that field.")
    stream: bool = False
    actions: Literal["tools", "json"] = "tools"
    response_format: bool = Field(True, description="With JSON actions, send the action's schema.")
    temperature: float | None = None
    max_tokens: PositiveInt | None = None
    logprobs: bool = False
    token_ids: bool = False
    input_price: NonNegativeFloat | None = Field(None, description="For a million tokens, as are the other prices.")
    output_price: NonNegativeFloat | None = None
    cached_input_price: NonNegativeFloat | None = Field(None, description="`input_price` if omitted, as is the next.")
    cache_write_price: NonNegativeFloat | None = None
    max_concurrency: PositiveInt | None = None
    requests_per_minute: PositiveFloat | None = None
    timeout_seconds: PositiveFloat = 120
    max_retries: int = Field(10, ge=0)

    def url(self, route: str | None = None) -> str:
        """The URL of the API's own route, or of another. A query, such as Azure's api-version, stays at the end."""
        parts = urlsplit(self.base_url)
        path = re.sub(f"({'|'.join(_ROUTES.values())})$", "", parts.path.rstrip("/"))
        if self.api == "messages":  # Anthropic's SDKs are given a base URL without the version
            path = path.removesuffix("/v1") + "/v1"
        elif azure.is_azure(parts):
            path = azure.base_path(parts._replace(path=path), self.api, self.model)
        return parts._replace(path=path + (route or _ROUTES[self.api])).geturl()

    @field_validator("extra_body", mode="before")
    @classmethod
    def _body_from_text(cls, given: Any) -> Any:
        return json.loads(given) if isinstance(given, str) else given

    @field_validator("extra_headers", mode="before")
    @classmethod
    def _check_headers(cls, given: Any) -> Any:
        """Also reads a list of `Name: value`. An error repeats no part of a header, since it may be the secret."""
        if isinstance(given, list | tuple):
            lines = [str(each).partition(":") for each in given]
            given = {name.strip() if colon else "": value.strip() for name, colon, value in lines}
        for name, value in given.items() if isinstance(given, dict) else ():
            is_sendable = not isinstance(value, str) or (value.isascii() and value.isprintable())
            if not (_HEADER_NAME.fullmatch(name) and is_sendable):
                raise ValueError("each header must be `Name: value`, in printable ASCII")
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        prices = self.input_price, self.output_price, self.cached_input_price, self.cache_write_price
        if None in prices[:2] and any(each is not None for each in prices):
            raise ValueError("input_price and output_price go together, and the cache's prices need both")
        if (self.token_ids and self.api != "chat") or (self.logprobs and self.api == "messages"):
            raise ValueError(f"the {self.api} API cannot give {'token_ids' if self.token_ids else 'logprobs'}")
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="OPSGYM_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(default_factory=lambda: Path.home() / ".opsgym")
    redis_url: RedisUrl | None = None
    database_url: Annotated[str, _url("postgresql", "postgres", "sqlite")] | None = None
    broker_url: RedisUrl | None = None
    gateway_url: HttpUrl | None = None
    service_token: SecretStr | None = None
    worker_token: SecretStr | None = None
    split_secret: SecretStr | None = Field(None, min_length=16)
    owner_key: SecretStr | None = Field(None, min_length=16)
    access: Literal["auto", "keys", "open"] = "auto"
    project: Project = DEFAULT_PROJECT
    models: dict[str, ModelEndpoint] = {}

    max_body_bytes: int = Field(1 << 20, ge=4096)
    max_json_depth: int = Field(MAX_JSON_DEPTH, ge=8, le=100)
    max_json_values: int = Field(MAX_JSON_VALUES, ge=1000)
    max_text_length: int = Field(MAX_TEXT_LENGTH, ge=1000)
    max_episode_bytes: int = Field(32 << 20, ge=4096, le=256 << 20)
    max_dataset_bytes: int = Field(64 << 20, ge=4096, le=1 << 30)
    max_live_episodes: PositiveInt = 50_000
    max_requests: PositiveInt = 2000
    max_sockets: PositiveInt = 15_000
    max_trials: PositiveInt = 1_000_000
    max_page_size: int = Field(1000, ge=100)
    request_seconds: PositiveFloat = 15
    idle_seconds: PositiveFloat = 3600

    log_format: Literal["text", "json"] = "text"
    log_level: Literal["info", "warning", "error"] = "warning"
    drain_seconds: NonNegativeFloat = 0

    grader_processes: PositiveInt = 1
    worker_concurrency: PositiveInt | None = None
    lease_seconds: PositiveFloat = 30
    max_trial_failures: PositiveInt = 5

    @model_validator(mode="after")
    def _broker_has_its_own_database(self) -> Self:
        if self.broker_url and urlsplit(self.broker_url).scheme.endswith("+cluster"):
            raise ValueError("OPSGYM_BROKER_URL names a cluster, which Celery cannot use. Workers can run without it")
        if self.redis_url and self.broker_url and _database(self.redis_url) == _database(self.broker_url):
            raise ValueError(
                "OPSGYM_BROKER_URL and OPSGYM_REDIS_URL name the same Redis database, so flushing the queue "
                "would lose episodes. Give the broker another, such as /1"
            )
        return self

    @classmethod
    def load(cls) -> Self:
        """Reads the variables. An error names the variable and never its value, which may be secret."""
        try:
            return cls()
        except SettingsError:
            raise InvalidInput("bad_setting", "OPSGYM_MODELS is not valid JSON.") from None
        except ValidationError as error:
            name, *inside = error.errors()[0]["loc"] or ("",)
            where = " ".join((f"OPSGYM_{name}".upper(), *map(str, inside))) + ": " if name else ""
            raise _bad_setting(where, error) from None

    @classmethod
    def service_variables(cls) -> dict[str, str]:
        """The variable that holds each installed service's URL, such as OPSGYM_CRM_URL for `crm`."""
        fields = {name: re.sub(r"\W", "_", name.lower()) + "_url" for name in registry.service_names()}
        for name, field in fields.items():
            if field in cls.model_fields:
                detail = f"A service cannot be named {name!r}, because OPSGYM_{field.upper()} is another setting."
                raise OpsgymError("broken_service", detail)
        return {name: f"OPSGYM_{field.upper()}" for name, field in fields.items()}

    @classmethod
    def service_urls(cls) -> dict[str, str]:
        """The URL of each service that runs in another process. The tools of the rest run in this one."""
        given = {name.upper(): value for name, value in os.environ.items() if value}
        urls = {}
        for name, variable in cls.service_variables().items():
            if variable in given:
                try:
                    urls[name] = TypeAdapter(HttpUrl).validate_python(given[variable])
                except ValidationError as error:
                    raise _bad_setting(f"{variable}: ", error) from None
        return urls

    def data_folder(self) -> Path:
        """Where local mode keeps its files. It is made if it is missing."""
        folder = expanded(self.data_dir)
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidInput("bad_setting", f"OPSGYM_DATA_DIR: cannot use {folder}: {error.strerror}.") from None
        return folder

    def require(self, name: str) -> str:
        """A setting that this command cannot start without."""
        value = getattr(self, name)
        if value is None:
            raise InvalidInput("bad_setting", f"OPSGYM_{name.upper()} must be set for this command.")
        return value.get_secret_value() if isinstance(value, SecretStr) else str(value)


def _bad_setting(where: str, error: ValidationError) -> InvalidInput:
    return InvalidInput("bad_setting", f"{where}{error.errors()[0]['msg'].removeprefix('Value error, ')}.")


def _database(url: str) -> tuple[str | None, int, str]:
    parts = urlsplit(url)
    host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname
    return host, parts.port or 6379, parts.path.strip("/") or "0"
