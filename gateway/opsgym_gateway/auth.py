"""Identifies the caller of a request, and decides what it may do.

A route requires a key by taking one of the parameter types at the end of this file. A route with none is public.
"""

import base64
from dataclasses import dataclass
from secrets import compare_digest
from typing import Annotated

from fastapi import Depends, Request
from starlette.datastructures import Headers
from starlette.types import Scope

from opsgym.api.episodes import EpisodeMetadata
from opsgym.choices import DATASET_TASK
from opsgym.errors import Busy, Forbidden, Unauthorized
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
    lease: int | None = None  # set for a worker, which acts for the project of the trial that it plays
    env: str | None = None  # set under /envs/NAME, where only that environment's episodes are visible
    local: bool = False  # a caller with no key, on a server that only this machine can reach
    visitor: bool = False  # a caller with no key, on an open server

    def sees(self, episode: EpisodeMetadata) -> bool:
        if self.lease is not None:
            return episode.evaluation is not None
        if (self.play_only and episode.evaluation) or (self.visitor and _is_private(episode)):
            return False
        return episode.project == self.project and self.env in (None, episode.env)

    def require_key(self, action: str) -> None:
        if self.visitor:
            detail = f"{action} needs an API key, though this server is open. Ask its operator for one."
            raise Unauthorized("key_required", detail)

    def require_split(self, split: str) -> None:
        if split == "private":
            self.require_key("The private split")

    def require_dataset(self, dataset: str | None) -> None:
        """Whoever can start a row again and again can find its label from the rewards."""
        if dataset:
            self.require_key("A dataset")
            if self.play_only:
                detail = "This key cannot start an episode on a dataset. It can play one that a full key starts for it."
                raise Forbidden("play_only", detail)

    @property
    def player(self) -> str | None:
        """Set for a caller that is not trusted to name its `agent`, so that its episodes are reported separately."""
        return "visitor" if self.visitor else self.key if self.play_only else None

    @property
    def scope(self) -> str:
        """The namespace for the names that a caller chooses, such as episode labels."""
        return f"{self.project} {self.key} {self.env}"


def _is_private(episode: EpisodeMetadata) -> bool:
    return episode.split == "private" or episode.task == DATASET_TASK


_LEASE_HEADER = "opsgym-lease"
_CALLER = "opsgym.caller"  # its key in the ASGI scope
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


class Authenticator:
    """`operator_key` is set when a command runs a private gateway, and only that command knows it."""

    def __init__(self, settings: Settings, keys: ApiKeyCache, operator_key: str | None) -> None:
        self._settings = settings
        self._keys = keys
        self._operator_key = operator_key
        self._owner_key = settings.owner_key.get_secret_value().strip() if settings.owner_key else ""

    def identify_request(self, scope: Scope) -> Caller:
        """Identify a request's worker or key, and keep the result in `scope` so that its route need not do so again."""
        headers = Headers(scope=scope)
        scope[_CALLER] = caller = self.identify_worker(headers) if _LEASE_HEADER in headers else self.identify(headers)
        return caller

    async def charge(self, caller: Caller) -> Caller:
        """Count a request against the rate limit of the caller's key."""
        if caller.rate_limit and not await self.allowance(caller, 1):
            raise rate_limited(caller)
        return caller

    async def allowance(self, caller: Caller, requests: int) -> int:
        """Count this many requests against the rate limit of the caller's key, and return how many it allows."""
        if not (caller.rate_limit and requests):
            return requests
        return max(0, min(requests, caller.rate_limit + requests - await self._keys.count(caller.key, requests)))

    def identify(self, headers: Headers) -> Caller:
        secret = _secret_in(headers.get("authorization", ""))
        if self._operator_key and _matches(secret, self._operator_key):
            return Caller(self._settings.project)
        if self._owner_key and _matches(secret, self._owner_key):
            return Caller(DEFAULT_PROJECT, "owner")
        if secret and (key := self._keys.find(secret)):
            return Caller(key.project, key.id, key.play_only, key.rate_limit)
        mode = self._settings.access
        # Some clients always send a dummy key. That is ignored until a key exists; after that, a wrong key is an error.
        if mode == "open" and (not secret or self._keys.is_empty()):
            return Caller(DEFAULT_PROJECT, visitor=True)
        if mode == "auto" and not self._owner_key and self._keys.is_empty():
            _check_local(headers)
            return Caller(DEFAULT_PROJECT, local=True)
        if secret:
            raise Unauthorized("invalid_key", "That API key is unknown or revoked.")
        detail = "This server needs an API key, as a Bearer token or a Basic password. `opsgym keys create` makes one."
        raise Unauthorized("key_required", detail)

    @property
    def keys_revision(self) -> int:
        """While this stays the same, so does what `identify` gives."""
        return self._keys.revision

    def has_keys(self) -> bool:
        return not self._keys.is_empty()

    def identify_worker(self, headers: Headers) -> Caller:
        token, lease = self._settings.worker_token, headers.get(_LEASE_HEADER, "")
        secret = _secret_in(headers.get("authorization", ""))
        if token and _matches(secret, token.get_secret_value()) and lease.isdecimal() and len(lease) < 10:
            return Caller("", lease=int(lease))
        raise Forbidden("workers_only", "Only a worker with the gateway's OPSGYM_WORKER_TOKEN may play a trial.")


def rate_limited(caller: Caller) -> Busy:
    return Busy("rate_limited", f"This key may make {caller.rate_limit:,} requests a second (rate_limit).")


def _secret_in(authorization: str) -> str:
    scheme, _, value = authorization.strip().partition(" ")
    if scheme.lower() == "basic":
        try:
            user, _, password = base64.b64decode(value.strip(), validate=True).decode().partition(":")
        except ValueError:
            return authorization
        return password or user
    return value.strip() if scheme.lower() == "bearer" else authorization


def _matches(given: str, secret: str) -> bool:
    return compare_digest(given.encode(), secret.encode())


def _check_local(headers: Headers) -> None:
    """A loopback connection is not enough: a local proxy or DNS rebinding can bring in remote requests."""
    host = headers.get("host", "localhost")
    name = host.partition("]")[0].lstrip("[") if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(name) or any(each in headers for each in _PROXY_HEADERS):
        detail = "A server without keys answers only to localhost, with no proxy. Make a key, or start it with --open."
        raise Forbidden("foreign_host", detail)


def _authenticator(request: Request) -> Authenticator:
    authenticator: Authenticator = request.state.context.authenticator
    return authenticator


async def any_key(request: Request) -> Caller:
    authenticator, caller = _authenticator(request), request.scope.get(_CALLER)
    if caller is None or caller.lease is not None:  # a worker's token is not an API key
        caller = authenticator.identify(request.headers)
    return await authenticator.charge(caller)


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
    caller: Caller | None = request.scope.get(_CALLER)
    return caller if caller and caller.lease is not None else _authenticator(request).identify_worker(request.headers)


async def any_key_or_worker(request: Request) -> Caller:
    return await (_worker if _LEASE_HEADER in request.headers else any_key)(request)


AnyKey = Annotated[Caller, Depends(any_key)]
FullKey = Annotated[Caller, Depends(_full_key)]
FullKeyOrVisitor = Annotated[Caller, Depends(_full_key_or_visitor)]
Worker = Annotated[Caller, Depends(_worker)]
AnyKeyOrWorker = Annotated[Caller, Depends(any_key_or_worker)]
