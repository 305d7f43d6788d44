import json
import subprocess

import httpx
import jsonschema
import pytest

from opsgym import registry
from tests.gateway.marks import local_only
from tests.support.api import TELL, TRACK, Api, ok, problem
from tests.support.solo import Solo

AT = "/envs/logistics"


def cookieless(api, method, path, **settings):
    """A request that carries no cookie, as curl's."""
    return httpx.request(method, f"{str(api.base_url).rstrip('/')}{AT}{path}", trust_env=False, **settings)


@pytest.mark.parametrize("name", ["task", "task_id", "task_name"])
@pytest.mark.parametrize("place", ["json", "params"])
@local_only
def test_a_task_has_three_field_names_in_the_body_or_the_query(api, name, place):
    started = ok(api.post(f"{AT}/reset", **{place: {name: "stockout_crisis", "seed": 4}}))
    assert started["observation"] == Solo("logistics", "stockout_crisis", 4).first | {"metadata": started["metadata"]}


@pytest.mark.parametrize(
    "carry",
    [
        lambda id: {"json": {"action": TRACK, "id": id, "timeout_s": 5}},
        lambda id: {"json": TRACK | {"episode_id": id}},
        lambda id: {"json": TRACK, "params": {"episode_id": id}},
        lambda id: {"json": {"action": TRACK}, "headers": {"X-Episode-Id": id}},
        lambda id: {"json": TRACK, "headers": {"Cookie": f"opsgym_logistics={id}"}},
    ],
)
def test_an_episode_is_named_by_id_header_or_cookie(api, carry):
    mine, later = (ok(cookieless(api, "POST", "/reset?seed=0"))["id"] for _ in range(2))
    assert ok(cookieless(api, "POST", "/step", **carry(mine)))["reward"] == 0.5
    assert [ok(cookieless(api, "GET", f"/state?id={each}"))["actions"] for each in (mine, later)] == [[TRACK], []]


def test_a_step_that_names_no_episode_is_played_only_when_one_could_be_meant(serve):
    server = serve()
    api = Api(server.url)
    for _ in range(2):  # a lone client, one episode after another
        ok(cookieless(api, "POST", "/reset?seed=0"))
        assert [ok(cookieless(api, "POST", "/step", json=each))["done"] for each in (TRACK, TELL)] == [False, True]
        assert ok(cookieless(api, "GET", "/state"))["done"]

    first, second = (ok(cookieless(api, "POST", "/reset?seed=0"))["id"] for _ in range(2))
    problem(cookieless(api, "POST", "/step", json=TRACK), 409, "ambiguous_episode")
    problem(cookieless(api, "GET", "/state"), 409, "ambiguous_episode")
    assert [api.episode(each)["step_count"] for each in (first, second)] == [0, 0]

    ok(api.post(f"/v1/episodes/{second}/end"))
    server.kill()
    server.ensure_running()
    assert ok(cookieless(api, "POST", "/step", json=TRACK))["id"] == first


def test_with_keys_a_step_must_name_its_episode(deployed):
    ok(cookieless(Api(deployed.url), "POST", "/reset"))
    problem(cookieless(Api(deployed.url), "POST", "/step", json=TRACK), 409, "no_episode")


def test_two_callers_with_one_label_keep_separate_episodes(api):
    label = {"episode_id": f"ep-{api.base_url.port}"}
    other = Api(api.base_url)
    assert ok(api.post(f"{AT}/reset?seed=0", json=label))["episode_id"] == label["episode_id"]
    assert ok(cookieless(api, "POST", "/step", json=TRACK | label))["reward"] == 0.5
    ok(other.post(f"{AT}/reset", json=label))

    problem(cookieless(api, "POST", "/step", json=TELL | label), 409, "ambiguous_label")
    assert ok(api.post(f"{AT}/step", json=TELL | label))["done"]
    state = ok(other.get(f"{AT}/state", params=label))
    assert (state["episode_id"], state["step_count"]) == (label["episode_id"], 0)


def test_a_finished_episode_releases_its_label(api):
    for _ in range(2):
        ok(cookieless(api, "POST", "/reset?seed=0", json={"episode_id": "again"}))
        for action in (TRACK, TELL):
            ok(cookieless(api, "POST", "/step?episode_id=again", json=action))
        assert ok(cookieless(api, "GET", "/state?episode_id=again"))["grade"]["score"] == 0.95


def test_a_numbered_step_applies_once(api):
    ok(api.post(f"{AT}/reset"))
    assert ok(api.post(f"{AT}/step", json=TRACK | {"step": 1})) == ok(api.post(f"{AT}/step?step=1", json=TRACK))


