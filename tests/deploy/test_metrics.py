import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.api import TELL, TRACK, Api, ok, problem
from tests.support.model import in_turn
from tests.support.processes import PLAIN, free_port, wait_for
from tests.support.sockets import Socket


class Scrape:
    def __init__(self, url):
        response = httpx.get(f"{url}/metrics", timeout=30, **PLAIN).raise_for_status()
        self.samples = [each for family in text_string_to_metric_families(response.text) for each in family.samples]

    def __call__(self, name, **labels):
        """The sum of the series that match, or None if there is none."""
        found = [
            each for each in self.samples if each.name == f"opsgym_{name}" and labels.items() <= each.labels.items()
        ]
        return sum(each.value for each in found) if found else None


def worker_url(stack):
    return f"http://127.0.0.1:{stack['worker'].command[-1]}"


def test_a_gateway_counts_each_step_once_whatever_its_protocol(serve):
    server = serve()
    with Api(server.url) as api, Socket(server.url) as socket:
        episode = api.start()
        assert ok(api.step(episode, TRACK, 1)) == ok(api.step(episode, TRACK, 1))
        problem(api.step(episode, TELL, 1), 409, "step_taken")
        socket.refused("step", TRACK)
        socket.reset()
        socket.step(TRACK)
        now = Scrape(server.url)
    assert now("step_seconds_count", env="logistics") == 2 and 0 < now("step_seconds_sum") < 60
    assert (now("sockets"), now("socket_errors_total", status="409"), now("live_episodes")) == (1, 1, 2)
    steps = {each.labels.get("route") for each in now.samples if "steps" in each.labels.get("route", "")}
    assert [now("request_seconds_count", route=route, status=code) for route in steps for code in ("200", "409")] == [
        2,
        1,
    ]
    wait_for(lambda: Scrape(server.url)("sockets") == 0, "the socket count to fall")


def test_callers_cannot_make_new_series(local):
    def routes_after(word):
        for method in ("GET", "POST", word.upper()):
            for path in (
                "/X",
                "/v1/episodes/X",
                "/v1/episodes/X/steps",
                "/envs/X/health",
                "/envs/triage/X",
                "/static/X",
            ):
                httpx.request(method, local.url + path.replace("X", word), **PLAIN)
        return {each.labels.get("route") for each in Scrape(local.url).samples} | {"GET /metrics"}

    assert routes_after("purge") == routes_after("merge")


def test_metrics_need_a_key_of_the_monitoring_project(stack, api):
    problem(httpx.get(f"{stack.bare_url}/metrics", **PLAIN), 401, "key_required")
    problem(api.get("/metrics"), 403, "monitoring_only")
    now = Scrape(stack.monitored(stack.url))
    assert now("dependency_up") == 6 and 0 < now("redis_used_bytes") < now("redis_max_bytes")


def test_an_open_server_keeps_its_metrics_from_callers_with_no_key_once_it_has_projects(serve, cli):
    url = f"{serve('--open').url}/metrics"
    assert httpx.get(url, **PLAIN).status_code == 200
    cli("keys", "create", "--project", "other")
    wait_for(lambda: httpx.get(url, **PLAIN).status_code == 403, "the refusal")


def test_the_backlog_shows_while_no_worker_runs(stack, api):
    stack["worker"].stop()
    url = stack.monitored(stack.url)
    before, episode = Scrape(url), api.start()
    ok(api.post(f"/v1/episodes/{episode}/end", json={}))
    evaluation = api.submit("baseline", tasks=["order_tracking"], episodes=3)
    now = Scrape(url)
    assert [now(name) - before(name) for name in ("outbox_episodes", "waiting_trials")] == [1, 3]
    wait_for(lambda: Scrape(url)("outbox_age_seconds") > now("outbox_age_seconds") + 0.1, "the outbox to age")

    stack["worker"].ensure_running()
    api.finished(evaluation)
    wait_for(lambda: Scrape(url)("outbox_episodes") == 0, "the outbox to empty")
    after = Scrape(url)
    assert after("outbox_age_seconds") == 0 and after("waiting_trials") <= before("waiting_trials")


def test_what_cannot_be_read_is_marked_down_and_not_reported_as_zero(stack, another):
    nowhere = stack.variables("gateway")["OPSGYM_DATABASE_URL"].rpartition(":")[0] + f":{free_port()}/opsgym"
    now = Scrape(stack.monitored(another("gateway", OPSGYM_DATABASE_URL=nowhere).url))
    assert [now("dependency_up", dependency=name) for name in ("database", "redis", "crm")] == [0, 1, 1]
    assert now("waiting_trials") is None and now("live_episodes") is not None


def test_a_worker_counts_each_request_to_a_model_by_its_outcome(stack, api, model):
    model.script = in_turn((429, {}), (500, {}))
    before = Scrape(worker_url(stack))
    assert api.finished(api.submit("priced", tasks=["order_tracking"], episodes=1))["status"] == "completed"
    now = Scrape(worker_url(stack))

    def rise(name, **labels):
        return round(now(name, model="priced", **labels) - before(name, model="priced", **labels), 9)

    assert [rise("model_requests_total", outcome=each) for each in ("ok", "throttled", "down")] == [2, 1, 1]
    assert [rise("model_tokens_total", kind=each) for each in ("prompt", "completion")] == [200, 20]
    assert (rise("model_cost_total"), rise("model_seconds_count")) == (0.0006, 2)
