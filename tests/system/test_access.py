import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed

from opsgym import registry
from tests.support.api import TELL, TRACK, Api, ok, problem
from tests.support.sockets import Host, Socket, StatelessHost

PUBLIC = re.compile(r"(/envs/.+)?/(health|ready|metadata|schema)")
# These routes give every project the same reply, or create an episode or session for the caller.
NOT_PER_PROJECT = re.compile(
    r"/v1/server|/v1/envs.*|.*/(rules|tasks|validate|list_environments|splits|num_tasks|task|task_range)"
)
CREATING = (
    "/v1/episodes",
    "/v1/evaluations",
    "/v1/starts",
    "/v1/steps",
    "/v1/datasets",
    "/v1/datasets/preview",
)  # test_batches.py checks their items
EMPTY_REPLIES = {
    **{("get", f"/v1/{name}"): b'{"items":[],"next_cursor":null}' for name in ("episodes", "evaluations")},
    **{("get", f"/v1/{name}"): b'{"items":[],"rules":{}}' for name in ("aggregates", "failures", "leaderboard")},
    ("get", "/v1/datasets"): b'{"items":[],"max_bytes":67108864}',
    ("get", "/v1/export"): b"",
    ("delete", "/v1/episodes"): b'{"deleted":true,"episodes":0,"evaluations":0,"kept_active":0,"kept_partial":0}',
}
IGNORED_CLAIMS = {("post", "/v1/claims/renew"): b'{"claims":[]}', ("post", "/v1/claims/release"): b""}


def client(stack, key=None):
    api = Api(stack.bare_url)
    api.headers.update({"Authorization": f"Bearer {key}"} if key else {})
    return api


@pytest.fixture(scope="module")
def keys(deployed):
    flags = {"other": ["--project", "other"], "play": ["--play-only"], "revoked": [], "slow": ["--rate-limit", "3"]}
    with ThreadPoolExecutor() as pool:
        made = dict(zip(flags, pool.map(lambda each: deployed.new_key(*each), flags.values()), strict=True))
    ok(client(deployed, made["revoked"]["key"]).get("/v1/episodes"))
    deployed.keys("revoke", made["revoked"]["id"])
    return {name: key["key"] for name, key in made.items()}


def bases():
    for name in registry.names():
        yield from ((name, f"/envs/{name}{path and '/'}{path}") for path in ("", *registry.find(name).presets))


def routes(api):
    """(environment, method, path) of everything in the OpenAPI documents, and of the one route that is in none."""
    yield "logistics", "put", "/internal/trials/{id}"
    for env, base in [("logistics", ""), *bases()]:
        for path, methods in ok(api.get(f"{base}/openapi.json"))["paths"].items():
            yield from ((env, method, base + path) for method in methods if not PUBLIC.fullmatch(base + path))


def test_an_mcp_host_cannot_name_another_projects_episode(stack, api, keys):
    episode, url = api.start(), stack.url.replace(stack.key, keys["other"])
    for host in (Host(url), StatelessHost(url)):
        for tool, parameters in ((TRACK["tool"], TRACK["parameters"]), ("end_episode", {})):
            theirs, missing = (host.call(tool, parameters | {"episode": each}) for each in (episode, "0" * 32))
            assert theirs["isError"] and str(theirs).replace(episode, "0" * 32) == str(missing)
    assert (api.episode(episode)["step_count"], api.episode(episode)["ending"]) == (0, None)


