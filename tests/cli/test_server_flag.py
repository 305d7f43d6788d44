"""Which server a command talks to, and whether that server is sent the API key."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

ONE = ("eval", "logistics", "--task", "order_tracking", "--episodes", "1")


@pytest.fixture
def other_server():
    """A server that records each request's key, and answers 404."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.keys.append(self.headers["Authorization"])
            self.send_error(404)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["ENV_BASE_URL", "OPENENV_BASE_URL"])
def test_the_api_key_goes_only_to_url_or_opsgym_url(cli, write_dotenv, other_server, name):
    def key_sent(*flags, **variables):
        cli("episodes", "list", *flags, status=1, OPSGYM_API_KEY="mine", **variables)
        return other_server.keys.pop()

    assert key_sent(**{name: other_server.url}) is None
    write_dotenv(**{name: other_server.url})
    assert key_sent() is None
    assert key_sent("--url", other_server.url) == key_sent(OPSGYM_URL=other_server.url) == "Bearer mine"


def test_a_hint_does_not_turn_openenvs_variable_into_a_url_that_gets_the_key(cli, local):
    assert "--url" not in cli(*ONE, ENV_BASE_URL=local.url).stdout.split("Its episodes: ")[1]
    assert "--url" in cli(*ONE, OPSGYM_URL=local.url).stdout.split("Its episodes: ")[1]
