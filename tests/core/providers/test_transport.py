"""Reaching an endpoint: its URL, keys, headers, proxy and authority, and the limits on time and size."""

import gzip
import logging
import ssl
import threading
import tracemalloc
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from opsgym.errors import InvalidInput
from opsgym.providers.errors import ConfigurationError, OversizeReply, ProviderUnavailable
from opsgym.providers.network import proxy_for
from opsgym.providers.transport import MAX_REPLY_BYTES
from opsgym.settings import ModelEndpoint
from opsgym.validation import parse
from tests.support.model import KEY, ScriptedModel, in_turn

each_sdk = pytest.mark.parametrize("api", ["chat", "messages"])
AZURE = "https://mine.openai.azure.com"
SECRET = "a-very-secret-value"


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("OWN_KEY", KEY)
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file", "requests_ca_bundle"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@contextmanager
def answering(pieces, status=200, **headers):
    """A server that sends these bytes as its one answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            with suppress(ConnectionError):
                for piece in pieces:
                    self.wfile.write(piece)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"


def slowly(pieces, seconds):
    for piece in pieces:
        threading.Event().wait(seconds)
        yield piece


@pytest.mark.parametrize(
    ("api", "base_url", "url"),
    [
        ("chat", "https://host/v1/chat/completions", "https://host/v1/chat/completions"),
        ("responses", "https://host/v1/", "https://host/v1/responses"),
        ("messages", "https://host", "https://host/v1/messages"),
        ("messages", "https://host/anthropic/v1", "https://host/anthropic/v1/messages"),
        ("chat", AZURE, f"{AZURE}/openai/v1/chat/completions"),
        ("responses", f"{AZURE}/openai/v1", f"{AZURE}/openai/v1/responses"),
        (
            "chat",
            f"{AZURE}/?api-version=2024-10-21",
            f"{AZURE}/openai/deployments/m/chat/completions?api-version=2024-10-21",
        ),
        (
            "chat",
            f"{AZURE}/openai/deployments/d?api-version=1",
            f"{AZURE}/openai/deployments/d/chat/completions?api-version=1",
        ),
        ("responses", f"{AZURE}/openai/deployments/d?api-version=1", f"{AZURE}/openai/responses?api-version=1"),
    ],
)
def test_the_route_is_added_to_the_base_url(api, base_url, url):
    assert ModelEndpoint(base_url=base_url, model="m", api=api).url() == url


def test_a_key_is_sent_in_its_providers_header(model, ask):
    ask(api_key_env="OWN_KEY")
    assert [model.last_headers[name] for name in ("authorization", "api-key", "x-api-key")] == [
        f"Bearer {KEY}",
        None,
        None,
    ]
    ask(api_key_env="OWN_KEY", api="messages")
    assert model.last_headers["x-api-key"] == KEY
    ask(api_key_env="OWN_KEY", base_url=model.url.replace("/v1", "?api-version=2024-10-21"))
    assert model.last_headers["api-key"] == KEY
    assert model.last_path == "/openai/deployments/scripted/chat/completions?api-version=2024-10-21"
    ask(base_url=model.url.replace("//", "//me:pass@"))
    assert model.last_headers["authorization"] == "Basic bWU6cGFzcw=="


@each_sdk
@pytest.mark.parametrize("key", [None, "OWN_KEY"])
def test_an_sdk_takes_nothing_from_the_environment(model, ask, monkeypatch, api, key):
    for sdk in ("OPENAI", "ANTHROPIC"):
        for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID", "PROFILE"):
            monkeypatch.setenv(f"{sdk}_{name}", SECRET)
        monkeypatch.setenv(f"{sdk}_BASE_URL", f"{model.url}/{SECRET}")
        names = ("X-Other", "Authorization", "X-Api-Key", "Accept", "User-Agent", "Anthropic-Beta")
        monkeypatch.setenv(f"{sdk}_CUSTOM_HEADERS", "\n".join(f"{name}: {SECRET}" for name in names))
    ask(api=api, api_key_env=key)
    assert SECRET not in f"{model.last_path} {model.last_headers}"
    assert model.last_headers["authorization"] == (key and f"Bearer {KEY}")


@each_sdk
def test_a_headers_value_is_sent_and_never_shown(model, connect, ask, caplog, api):
    caplog.set_level(logging.DEBUG)
    endpoint = connect(api=api, extra_headers=[f"X-Gateway: Token {SECRET}"], base_url=f"{model.url}?key=in-the-query")
    model.script = in_turn((401, {"error": f"{SECRET} and in-the-query are not known"}))
    with pytest.raises(ConfigurationError) as caught:
        ask(endpoint)
    assert model.last_headers["x-gateway"] == f"Token {SECRET}"
    assert SECRET not in f"{caught.value} {caplog.text} {endpoint.config!r} {endpoint.config.model_dump_json()}"
    assert "in-the-query" not in f"{caught.value} {caplog.text}"


@pytest.mark.parametrize("headers", [[SECRET], {"X-A": f"{SECRET}\r\nX-B: b"}, {f"Bearer {SECRET}": "a"}, SECRET])
def test_a_bad_header_is_refused_and_not_repeated(headers):
    with pytest.raises(InvalidInput, match="extra_headers") as caught:
        parse(ModelEndpoint, {"base_url": AZURE, "model": "m", "extra_headers": headers}, "model")
    assert SECRET not in str(caught.value)


@each_sdk
def test_a_redirect_is_not_followed(model, ask, api):
    model.script = in_turn((307, {}, {"Location": f"{model.url}/elsewhere/chat/completions"}))
    with pytest.raises(ConfigurationError):
        ask(api=api, api_key_env="OWN_KEY")
    assert len(model.requests) == 1


@each_sdk
def test_a_dropped_connection_is_an_outage_and_no_timeout(model, ask, api):
    model.script = in_turn((None, None))
    with pytest.raises(ProviderUnavailable) as caught:
        ask(api=api)
    assert not caught.value.timed_out


@each_sdk
def test_a_proxy_needs_no_scheme(model, ask, monkeypatch, api):
    monkeypatch.setenv("http_proxy", f"me:pass@127.0.0.1:{model.server_port}")
    ask(api=api, base_url="http://model.invalid/v1")
    assert model.last_path.startswith("http://model.invalid/v1/")
    assert model.last_headers["proxy-authorization"] == "Basic bWU6cGFzcw=="


@pytest.mark.parametrize(
    ("given", "url", "proxy"),
    [
        ({"all_proxy": "proxy.invalid"}, "https://model.invalid", "http://proxy.invalid:1080"),
        ({"HTTPS_PROXY": "https://proxy.invalid/"}, "https://model.invalid", "https://proxy.invalid"),
        ({"http_proxy": "proxy.invalid:1"}, "https://model.invalid", None),
        ({"all_proxy": "proxy.invalid:1"}, "http://localhost:8080", None),
        ({"all_proxy": "proxy.invalid:1", "no_proxy": "a, .model.invalid"}, "http://eu.model.invalid:8080", None),
        ({"all_proxy": "proxy.invalid:1", "no_proxy": "a,192.0.2.0/24"}, "http://192.0.2.7", None),
    ],
)
def test_the_proxy_variables_are_read_as_curl_does(monkeypatch, given, url, proxy):
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    assert proxy_for(url) == proxy


def test_a_private_authority_is_trusted_only_if_a_variable_names_it(ask, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(path := tmp_path / "ca.pem")
    with ScriptedModel(tls) as server:
        with pytest.raises(ProviderUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
            ask(base_url=server.url)
        for name, api in (("REQUESTS_CA_BUNDLE", "chat"), ("SSL_CERT_FILE", "messages")):
            monkeypatch.setenv(name, str(tmp_path / "missing"))
            with pytest.raises(ConfigurationError, match=name):
                ask(base_url=server.url, api=api)
            monkeypatch.setenv(name, str(path))
            assert ask(base_url=server.url, api=api)[0].content
            monkeypatch.delenv(name)
        server.shutdown()


def test_a_plain_reply_that_only_drips_times_out(ask):
    with answering(slowly([b"\n"] * 500, 0.02)) as url, pytest.raises(ProviderUnavailable) as caught:
        ask(base_url=url, timeout_seconds=0.3)
    assert caught.value.timed_out


def test_the_timeout_bounds_only_the_silence_of_a_stream(ask):
    word, end = b'data: {"choices": [{"delta": {"content": "\xc3\xa9"}}]}\n\n', b"data: [DONE]"
    halves = [word[:-8], word[-8:]] * 15  # each is split inside a character
    with answering(slowly([*halves, end], 0.05), Content_Type="text/event-stream") as url:
        turn, usage = ask(base_url=url, stream=True, timeout_seconds=1)
    assert turn.content == "é" * 15 and usage.seconds > 1
    with (
        answering(slowly([word], 5), Content_Type="text/event-stream") as url,
        pytest.raises(ProviderUnavailable) as caught,
    ):
        ask(base_url=url, stream=True, timeout_seconds=0.1)
    assert caught.value.timed_out


@each_sdk
@pytest.mark.parametrize(
    ("status", "headers"),
    [(200, {}), (500, {}), (200, {"Content_Encoding": "gzip"}), (200, {"Content_Type": "text/event-stream"})],
)
def test_a_huge_reply_is_dropped_early(connect, ask, api, status, headers):
    megabyte = b"x" * 2**20
    pieces = [gzip.compress(megabyte * 40, 1)] if "Content_Encoding" in headers else [megabyte] * 40
    with answering(pieces, status, **headers) as url:
        endpoint = connect(api=api, base_url=url)
        tracemalloc.start()
        try:
            with pytest.raises(OversizeReply):
                ask(endpoint)
            assert tracemalloc.get_traced_memory()[1] < 2 * MAX_REPLY_BYTES
        finally:
            tracemalloc.stop()
