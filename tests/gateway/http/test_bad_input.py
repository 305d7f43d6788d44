import json

import pytest

from tests.gateway.marks import local_only
from tests.support.api import TELL, TRACK, act, ok, problem

BAD_STEPS = {
    "cut off": (b'{"action": ', 422, "malformed_json", "column 12"),
    "not text": (b"\xc3\x28\xff", 422, "malformed_json", "0xc3"),
    "not a number": (b'{"action": {"tool": "x", "parameters": {"a": NaN}}}', 422, "malformed_json", "nan"),
    "a list": (b"[]", 422, "invalid_request", "action, step"),
    "empty": (b"", 422, "invalid_request", "action"),
    "flat": (TRACK, 422, "invalid_request", "action, step, turn, usage"),
    "null without a turn": ({"action": None}, 422, "invalid_request", "turn"),
    "step zero": ({"action": TRACK, "step": 0}, 422, "invalid_request", "step"),
    "huge usage": ({"action": TRACK, "usage": {"prompt_tokens": 10**30}}, 422, "invalid_request", "usage"),
    "no tool": ({"action": {}}, 422, "invalid_action", "tool"),
    "misspelt": ({"action": {"tool": "x", "params": {}}}, 422, "invalid_action", "tool, parameters, metadata"),
    "long text": ({"action": act("x", message="x" * 20_001)}, 422, "text_too_long", "max_text_length"),
    "deep": (b'{"action":' + b"[" * 32 + b"]" * 32 + b"}", 422, "too_deep", "max_json_depth"),
    "very deep": (b"[" * 500_000, 422, "too_deep", "max_json_depth"),
    "large": (b" " * (2**20 + 1), 413, "body_too_large", "max_body_bytes"),
}


@pytest.mark.parametrize(("body", "status", "code", "cause"), BAD_STEPS.values(), ids=BAD_STEPS)
@local_only
def test_a_bad_step_names_its_cause_and_changes_nothing(api, body, status, code, cause):
    episode = api.start()
    ok(api.step(episode, TRACK))
    before = api.episode(episode)
    response = api.post(f"/v1/episodes/{episode}/steps", content=json.dumps(body) if isinstance(body, dict) else body)

    assert cause in problem(response, status, code)["detail"]
    assert api.episode(episode) == before
    assert ok(api.step(episode, TELL))["reward"] == 1.85


@local_only
def test_a_body_of_unstated_length_is_held_to_the_limit(api):
    problem(api.post("/v1/episodes", content=(b" " * 65536 for _ in range(17))), 413, "body_too_large")


@pytest.mark.parametrize(
    ("fields", "status", "code", "cause"),
    [
        ({"env": "logistic"}, 404, "unknown_environment", "logistics"),
        ({"task": "tracking"}, 422, "unknown_task", "order_tracking, shipment_rerouting"),
        ({"sead": 1}, 422, "invalid_request", "env, task, seed"),
        ({"split": "dev"}, 422, "invalid_request", "'validation'"),
        ({"seed": -1}, 422, "invalid_request", "seed"),
        ({"seed": 2**64}, 422, "invalid_request", "seed"),
        ({"config": {"rewards": {"completed": 2}}}, 422, "invalid_config", "completion"),
        ({"config": {"max_steps": 0}}, 422, "invalid_config", "max_steps"),
        ({"options": {"role": "center"}}, 422, "invalid_options", "role"),
    ],
)
@local_only
def test_a_bad_start_names_the_valid_choices(api, fields, status, code, cause):
    response = api.post("/v1/episodes", json={"env": "logistics"} | fields)
    assert cause in problem(response, status, code)["detail"]


@pytest.mark.parametrize("name", ["0123abcd", "%00", "caf%C3%A9", "%ED%A0%80"])
def test_unknown_ids_are_not_found(api, name):
    problem(api.get(f"/v1/episodes/{name}"), 404, "unknown_episode")
    problem(api.step(name, TRACK), 404, "unknown_episode")
    problem(api.post(f"/v1/episodes/{name}/end"), 404, "unknown_episode")
    problem(api.get(f"/v1/evaluations/{name}"), 404, "unknown_evaluation")


@pytest.mark.parametrize(
    ("query", "status", "code"),
    [
        ("limit=1001", 422, "page_too_large"),
        ("limit=0", 422, "invalid_query"),
        ("sucess=true", 422, "invalid_query"),
        ("success=perhaps", 422, "invalid_query"),
        ("cursor=abc", 422, "invalid_cursor"),
        ("env=logistic", 404, "unknown_environment"),
        ("task=tracking", 422, "unknown_task"),
    ],
)
def test_a_bad_query_is_refused_and_not_answered_with_nothing(api, query, status, code):
    problem(api.get(f"/v1/episodes?{query}"), status, code)


@local_only
def test_a_misspelt_task_parameter_does_not_give_the_first_tasks_rules(api):
    problem(api.get("/envs/logistics/rules?task_id=stockout_crisis"), 422, "invalid_query")


@local_only
def test_unknown_routes_and_methods_get_problem_documents(api):
    problem(api.get("/v2/episodes"), 404, "not_found")
    problem(api.delete("/v1/envs"), 405, "method_not_allowed")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@local_only
def test_json_works_as_curl_and_windows_send_it(api, encoding):
    body = '{\r\n  "env": "logistics",\r\n  "agent": "é"\r\n}\r\n'.encode(encoding)
    started = ok(api.post("/v1/episodes", content=body, headers={"Content-Type": "application/x-www-form-urlencoded"}))
    assert api.episode(started["id"])["agent"] == "é"


def test_text_that_postgres_cannot_hold_is_cleaned_before_the_step(api):
    episode = ok(api.post("/v1/episodes", content=rb'{"env": "logistics", "agent": "a\u0000b"}'))["id"]
    body = json.dumps({"action": act("get_tracking", order_id="\x00\ud800"), "turn": "\ud800", "step": 1})
    first = ok(api.post(f"/v1/episodes/{episode}/steps", content=body))
    ok(api.post(f"/v1/episodes/{episode}/end"))
    api.wait_stored(episode)

    assert ok(api.post(f"/v1/episodes/{episode}/steps", content=body)) == first
    [stored] = api.episodes(agent="a\x00b")
    assert api.episode(stored["id"])["steps"][0]["action"]["parameters"] == {"order_id": "\ufffd\ufffd"}


@local_only
def test_a_page_of_another_origin_cannot_post(api):
    def start(origin):
        return api.post("/v1/episodes", json={"env": "logistics"}, headers={"Origin": origin})

    problem(start("https://elsewhere.example"), 403, "cross_origin")
    ok(start(f"http://127.0.0.1:{api.base_url.port}"))
