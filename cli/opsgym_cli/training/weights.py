"""Puts weights behind a loopback endpoint, so that they are evaluated exactly as any other model is."""

import hashlib
import json
import os
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from opsgym.paths import expanded
from opsgym.providers.errors import ContextOverflow
from opsgym.settings import ModelEndpoint
from opsgym.training.config import require_extra
from opsgym.types import Json

_KEY_VARIABLE = "OPSGYM_HOSTED_KEY"


def digest(source: str) -> str:
    """Of a folder's weights, so that a retrained adapter never passes for the old one."""
    if not (folder := expanded(source)).is_dir():
        return "hub"
    whole = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:12]


def identity(source: str) -> str:
    folder = expanded(source)
    return f"{folder.resolve() if folder.is_dir() else source}@{digest(source)}"


def source_of(endpoint: ModelEndpoint) -> str | None:
    """The weights behind a stored endpoint, if a command hosted them."""
    return endpoint.model.rpartition("@")[0] if endpoint.api_key_env == _KEY_VARIABLE else None


@contextmanager
def hosted(source: str) -> Iterator[ModelEndpoint]:
    require_extra()
    from opsgym.providers.local import LocalModel

    with answering(LocalModel(source).complete, identity(source)) as endpoint:
        yield endpoint


@contextmanager
def answering(complete: Callable[[Json], Json], model: str) -> Iterator[ModelEndpoint]:
    key = os.environ.setdefault(_KEY_VARIABLE, secrets.token_hex(16))

    class Handler(BaseHTTPRequestHandler):
        timeout = 10  # for each read: one idle connection would hold up the only thread

        def do_POST(self) -> None:
            status, body = self._answer()
            self.send_response(status)
            self.send_header("Content-Length", str(len(data := json.dumps(body).encode())))
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(data)

        def _answer(self) -> tuple[int, Json]:
            if not secrets.compare_digest(self.headers.get("Authorization", "").encode(), f"Bearer {key}".encode()):
                return 401, {"error": "This endpoint is for the command that started it."}
            try:
                return 200, complete(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            except ContextOverflow as overflow:
                return 400, {"error": str(overflow)}
            except Exception as fault:  # such as running out of memory, which no retry mends
                return 424, {"error": repr(fault)}

        def log_message(self, *arguments: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), name="weights", daemon=True).start()
        try:
            yield ModelEndpoint(
                base_url=f"http://127.0.0.1:{server.server_port}",
                model=model,
                api_key_env=_KEY_VARIABLE,
                actions="json",
                response_format=False,
                max_concurrency=1,
                timeout_seconds=3600,
            )
        finally:
            server.shutdown()