def test_no_key_a_revoked_key_and_another_projects_key_get_nothing(stack, api, keys):
    evaluation = api.submit("noop", tasks=["order_tracking"], episodes=1)
    api.finished(evaluation)
    judging = ok(api.post(f"/v1/evaluations/{evaluation}/judge", json={"model": "priced"}))["id"]
    episodes = {env: api.start(None, env=env) for env in registry.names()}
    before, session = [api.episode(each) for each in episodes.values()], Host(stack.url).headers["Mcp-Session-Id"]
    external = api.submit("mine", external={"digest": "1"}, tasks=["order_tracking"], episodes=2)
    claim = ok(api.post("/v1/claims", json={"evaluation": external, "seconds": 600}))["items"][0]["id"]

    def send(caller, env, method, path):
        ids = {"evaluations": evaluation, "judgings": judging, "claims": claim}
        own = next((each for kind, each in ids.items() if kind in path), episodes[env])
        bodies = {
            "claims": {"evaluation": external},
            "renew": {"claims": [claim]},
            "release": {"claims": [claim]},
            "steps": {"action": TRACK},
            "step": {"action": TRACK},
            "reset": {"resume": own},
            "judge": {"model": "priced"},
            "mcp": {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
        }
        headers = {"X-Episode-Id": own, "Mcp-Session-Id": session}
        url = path.format(id=own, env=env, name=env) + f"?a={evaluation}&b=noop" * path.endswith("compare")
        url += "?all=true&confirm=true" * ((method, path) == ("delete", "/v1/episodes"))
        return caller.request(method, url, json=bodies.get(path.rpartition("/")[2]), headers=headers)

    walked, unauthorised = list(routes(api)), [client(stack), client(stack, keys["revoked"])]
    other = client(stack, keys["other"])
    assert len(walked) > 100
    for env, method, path in walked:
        refusal = 403 if "internal" in path else 401
        assert [send(each, env, method, path).status_code for each in unauthorised] == [refusal] * 2, path
        if not NOT_PER_PROJECT.fullmatch(path) and not (method == "post" and path in CREATING):
            response = send(other, env, method, path)
            empty = (EMPTY_REPLIES | IGNORED_CLAIMS).get((method, path))
            assert response.status_code in (403, 404) or response.content == empty, path
    assert other.episodes(evaluation=evaluation) == []
    assert ok(other.delete("/v1/episodes", params={"evaluation": evaluation, "confirm": True}))["evaluations"] == 0
    assert api.finished(evaluation)["counts"]["completed"] == 1
    assert ok(api.post("/v1/claims/renew", json={"claims": [claim]})) == {"claims": [claim]}
    api.cancel_evaluations()

    for env, base in bases():
        for key, reason in (
            (None, "key_required"),
            (keys["revoked"], "invalid_key"),
            (keys["other"], "unknown_episode"),
        ):
            with Socket(
                stack.bare_url, f"{base}/ws", additional_headers={"Authorization": f"Bearer {key or ''}"}
            ) as socket:
                assert socket.refused("reset", {"resume": episodes[env]}) == ("SESSION_ERROR", reason)
    assert [api.episode(each) for each in episodes.values()] == before


def test_an_evaluation_and_its_episodes_belong_to_the_project_that_queued_it(stack, api, keys):
    other = client(stack, keys["other"])
    evaluation = other.submit("reference", tasks=["order_tracking"], episodes=2)
    assert other.finished(evaluation)["summary"]["overall"]["mean_score"] == 1
    assert (len(other.episodes(evaluation=evaluation)), api.episodes(evaluation=evaluation)) == (2, [])
    assert ok(other.delete("/v1/episodes", params={"evaluation": evaluation, "confirm": True}))["episodes"] == 2


def test_two_projects_can_use_one_idempotency_key(stack, api, keys):
    def start(caller):
        return ok(caller.post("/v1/episodes", json={"env": "logistics"}, headers={"Idempotency-Key": "1"}))["id"]

    assert start(api) == start(api) != start(client(stack, keys["other"]))


def test_a_play_only_key_can_play_and_cannot_read_the_history(stack, api, keys):
    player, episode = client(stack, keys["play"]), api.start()
    ok(player.step(own := player.start(), TRACK))
    ok(player.post(f"/v1/episodes/{own}/end"))
    assert ok(player.get(f"/v1/episodes/{own}/solution")) == {"solution": None}
    assert [ok(player.step(episode, action))["reward"] for action in (TRACK, TELL)] == [0.5, 1.85]
    for method, path in [
        ("GET", f"/v1/episodes/{episode}"),
        ("POST", f"/v1/episodes/{episode}/forks"),
        *EMPTY_REPLIES,
        ("POST", "/v1/evaluations"),
        ("GET", "/v1/evaluations/abc"),
        ("GET", "/v1/evaluations/abc/running"),
        ("GET", f"/v1/episodes/{episode}/baseline"),
        ("GET", f"/v1/episodes/{episode}/solution"),
        ("GET", "/v1/server"),
    ]:
        problem(player.request(method, path), 403, "play_only")
    assert ok(player.get(f"/envs/logistics/state?id={episode}"))["actions"] == []


def test_a_key_works_as_bearer_and_as_either_half_of_basic(stack):
    api = Api(stack.bare_url)
    for login in (("anyone", stack.key), (stack.key, "")):
        ok(api.get("/v1/envs", auth=login))
    ok(api.get("/v1/envs", headers={"Authorization": f"bearer  {stack.key}"}))
    assert api.get("/v1/envs").headers["WWW-Authenticate"].startswith("Bearer")
    for junk in ("Basic !", "Basic /w==", "Digest x", stack.key[:-1]):
        problem(api.get("/v1/envs", headers={"Authorization": junk}), 401, "invalid_key")


def test_the_workers_token_gives_access_only_to_trials(stack, api):
    worker, episode = client(stack, stack.variables("worker")["OPSGYM_WORKER_TOKEN"]), api.start()
    problem(worker.step(episode, TRACK), 401, "invalid_key")
    worker.headers["Opsgym-Lease"] = "1"
    problem(worker.step(episode, TRACK), 404, "unknown_episode")
    problem(worker.get("/v1/episodes"), 401, "invalid_key")


def test_revoking_a_key_stops_its_open_socket(stack):
    key = stack.new_key()["key"]
    with Socket(stack.bare_url, additional_headers={"Authorization": f"Bearer {key}"}) as socket:
        socket.reset()
        stack.keys("revoke", key)
        assert socket.refused("step", TRACK) == ("SESSION_ERROR", "invalid_key")
        with pytest.raises(ConnectionClosed):
            socket.state()


def test_a_rate_limit_is_counted_across_gateways(stack, keys, another):
    callers = [Api(url) for url in (stack.url, another("gateway").url)]
    counter = f"opsgym:rate:{keys['slow'].split('_')[1]}"
    stack.redis().set(counter, 0, ex=60)  # extends the one-second window, so that a slow machine counts the same
    responses = [each.get("/v1/envs", auth=("", keys["slow"])) for each in callers * 2]
    assert [each.status_code for each in responses[:3]] == [200] * 3
    problem(responses[3], 429, "rate_limited")
    ok(callers[0].get("/v1/envs"))

    stack.redis().delete(counter)
    ok(callers[0].get("/v1/envs", auth=("", keys["slow"])))
    assert stack.redis().ttl(counter) in (-2, 0, 1)


def test_a_gateway_that_starts_while_postgres_is_down_knows_the_keys(stack, keys, another):
    stack["postgres"].stop()
    api = Api(another("gateway").url)
    ok(api.step(api.start(), TRACK))
    problem(api.get("/v1/envs", auth=("", keys["revoked"])), 401, "invalid_key")


def test_no_secret_is_stored_listed_or_logged(stack, keys):
    client(stack, keys["revoked"]).get("/v1/episodes")
    listed = stack.keys("list", "--json").decode()
    kept = listed + str(stack.sql("SELECT * FROM keys")) + stack.redis().get("opsgym:keys").decode()
    logs = "".join(log.read_text() for log in stack.folder.glob("*.log"))
    secrets = [
        stack.key,
        *keys.values(),
        *(value for name, value in stack.variables("gateway").items() if "TOKEN" in name),
    ]
    assert [each for each in secrets if each in kept + logs] == []
    assert {"default", "other"} <= {each["project"] for each in json.loads(listed)["items"]}


def test_another_project_cannot_see_a_dataset_and_a_play_only_key_cannot_learn_its_labels(stack, api, keys):
    form = {"name": "ours", "text": "text", "label": "team"}
    ok(api.post("/v1/datasets", data=form, files={"file": b"text,team\nHello,a\nGoodbye,b"}))
    start = {"env": "triage", "dataset": "ours", "agent": "noop"}
    for name, refusal in (("other", (404, "unknown_dataset")), ("play", (403, "play_only"))):
        caller = client(stack, keys[name])
        for method in ("GET", "DELETE"):
            problem(caller.request(method, "/v1/datasets/ours"), *refusal)
        for path in ("/v1/episodes", "/v1/evaluations"):
            problem(caller.post(path, json=start), *refusal)
    episode = ok(api.post("/v1/episodes", json=start))["id"]
    options = api.episode(episode)["options"]  # knowing a version does not give its rows
    problem(
        caller.post("/v1/episodes", json={"env": "triage", "task": "dataset", "options": options}), 422, "no_dataset"
    )
    ok(caller.step(episode, {"labels": {"team": "a"}}))
    assert "labels" not in caller.get(f"/envs/triage/state?id={episode}").text

    evaluation = api.submit("mine", env="triage", dataset="ours", external={})
    claims = ok(caller.post("/v1/claims", json={"evaluation": evaluation, "count": 2}))["items"]
    texts = [json.dumps(each).replace(each["id"], "").replace(each["first_observation"]["text"], "") for each in claims]
    assert texts[0] == texts[1]  # the two rows have different labels
    problem(api.delete("/v1/datasets/ours"), 409, "dataset_in_use")
    for claim in claims:
        ok(caller.post(f"/v1/claims/{claim['id']}/end"))
    api.finished(evaluation)
    ok(api.delete("/v1/datasets/ours"))
