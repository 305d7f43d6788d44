"""While turns cannot be stored, a worker makes no model request, loses no reply, and later goes on by itself."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.support.api import Api, ok
from tests.support.model import completion
from tests.support.processes import PLAIN, wait_for

TRACKING = {"tasks": ["order_tracking"]}
READY_CACHE_SECONDS = 0.6  # a worker caches the answer of /ready for half a second
WATCH_SECONDS = 0.5  # how long a test watches for a model request that must not come


class Relay(BaseHTTPRequestHandler):
    """A proxy for the gateway that answers 429 to the paths that have `server.refusing` in them."""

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


@pytest.mark.parametrize(("path", "requests"), [("/internal/trials", 0), ("/steps", 1)])
def test_a_refused_project_waits_and_a_restart_repeats_no_model_request(api, stack, model, relay, path, requests):
    relay.refusing = path
    evaluation = api.submit("with-json", **TRACKING, episodes=1)
    wait_for(lambda: relay.refused > 2, "several refusals")
    assert relay.worker.stop() == 0
    assert len(model.requests) == requests
    assert stack.sql("SELECT status, failures FROM trials WHERE evaluation = %s", evaluation) == [("queued", 0)]

    stack["worker"].ensure_running()
    result = api.finished(evaluation)
    assert (result["summary"]["overall"]["mean_score"], result["spent"]["tokens"], len(model.requests)) == (1, 220, 2)


def test_no_request_is_made_while_episodes_cannot_be_stored(api, stack, model):
    full = "BEGIN RAISE EXCEPTION 'No space left on device' USING ERRCODE = 'disk_full'; END"
    stack.sql(f"CREATE FUNCTION disk_full() RETURNS trigger LANGUAGE plpgsql AS $${full}$$")
    stack.sql("CREATE TRIGGER disk_full BEFORE INSERT ON episodes EXECUTE FUNCTION disk_full()")
    try:
        ok(api.post(f"/v1/episodes/{api.start()}/end"))
        wait_for(lambda: api.get("/ready").status_code == 503, "the archiver to fail")
        time.sleep(READY_CACHE_SECONDS)
        evaluation = api.submit("with-json", **TRACKING, episodes=3)
        wait_for(lambda: ok(api.get(f"/v1/evaluations/{evaluation}"))["counts"]["running"] == 3, "the trials to start")
        time.sleep(WATCH_SECONDS)
        assert model.requests == []
    finally:
        stack.sql("DROP FUNCTION disk_full CASCADE")
    assert (api.finished(evaluation)["counts"]["completed"], len(model.requests)) == (3, 6)


def test_no_request_is_made_while_the_database_is_down(api, stack, model):
    episodes = []

    def stop_the_database(request):
        if len(model.requests) == 2:
            newest = "SELECT id FROM evaluations ORDER BY created_at DESC LIMIT 1"  # others may have running trials
            episodes.extend(stack.sql(f"SELECT episode_id FROM trials WHERE evaluation = ({newest})"))
            stack["postgres"].stop()
            time.sleep(READY_CACHE_SECONDS)
        return completion("Let me think.")

    model.script = stop_the_database
    evaluation = api.submit("with-json", **TRACKING, episodes=1, config={"max_steps": 3})
    wait_for(lambda: episodes and api.episode(episodes[0][0])["step_count"] >= 2, "the second step")
    time.sleep(WATCH_SECONDS)
    assert len(model.requests) == 2
    stack["postgres"].ensure_running()
    assert (api.finished(evaluation)["counts"]["completed"], len(model.requests)) == (1, 3)


def test_a_project_at_its_limit_of_live_episodes_plays_them_in_turn(serve, model):
    api = Api(serve(OPSGYM_MODELS=model.setting(), OPSGYM_MAX_LIVE_EPISODES=2).url)
    evaluation = api.finished(api.submit("with-json", **TRACKING, episodes=6))
    assert (evaluation["counts"]["completed"], len(model.requests)) == (6, 12)
