"""Starts and steps in batches, over REST and through the client."""

import json
import uuid

import pytest

import opsgym
from opsgym.errors import InvalidInput, NotFound
from tests.support.api import REROUTING, TELL, TRACK, Api, ok, problem

START = {"env": "logistics", "task": "order_tracking", "seed": 0}


def batch(api, route, items, **settings):
    return ok(api.post(f"/v1/{route}", content=json.dumps({"items": items}), **settings))["items"]


def codes(items):
    return [item.get("code") for item in items]


def test_a_batch_gives_the_replies_of_single_steps_and_is_safe_to_repeat(api):
    ids = [each["id"] for each in batch(api, "starts", [START] * 20)]
    alone = api.start()
    for number, action in enumerate((TRACK, TELL), 1):
        items = [{"id": each, "step": number, "action": action} for each in ids]
        expected = ok(api.step(alone, action, number))
        assert batch(api, "steps", items) == batch(api, "steps", items) == [expected | {"id": each} for each in ids]
    assert expected["done"] and api.episode(ids[-1])["steps"] == api.episode(alone)["steps"]


def test_a_bad_item_fails_only_itself(api):
    deep = json.loads("[" * 40 + "]" * 40)
    faults = {
        "invalid_action": {"action": {"tool": 7}},
        "invalid_request": {"acton": TRACK},
        "wrong_step": {"step": 3},
        "unknown_episode": {"id": "\x00\ud800"},
        "text_too_long": {"action": {"tool": "x" * 20_001}},
        "too_deep": {"action": {"tool": deep}},
        "too_many_values": {"action": {"tool": [0] * 50_001}},
        "malformed_json": {"action": {"tool": float("nan")}},
        None: {},
    }
    items = [{"id": api.start(), "action": TRACK} | fault for fault in faults.values()]
    assert codes(batch(api, "steps", [*items, 7])) == [*faults, "invalid_request"]
    assert codes(batch(api, "starts", [{"env": "nope"}, START])) == ["unknown_environment", None]


def test_a_batch_that_is_too_long_or_names_an_episode_twice_is_refused_whole(api):
    item = {"id": api.start(), "action": TRACK}
    assert item["id"] in problem(api.post("/v1/steps", json={"items": [item, item]}), 422, "duplicate_item")["detail"]
    problem(api.post("/v1/starts", json={"items": [START] * 1001}), 413, "too_many_items")
    for body in ("[]", "{}", '{"items": 1}', '{"items": [], "\\ud800": 1}'):
        problem(api.post("/v1/steps", content=body), 422, "invalid_request")
    assert api.episode(item["id"])["step_count"] == 0 and batch(api, "steps", []) == []


def test_repeated_starts_get_the_same_episodes(api):
    own = {"env": "logistics", "idempotency_key": uuid.uuid4().hex}
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    first = batch(api, "starts", [START, START, own], headers=headers)
    assert len({each["id"] for each in first}) == 3
    assert batch(api, "starts", [START, START, own], headers=headers) == first
    assert batch(api, "starts", [own]) == first[2:]
    assert codes(batch(api, "starts", [own | {"seed": 12345}])) == ["idempotency_key_reused"]


def test_each_item_is_authorised_and_limited_as_a_request_is(serve, cli):
    flags = (("--project", "a", "--play-only"), ("--project", "b", "--rate-limit", "3"))
    player, limited = (cli("keys", "create", *each).stdout.split()[0] for each in flags)
    server = serve(OPSGYM_MAX_REQUESTS=5)
    with Api(server.url) as api:
        problem(api.post("/v1/starts", json={"items": [START]}), 401, "key_required")
        api.headers["Authorization"] = f"Bearer {player}"
        started = batch(api, "starts", [START, START | {"split": "test"}, *[START] * 5])
        assert codes(started) == [None, "play_only", None, None, None, "overloaded", "overloaded"]
        api.headers["Authorization"] = f"Bearer {limited}"
        items = [{"id": each["id"], "action": TRACK} for each in started if "id" in each]
        assert codes(batch(api, "steps", items)) == ["unknown_episode"] * 3 + ["rate_limited"]
    with opsgym.Client(server.url, api_key=player) as client:  # it repeats only the items that were refused
        assert len({each.id for each in client.start_many("logistics", seeds=range(12))}) == 12


def test_the_client_plays_many_episodes_and_returns_each_error_in_its_place(client):
    replies = client.start_many("logistics", "shipment_rerouting", seeds=[0, 0, 0], agent="many")
    for action in REROUTING[:-1]:
        replies = client.step_many(replies, [action] * 3, turns=["x" * 400_000, "y" * 400_000, "z" * 400_000])
    lost = replies[1].model_copy(update={"id": "0" * 32})
    done, missing, bad = client.step_many([replies[0], lost, replies[2]], [REROUTING[-1], TRACK, {"tool": object()}])
    assert done.grade["success"] and client.episode(done).agent == "many"
    assert (type(missing), type(bad)) == (NotFound, InvalidInput)
    assert client.step_many([missing, replies[2]], [TRACK] * 2)[0] is missing
    with pytest.raises(InvalidInput, match="2 actions"):
        client.step_many(replies, [TRACK] * 2)
