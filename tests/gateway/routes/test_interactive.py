"""What the web app needs of the gateway. The app itself is tested in a browser, by `make test-web`."""

import json

import pytest

from tests.gateway.marks import local_only
from tests.support.api import TRACK, Api, ok, problem
from tests.support.model import Stall


def test_the_app_needs_no_key_and_comes_with_its_policy(deployed):
    stranger = Api(deployed.bare_url)
    for path, kind in (("/", "text/html"), ("/static/index.html", "text/html"), ("/static/main.js", "text/javascript")):
        response = stranger.get(path)
        assert (response.status_code, response.headers["content-type"].partition(";")[0]) == (200, kind)
        policy = response.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'; script-src 'self';") and "unsafe" not in policy
    for path in ("/static/nope.js", "/static/%2e%2e/files.py"):
        problem(stranger.get(path), 404, "not_found")


def test_a_view_is_served_under_the_same_policy_and_nothing_else_of_its_package_is(local):
    api = Api(local.url)
    assert ok(api.get("/views/spatial")) == ["floor.js", "view.css", "view.js"]
    assert ok(api.get("/views/uninstalled")) == []
    view = api.get("/views/spatial/view.js")
    assert view.headers["content-type"].startswith("text/javascript")
    assert view.headers["content-security-policy"] == api.get("/").headers["content-security-policy"]
    for name in ("env.py", "%2e%2e", "%2e%2e/env.py", "..%2fenv.py", "..%5cenv.py", "view.js%00", "*"):
        problem(api.get(f"/views/spatial/{name}"), 404, "not_found")
    problem(api.get("/v3/ui"), 404, "not_found")


@pytest.mark.parametrize(
    ("path", "page"),
    [
        ("/docs", "api"),
        ("/envs/triage/", "play?env=triage"),
        ("/envs/triage/web", "play?env=triage"),
        ("/envs/supply/v2/center/demo", "play?role=center&env=supply"),
        ("/v2/ui", "play?env=supply"),
        ("/v2/dashboard", "leaderboard?env=supply"),
        ("/envs/supply/v2/ui", "play?env=supply"),
        ("/envs/supply/v2/dashboard", "leaderboard?env=supply"),
        ("/envs/supply/v2/docs", "api?env=supply%2Fv2"),
    ],
)
def test_other_paths_lead_to_the_app(local, path, page):
    assert Api(local.url).get(path).next_request.url == f"{local.url}/#/{page}"


@local_only
def test_an_environment_is_described_for_a_task_config_and_options(api):
    query = {"task": "hard", "options": '{"role": "center"}', "config": '{"costs": {"invalid": 77}}'}
    detail = ok(api.get("/v1/envs/supply", params=query))
    assert "costs 77" in detail["rules"] and list(detail["schemas"]["action"]["properties"]) == ["central_action"]
    body = {"task": "hard", "options": {"role": "center"}, "config": {"costs": {"invalid": 77}}}
    assert ok(api.post("/v1/envs/supply", json=body)) == detail
    for name, text, code in (
        ("task", "nope", "unknown_task"),
        ("config", "[]", "invalid_query"),
        ("options", "{", "malformed_json"),
        ("options", '{"role": 1}', "invalid_options"),
    ):
        problem(api.get("/v1/envs/supply", params={name: text}), 422, code)


def test_the_server_reveals_only_the_names_of_its_models(local, deployed, model):
    for server, is_local in ((local, True), (deployed, False)):
        assert ok(Api(server.url).get("/v1/server")) == {"models": list(json.loads(model.setting())), "local": is_local}


def test_only_local_mode_gives_the_baselines_move_and_plays_nothing(local, deployed):
    api = Api(local.url)
    episode = api.start()
    assert ok(api.get(f"/v1/episodes/{episode}/baseline")) == {"action": TRACK, "step": 1}
    assert ok(api.post(f"/v1/episodes/{episode}/end"))["step"] == 0
    problem(api.get(f"/v1/episodes/{episode}/baseline"), 409, "episode_over")
    api = Api(deployed.url)
    problem(api.get(f"/v1/episodes/{api.start()}/baseline"), 403, "local_only")


def test_an_evaluations_episodes_are_listed_while_they_are_played_and_get_no_help(api, model):
    model.script = stall = Stall()
    evaluation = api.submit("with-tools", tasks=["order_tracking"], episodes=1)
    assert stall.reached.wait(60)
    [running] = ok(api.get(f"/v1/evaluations/{evaluation}/running"))["items"]
    help_given = api.get(f"/v1/episodes/{running['id']}/baseline")
    stall.release.set()
    assert (running["task"], running["step_count"], running["total_reward"]) == ("order_tracking", 1, 0.5)
    assert (help_given.status_code, help_given.json()["code"]) in ((403, "trial_episode"), (403, "local_only"))
    api.finished(evaluation)
    assert ok(api.get(f"/v1/evaluations/{evaluation}/running")) == {"items": []}
    problem(api.get("/v1/evaluations/abc/running"), 404, "unknown_evaluation")
