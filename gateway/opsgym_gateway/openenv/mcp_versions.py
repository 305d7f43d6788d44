"""MCP's protocol versions: which one a request speaks, and what each one adds to a request and a result."""

import base64
import re
from contextlib import suppress
from functools import cache
from importlib import metadata
from typing import Any

from starlette.datastructures import Headers

from opsgym.types import Json
from opsgym_gateway.openenv.mount import EnvMount

VERSION_HEADER = "MCP-Protocol-Version"
STATELESS = "2026-07-28"  # it has no `initialize` and no session
_WITH_HANDSHAKE = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_SUPPORTED = (STATELESS, *_WITH_HANDSHAKE)

_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
_SERVER_KEY = "io.modelcontextprotocol/serverInfo"
_BAD_PARAMS, _HEADER_MISMATCH, _UNSUPPORTED_VERSION = -32602, -32020, -32022

# Tools change only with an upgrade. The scope is private so that no shared cache serves them to a caller with no key.
CACHE_HINTS = {"ttlMs": 300_000, "cacheScope": "private"}


class ProtocolError(Exception):
    """A request that breaks the rules of its version. It is answered with HTTP 400."""

    def __init__(self, code: int, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.error = {"code": code, "message": message, **fields}


def version_of(headers: Headers, method: str, params: Json) -> str | None:
    """The request's version, or None if it names none, as OpenEnv's client and hosts before 2025-06-18 do."""
    meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
    in_header, in_meta = headers.get(VERSION_HEADER), meta.get(_VERSION_KEY)
    if None not in (in_header, in_meta):
        _require_match(VERSION_HEADER, in_header, in_meta)
    version = in_meta if in_header is None else in_header
    if version not in (None, *_SUPPORTED):
        requested = str(version)[:80]
        message = f"Unsupported protocol version {requested!r}. Choose from: {', '.join(_SUPPORTED)}."
        raise ProtocolError(_UNSUPPORTED_VERSION, message, data={"supported": _SUPPORTED, "requested": requested})
    if version == STATELESS and not method.startswith("notifications/"):
        if in_meta is None or not isinstance(meta.get(_CAPABILITIES_KEY), dict):
            raise ProtocolError(_BAD_PARAMS, f"params._meta must have {_VERSION_KEY} and {_CAPABILITIES_KEY}.")
        # A proxy may route by these headers, so the body must not ask for something else.
        _require_match(VERSION_HEADER, in_header, in_meta)
        _require_match("Mcp-Method", headers.get("Mcp-Method"), method)
        if method == "tools/call":
            _require_match("Mcp-Name", _decoded(headers.get("Mcp-Name")), params.get("name"))
    return version


def _require_match(header: str, in_header: str | None, in_body: Any) -> None:
    if in_header != in_body:
        raise ProtocolError(_HEADER_MISMATCH, f"The {header} header must be {str(in_body)[:80]!r}, as in the body.")


def _decoded(header: str | None) -> str | None:
    """A client sends a value that is not plain ASCII as =?base64?...?=."""
    if header and (encoded := re.fullmatch(r"=\?base64\?(.*)\?=", header)):
        with suppress(ValueError):
            return base64.b64decode(encoded[1], validate=True).decode()
    return header


def initialize_result(mount: EnvMount, wanted: Any) -> Json:
    agreed = wanted if wanted in _WITH_HANDSHAKE else _WITH_HANDSHAKE[0]
    return {"protocolVersion": agreed, "serverInfo": _server_info(mount.name), **_description(mount)}


def discover_result(mount: EnvMount) -> Json:
    return {"supportedVersions": _SUPPORTED, **_description(mount), **CACHE_HINTS}


def stateless_result(mount: EnvMount, result: Json) -> Json:
    return {"resultType": "complete", **result, "_meta": {_SERVER_KEY: _server_info(mount.name)}}


def _description(mount: EnvMount) -> Json:
    return {
        "capabilities": {"tools": {}},
        "instructions": f"{mount.env.description} Call start_episode for the rules, your task and the episode's id. "
        "Then act with the other tools, giving each that id, until a result says that the episode is over.",
    }


@cache
def _server_info(env: str) -> Json:
    return {"name": f"opsgym-{env}", "version": metadata.version("opsgym")}
