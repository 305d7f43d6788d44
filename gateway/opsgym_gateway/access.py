"""Decides who is calling, and lets them in or not."""

import base64
from secrets import compare_digest

from starlette.datastructures import Headers

from opsgym.errors import Forbidden, Unauthorized
from opsgym.http import is_loopback
from opsgym.settings import Settings
from opsgym.types import DEFAULT_PROJECT
from opsgym_gateway.caller import Caller
from opsgym_storage.redis.key_cache import ApiKeyCache

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


class Access:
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
