"""What verifiers' OpenEnv bridge reads from /schema, and the frames that it sends for a model's reply."""

import math

import jsonschema
import pytest

from opsgym import registry
from tests.support.api import TELL, TRACK, Api, ok
from tests.support.sockets import Socket

PROSE = "I will look into it."
MOUNTS = [(env, preset) for env in registry.names() for preset in ("", *registry.find(env).presets)]


@pytest.fixture
def api(local):
    return Api(local.url)


@pytest.mark.parametrize(("env", "preset"), MOUNTS)
def test_the_bridge_shows_the_action_schema_and_prose_or_a_wrong_object_costs_a_step(api, env, preset):
    base = f"/envs/{env}/{preset}".rstrip("/")
    schema = ok(api.get(f"{base}/schema"))["action"]
    assert schema["title"] not in ("Action", "CallToolAction", "ListToolsAction")
    definition = registry.find(env)(options=registry.find(env).presets.get(preset))
    assert schema["properties"].keys() == definition.action_type.model_fields.keys()
    [field] = schema["required"]
    with Socket(api.base_url, f"{base}/ws") as socket:
        for reply in ({field: PROSE}, {field: [1]}, {"thought": PROSE}):
            socket.reset()
            seen = socket.step(reply)["observation"]["metadata"]
            assert (seen["step"], seen["valid"]) == (1, False), reply
    assert not jsonschema.validators.validator_for(schema)(schema).is_valid({field: [1]})


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ({"tool_name": "get_tracking"}, "invalid_action"),
        ({"tool": "again " * 4000}, "text_too_long"),
        ({"tool": math.nan, "note": "\ud800"}, "malformed_json"),
    ],
    ids=["misspelt", "too long", "NaN"],
)
def test_an_invalid_step_names_its_cause_and_the_episode_goes_on(api, reply, code):
    with Socket(api.base_url) as socket:
        episode = socket.reset()["metadata"]["id"]
        assert socket.send("step", reply, "error", step=1)["reason"] == code
        seen = socket.step(reply)["observation"]["metadata"]
        assert (seen["step"], seen["valid"], seen["error_code"]) == (1, False, code)
        socket.step(TRACK)
        assert socket.step(TELL)["metadata"]["grade"]["success"]
    record = api.episode(episode)
    step = record["steps"][0]
    assert (record["invalid_steps"], step["action"], step["turn"]["error"]) == (1, None, seen["error"])
    assert next(iter(reply)) in step["turn"]["content"]
