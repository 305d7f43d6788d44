"""Identifies the caller of a request, and decides what it may do."""

import base64
from dataclasses import dataclass
from secrets import compare_digest
from typing import Annotated

from fastapi import Depends, Request
from starlette.datastructures import Headers

from opsgym.api.episodes import EpisodeMetadata
from opsgym.errors import Forbidden, Unauthorized
from opsgym.http import is_loopback
from opsgym.settings import Settings
from opsgym.types import DEFAULT_PROJECT
from opsgym_storage.redis.key_cache import ApiKeyCache


@dataclass(frozen=True, slots=True)
class Caller:
    project: str
    key: str = ""  # the key's id
    play_only: bool = False
    rate_limit: int | None = None
    lease: int | None = None  # a worker's. It acts for the project of whichever trial it plays
    env: str | None = None  # set under one environment's routes
    local: bool = False  # it has no key, on a server that only this machine can reach
    visitor: bool = False  # it has no key, on an open server

    def sees(self, origin: EpisodeMetadata) -> bool:
        if self.lease is not None:
            return origin.evaluation is not None
        if (self.play_only and origin.evaluation) or (self.visitor and origin.split == "private"):
            return False
        return origin.project == self.project and self.env in (None, origin.env)

    def require_key(self, action: str) -> None:
        if self.visitor:
            detail = f"{action} needs an API key, though this server is open. Its operator has one, or can make one."
            raise Unauthorized("key_required", detail)

    def require_split(self, split: str) -> None:
        if split == "private":
            self.require_key("The private split")

    @property
    def player(self) -> str | None:
        """Set if its episodes are kept apart from the project's own, whichever `agent` it names."""
        return "visitor" if self.visitor else self.key if self.play_only else None

    @property
    def scope(self) -> str:
        """Names that callers choose, such as labels, never meet those of another scope."""
        return f"{self.project} {self.key} {self.env}"


_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


class Authenticator:
    """`operator_key` belongs to the command that runs this gateway for its own use."""

    def __init__(self, settings: Settings, keyring: ApiKeyCache, operator_key: str | None) -> None:
        self._settings = settings
        self._keyring = keyring
        self._operator_key = operator_key
        self._owner_key = settings.owner_key.get_secret_value().strip() if settings.owner_key else ""

    async def admit(self, headers: Headers) -> Caller:
        """Identify the caller, and count the request against its key's rate limit."""
        caller = self.identify(headers)
        if caller.rate_limit:
            await self._keyring.charge(caller.key, caller.rate_limit)
        return caller

    def identify(self, headers: Headers) -> Caller:
        secret = _secret_in(headers.get("authorization", ""))
        if self._operator_key and _same(secret, self._operator_key):
            return Caller(self._settings.project)
        if self._owner_key and _same(secret, self._owner_key):
            return Caller(DEFAULT_PROJECT, "owner")
        if secret and (key := self._keyring.find(secret)):
            return Caller(key.project, key.id, key.play_only, key.rate_limit)
        mode = self._settings.access
        # Where no key exists, a client's habitual dummy is harmless. Elsewhere a bad key must not pass for none.
        if mode == "open" and (not secret or self._keyring.is_empty()):
            return Caller(DEFAULT_PROJECT, visitor=True)
        if mode == "auto" and not self._owner_key and self._keyring.is_empty():
            _check_local(headers)
            return Caller(DEFAULT_PROJECT, local=True)
        if secret:
            raise Unauthorized("invalid_key", "That API key is unknown or revoked.")
        detail = "This server needs an API key, as a Bearer token or a Basic password. `opsgym keys create` makes one."
        raise Unauthorized("key_required", detail)

    def has_keys(self) -> bool:
        return not self._keyring.is_empty()

    def admit_worker(self, headers: Headers) -> Caller:
        token, lease = self._settings.worker_token, headers.get("opsgym-lease", "")
        secret = _secret_in(headers.get("authorization", ""))
        if token and _same(secret, token.get_secret_value()) and lease.isdecimal() and len(lease) < 10:
            return Caller("", lease=int(lease))
        raise Forbidden("workers_only", "Only a worker with the gateway's OPSGYM_WORKER_TOKEN may play a trial.")


def _secret_in(authorization: str) -> str:
    scheme, _, value = authorization.strip().partition(" ")
    if scheme.lower() == "basic":
        try:
            user, _, password = base64.b64decode(value.strip(), validate=True).decode().partition(":")
        except ValueError:
            return authorization
        return password or user
    return value.strip() if scheme.lower() == "bearer" else authorization


def _same(given: str, secret: str) -> bool:
    return compare_digest(given.encode(), secret.encode())


def _check_local(headers: Headers) -> None:
    """A proxy on this machine can pass on anyone's requests, and a web page can point its own domain at 127.0.0.1."""
    host = headers.get("host", "localhost")
    name = host.partition("]")[0].lstrip("[") if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(name) or any(each in headers for each in _PROXY_HEADERS):
        detail = "A server without keys answers only to localhost, with no proxy. Make a key, or start it with --open."
        raise Forbidden("foreign_host", detail)


def _authenticator(request: Request) -> Authenticator:
    authenticator: Authenticator = request.state.context.authenticator
    return authenticator


async def any_key(request: Request) -> Caller:
    return await _authenticator(request).admit(request.headers)


async def _full_key_or_visitor(request: Request) -> Caller:
    caller = await any_key(request)
    if caller.play_only:
        raise Forbidden("play_only", "This key can only start, step and end episodes.")
    return caller


async def _full_key(request: Request) -> Caller:
    """On an open server, a caller with no key may only read, unless the route takes `FullKeyOrVisitor`."""
    caller = await _full_key_or_visitor(request)
    if request.method != "GET":
        caller.require_key("This request")
    return caller


async def _worker(request: Request) -> Caller:
    return _authenticator(request).admit_worker(request.headers)


async def any_key_or_worker(request: Request) -> Caller:
    return await (_worker if "opsgym-lease" in request.headers else any_key)(request)


AnyKey = Annotated[Caller, Depends(any_key)]
FullKey = Annotated[Caller, Depends(_full_key)]
FullKeyOrVisitor = Annotated[Caller, Depends(_full_key_or_visitor)]
Worker = Annotated[Caller, Depends(_worker)]
AnyKeyOrWorker = Annotated[Caller, Depends(any_key_or_worker)]
