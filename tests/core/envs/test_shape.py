"""Parts of the contract that the audit does not check, for every built-in environment."""

import json

import pytest

import opsgym
from tests.core.envs.playing import BUILT_IN, played

pytestmark = pytest.mark.parametrize("kind", BUILT_IN.values(), ids=list(BUILT_IN))


def test_an_empty_info_reads_as_the_opening(kind):
    env = kind()
    observation = played(env, "random", 0).episodes[0].observe()
    assert env.describe(observation, {}) == env.describe(observation, None)


def test_every_schema_has_a_root_that_openai_accepts(kind):
    for env in map(kind, kind.tasks):
        for schema in (env.reply_schema(), *(tool["parameters"] for tool in env.tools())):
            assert schema["type"] == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}


def empty(value):
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            empty(each)
        value.clear()


def tasks_of(kind):
    """Every task of the environments that build their observations as plain data, and the first of the others."""
    return list(kind.tasks) if kind.name in ("logistics", "office") else [None]


def test_a_caller_that_changes_what_it_was_given_changes_no_episode(kind):
    for task in tasks_of(kind):
        check_changes_are_harmless(kind, task)


def check_changes_are_harmless(kind, task):
    actions = played(kind(task), "reference", 1).actions[:10]
    if kind.name == "logistics":
        actions.insert(0, {"tool": "get_tracking", "parameters": {"order_id": [{"nested": 1}]}})

    def play(change):
        env, seen = opsgym.make(kind.name, task, split="test"), []
        for action in [None, *json.loads(json.dumps(actions))]:
            given = [action, *env.step(action)] if action else [env.reset(1)]
            seen.append(json.dumps([given, env.state()]))
            change(given)
        return seen

    assert play(lambda given: None) == play(empty)


def test_an_observation_is_exactly_what_its_type_would_give(kind):
    for task in tasks_of(kind):
        for episode in played(kind(task), "reference", 1).episodes[:11]:
            encoded = episode.encoded_observation()
            assert episode.env.observation_type.model_validate_json(encoded).model_dump_json().encode() == encoded
            assert json.loads(encoded) == episode.observe()
