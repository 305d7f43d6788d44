"""Serves local weights as an OpenAI-compatible endpoint on the loopback address.

The worker then needs no second way to call a model, so retries, caps and resuming work as for any other.
"""

import hashlib
import json
import os
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from opsgym.paths import expanded
from opsgym.providers.errors import ContextOverflow
from opsgym.settings import ModelEndpoint
from opsgym.training.config import require_extra
from opsgym.training.folders import actions_of
from opsgym.types import Json

_KEY_VARIABLE = "OPSGYM_HOSTED_KEY"
_REQUESTS_AT_ONCE = 16


def digest(source: str) -> str:
    """Hashes a folder's weights, so that a retrained adapter is never mistaken for the old one."""
    if not (folder := expanded(source)).is_dir():
        return "hub"
    combined = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            combined.update(hashlib.file_digest(file, "sha256").digest())
    return combined.hexdigest()[:12]


def identity(source: str) -> str:
    folder = expanded(source)
    return f"{folder.resolve() if folder.is_dir() else source}@{digest(source)}"


def source_of(endpoint: ModelEndpoint) -> str | None:
    """Returns the weights behind a stored endpoint, if a command served them."""
    return endpoint.model.rpartition("@")[0] if endpoint.api_key_env == _KEY_VARIABLE else None


@contextmanager
def serve_weights(source: str) -> Iterator[ModelEndpoint]:
    require_extra()
    from opsgym.providers.local import LocalModel

    actions = actions_of(expanded(source))
    with serve_completions(LocalModel(source, native_tools=actions == "tools").complete, identity(source)) as endpoint:
        yield endpoint.model_copy(update={"actions": actions})


@contextmanager
def serve_completions(complete: Callable[[Json], Json], model: str) -> Iterator[ModelEndpoint]:
    key = os.environ.setdefault(_KEY_VARIABLE, secrets.token_hex(16))

    class Handler(BaseHTTPRequestHandler):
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
            except Exception as error:  # such as running out of memory, which a retry would not fix
                return 422, {"error": repr(error)}

        def log_message(self, *arguments: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = _REQUESTS_AT_ONCE

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), name="weights", daemon=True).start()
        try:
            yield ModelEndpoint(
                base_url=f"http://127.0.0.1:{server.server_port}",
                model=model,
                api_key_env=_KEY_VARIABLE,
                actions="json",
                response_format=False,
                max_concurrency=_REQUESTS_AT_ONCE,
                timeout_seconds=3600,
            )
        finally:
            server.shutdown()