@pytest.mark.parametrize(
    ("path", "body", "code", "value"),
    [
        ("/reset", {"taks": "order_tracking"}, "invalid_reset", "taks"),
        ("/reset?sead=1", {}, "invalid_reset", "sead"),
        ("/reset?seed=1", {"seed": 2}, "invalid_request", "seed"),
        ("/reset", {"task": "order_tracking", "task_id": "stockout_crisis"}, "invalid_reset", "task_id"),
        ("/reset", {"task_name": "easy"}, "unknown_task", "easy"),
        ("/reset", {"seed": 1, "index": 2}, "invalid_reset", "index"),
        ("/reset", {"resume": "abc", "seed": 1}, "invalid_reset", "resume"),
        ("/reset", [], "invalid_reset", "object"),
        ("/reset", {"resume": ""}, "invalid_reset", "resume"),
        ("/step?id=", TRACK, "invalid_request", "`id`"),
        ("/step", TRACK | {"id": None}, "invalid_request", "`id`"),
        ("/step", TRACK | {"episode_id": ""}, "invalid_request", "`id`"),
        ("/step", {}, "invalid_action", "tool"),
        ("/step", {"action": "get_tracking"}, "invalid_action", "object"),
        ("/step", {"action": TRACK, "episode": "x"}, "unknown_field", "'episode'"),
        ("/step?episode=x", TRACK, "unknown_field", "'episode'"),
    ],
)
@local_only
def test_a_mistake_is_named_and_changes_nothing(api, path, body, code, value):
    episode = ok(api.post(f"{AT}/reset"))["id"]
    assert value in problem(api.post(AT + path, json=body), 422, code)["detail"]
    state = ok(api.get(f"{AT}/state"))
    assert (state["id"], state["step_count"]) == (episode, 0)


def test_an_episode_answers_only_under_its_own_environment(api):
    episode = api.start()
    problem(api.get(f"/envs/spatial/state?id={episode}"), 404, "unknown_episode")
    problem(api.post(f"/envs/spatial/step?id={episode}", json=TRACK), 404, "unknown_episode")
    assert "logistics" in problem(api.get("/envs/logistic/health"), 404, "unknown_environment")["choices"]


@pytest.mark.parametrize("env", registry.names())
@local_only
def test_what_is_sent_and_seen_fits_the_schemas(api, env):
    schemas, solo = ok(api.get(f"/envs/{env}/schema")), Solo(env)
    results = [ok(api.post(f"/envs/{env}/reset?seed=0"))]
    for action in solo.actions:
        jsonschema.validate(action, schemas["action"])
        results.append(ok(api.post(f"/envs/{env}/step", json={"action": action | {"metadata": {}}})))
    for each in results:
        jsonschema.validate(
            each["observation"] | {"reward": each["reward"], "done": each["done"]}, schemas["observation"]
        )
    jsonschema.validate(ok(api.get(f"/envs/{env}/state")), schemas["state"])
    assert [each["reward"] for each in results] == [None, *solo.rewards]


@local_only
def test_the_task_api_lists_what_a_reset_by_index_starts(api):
    def ask(route, **body):
        return api.post(f"{AT}/logistics/{route}", json={"split": "test", **body})

    assert ok(api.get(f"{AT}/list_environments")) == ["logistics"]
    assert [each["name"] for each in ok(api.get(f"{AT}/logistics/splits"))] == ["train", "validation", "test"]
    tasks = ok(ask("tasks"))["tasks"]
    assert len({str(each) for each in tasks}) == ok(ask("num_tasks"))["num_tasks"] == 400
    assert ok(ask("task_range", start=5, stop=7))["tasks"] == [ok(ask("task", index=5))["task"], tasks[6]]
    by_index, by_task = (ok(api.post(f"{AT}/reset", json=each)) for each in ({"split": "test", "index": 6}, tasks[6]))
    assert by_index["metadata"]["text"] == by_task["metadata"]["text"]
    assert {each["task"] for each in tasks[:4]} == {each["id"] for each in ok(api.get(f"{AT}/tasks"))["tasks"]}
    problem(ask("task", index=400), 400, "invalid_index")
    problem(api.get(f"{AT}/other/splits"), 404, "unknown_environment")


@local_only
def test_presets_choose_the_role(api):
    for path, role in (("v2", "joint"), ("v2/center", "center"), ("v2/warehouse", "warehouse")):
        assert api.episode(ok(api.post(f"/envs/supply/{path}/reset"))["id"])["options"] == {"role": role}
    assert api.episode(ok(api.post("/envs/supply/reset?role=center"))["id"])["options"] == {"role": "center"}
    assert ok(api.get("/envs/supply/v2/rules"))["rules"] == ok(api.get("/v1/envs/supply"))["rules"]


@local_only
def test_each_preset_has_a_cookie_of_its_own(api):
    center, _ = (ok(api.post(f"/envs/supply/v2/{role}/reset"))["id"] for role in ("center", "warehouse"))
    assert ok(api.post("/envs/supply/v2/center/step"))["id"] == center


def test_two_plain_curl_lines_work_at_the_root(serve):
    url = serve("--env", "triage").url

    def curl(path, body):
        command = ["curl", "--silent", "--noproxy", "*", url + path, "-d", body]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    started = curl("/reset", '{"task_name": "full_triage"}')
    stepped = curl("/step", '{"action_type": "classify", "urgency": "critical"}')
    assert (stepped["id"], stepped["metadata"]["valid"], stepped["observation"]["step_count"]) == (
        started["id"],
        True,
        1,
    )
    assert curl("/envs/triage/step", '{"action_type": "route", "department": "billing"}')["metadata"]["step"] == 2


@pytest.mark.slow
def test_validate_gives_the_audit(local):
    # The audit runs at low priority, so it waits while other tests fill the cores.
    report = ok(Api(local.url).get("/envs/spatial/validate", timeout=600))
    assert report["passed"] and list(report["tasks"]) == list(registry.find("spatial").tasks)
