import asyncio
import gzip
import threading
import tracemalloc
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from opsgym.providers.endpoint import MAX_REPLY_BYTES, Endpoint
from opsgym.providers.errors import (
    ConfigurationError,
    ContextOverflow,
    OversizeReply,
    ProviderUnavailable,
    error_for_response,
)
from opsgym.settings import ModelEndpoint

BUDGET = "'max_tokens' is too large: 16000. This model's maximum context length is 8192 tokens"
REQUEST = {"messages": [{"role": "user", "content": "Hello"}]}


def ask(config):
    async def once():
        endpoint = Endpoint(config)
        try:
            return await endpoint.ask(REQUEST)
        finally:
            await endpoint.close()

    return asyncio.run(once())


@pytest.mark.parametrize(
    ("status", "words", "first_turn", "whose"),
    [
        (400, "the request exceeds the available context size", True, ContextOverflow),
        (400, "The prompt (length 4200) is longer than the maximum model length of 4096", False, ContextOverflow),
        (400, BUDGET, False, ContextOverflow),
        (400, BUDGET, True, ConfigurationError),
        (500, "failed to load model: not enough memory for the requested context size", True, ProviderUnavailable),
        (429, "over the maximum number of tokens for a minute", False, ProviderUnavailable),
        (400, "temperature is not supported", False, ConfigurationError),
        (301, "", True, ConfigurationError),
    ],
)
def test_whose_fault_an_error_is(status, words, first_turn, whose):
    assert type(error_for_response(httpx.Response(status), words, first_turn=first_turn)) is whose


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After-Ms": "1500", "Retry-After": "2"}, 1.5),
        ({"Retry-After": "Fri, 31 Dec 2999 23:59:59 GMT"}, 300),
        ({"Retry-After": "Thu, 01 Jan 1970 00:00:01 GMT"}, 0),
        ({"Retry-After": "soon"}, 0),
    ],
)
def test_retry_after_is_read_in_each_of_its_forms(headers, seconds):
    assert error_for_response(httpx.Response(429, headers=headers), "", first_turn=True).retry_after == seconds


def test_a_reply_that_only_drips_times_out():
    class Drip(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_response(200)
            self.end_headers()
            with suppress(ConnectionError):
                for _ in range(500):
                    self.wfile.write(b"\n")
                    threading.Event().wait(0.02)

    with HTTPServer(("127.0.0.1", 0), Drip) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        with pytest.raises(ProviderUnavailable, match="in time"):
            ask(ModelEndpoint(base_url=url, model="m", timeout_seconds=0.3))


@pytest.mark.parametrize(("status", "encoding"), [(200, "identity"), (200, "gzip"), (500, "identity")])
def test_a_huge_reply_is_dropped_early_and_not_retried(status, encoding):
    megabyte = b"x" * 2**20
    pieces = [gzip.compress(megabyte * 100, 1)] if encoding == "gzip" else [megabyte] * 100

    class Flood(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("Content-Encoding", encoding)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.writelines(pieces)

    with HTTPServer(("127.0.0.1", 0), Flood) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        config = ModelEndpoint(base_url=f"http://127.0.0.1:{server.server_port}", model="m")
        tracemalloc.start()
        try:
            with pytest.raises(OversizeReply):
                ask(config)
            assert tracemalloc.get_traced_memory()[1] < 2 * MAX_REPLY_BYTES
        finally:
            tracemalloc.stop()
