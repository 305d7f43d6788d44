"""A worker buys no turn that cannot be stored, keeps those that it has bought, and goes on by itself."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.support.api import Api, ok
from tests.support.model import completion
from tests.support.processes import PLAIN, wait_for

TRACKING = {"tasks": ["order_tracking"]}
TRUSTED_SECONDS = 0.6  # a worker trusts an answer of /ready for half a second


class Relay(BaseHTTPRequestHandler):
    """Stands before the gateway, and answers 429 to the paths that have `server.refusing` in them."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.refusing and self.server.refusing in self.path:
            self.server.refused += 1
            reply = httpx.Response(429, json={"code": "over_share", "detail": "The project is over its share."})
        else:
            url = self.server.gateway + self.path
            reply = httpx.request(self.command, url, content=body, headers=dict(self.headers), **PLAIN)
        self.send_response(reply.status_code)
        self.end_headers()
        self.wfile.write(reply.content)

    do_GET = do_PUT = do_POST = relay

    def log_message(self, *args):
        pass


@pytest.fixture
def relay(stack, another):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.gateway, server.refusing, server.refused = stack.bare_url, None, 0
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        stack["worker"].stop()
        server.worker = another("worker", OPSGYM_GATEWAY_URL=f"http://127.0.0.1:{server.server_port}")
        yield server
        server.worker.stop()
        server.shutdown()


@pytest.mark.parametrize(("path", "bought"), [("/internal/trials", 0), ("/steps", 1)])
def test_a_project_that_is_refused_waits_and_even_a_restart_buys_no_turn_again(api, stack, model, relay, path, bought):
    relay.refusing = path
    evaluation = api.submit("with-json", **TRACKING, episodes=1)
    wait_for(lambda: relay.refused > 2, "several refusals")
    assert relay.worker.stop() == 0
    assert len(model.requests) == bought
    assert stack.sql("SELECT status, failures FROM trials WHERE evaluation = %s", evaluation) == [("queued", 0)]

    stack["worker"].ensure_running()
    result = api.finished(evaluation)
    assert (result["summary"]["overall"]["mean_score"], result["spent"]["tokens"], len(model.requests)) == (1, 220, 2)


def test_no_request_is_made_while_episodes_cannot_be_stored(api, stack, model):
    full = "BEGIN RAISE EXCEPTION 'No space left on device' USING ERRCODE = 'disk_full'; END"
    stack.sql(f"CREATE FUNCTION disk_full() RETURNS trigger LANGUAGE plpgsql AS $${full}$$")
    stack.sql("CREATE TRIGGER disk_full BEFORE INSERT ON episodes EXECUTE FUNCTION disk_full()")
    try:
        waits = stack["worker"].log.read_text().count("Model requests wait")
        ok(api.post(f"/v1/episodes/{api.start()}/end"))
        wait_for(lambda: api.get("/ready").status_code == 503, "the archiver to fail")
        time.sleep(TRUSTED_SECONDS)
        evaluation = api.submit("with-json", **TRACKING, episodes=3)
        wait_for(lambda: stack["worker"].log.read_text().count("Model requests wait") > waits, "the worker to wait")
        assert model.requests == []
    finally:
        stack.sql("DROP FUNCTION disk_full CASCADE")
    assert (api.finished(evaluation)["counts"]["completed"], len(model.requests)) == (3, 6)


def test_no_request_is_made_while_the_database_is_down(api, stack, model):
    def stop_the_database(request):
        if len(model.requests) == 2:
            stack["postgres"].stop()
            time.sleep(TRUSTED_SECONDS)
        return completion("Let me think.")

    model.script, waits = stop_the_database, stack["worker"].log.read_text().count("Model requests wait")
    evaluation = api.submit("with-json", **TRACKING, episodes=1, config={"max_steps": 3})
    wait_for(lambda: stack["worker"].log.read_text().count("Model requests wait") > waits, "the worker to wait")
    assert len(model.requests) == 2
    stack["postgres"].ensure_running()
    assert (api.finished(evaluation)["counts"]["completed"], len(model.requests)) == (1, 3)


def test_a_project_at_its_limit_of_live_episodes_plays_them_in_turn(serve, model):
    api = Api(serve(OPSGYM_MODELS=model.setting(), OPSGYM_MAX_LIVE_EPISODES=2).url)
    evaluation = api.finished(api.submit("with-json", **TRACKING, episodes=6))
    assert (evaluation["counts"]["completed"], len(model.requests)) == (6, 12)
