import pytest

from opsgym import registry
from opsgym.api.episodes import NewEpisode
from opsgym.episode import Episode
from opsgym_storage.sql.rows import ERRORS, row_of, rules_digest, setup_digest
from tests.storage.records import record, step

UNREAD, CUT = {"error": "No action."}, {"error": "Cut off.", "finish_reason": "length"}


def row(*arguments, **fields):
    episode = record(*arguments, **fields)
    return row_of(dict(episode), episode.steps)


@pytest.mark.parametrize("name", registry.names())
def test_every_environment_knows_each_of_its_tools_again(name):
    for task in registry.find(name).tasks:
        env = registry.find(name)(task)
        assert [env.tool_of(env.action_from_call(tool, {})) for tool in env.tool_names] == list(env.tool_names)


@pytest.mark.parametrize(
    ("env", "task", "action", "tools"),
    [
        ("logistics", "order_tracking", {"tool": "made_up", "parameters": {"tool": "update_crm"}}, []),
        ("office", "data_cleaning", {"value": "noop", "type": "correct_cell"}, ["correct_cell"]),
        ("triage", None, {"reasoning": "resolve", "action_type": " Classify"}, ["classify"]),
        ("not_installed", "any", {"tool": "get_tracking"}, []),
    ],
)
def test_only_an_offered_tool_that_was_called_counts_as_used(env, task, action, tools):
    task = task or next(iter(registry.find(env).tasks))
    assert row(env=env, task=task, steps=[step(action=action), step(None)])["tools"] == tools


@pytest.mark.parametrize(
    ("fields", "errors"),
    [
        ({"steps": [step(rewards={"progress": 1})], "ending": "ended_by_caller"}, []),
        ({"steps": [step(valid=False, rewards={"bad": -1, "good": 2})]}, ["invalid_action", "penalty:bad"]),
        ({"steps": [step(None, valid=False, turn={})]}, ["unparsable_turn"]),
        ({"steps": [step(None, valid=False, turn=CUT)]}, ["cut_off_turn"]),
        ({"steps": [step(turn={"views": {"a": UNREAD, "b": CUT, "c": {}}})]}, ["cut_off_turn", "unparsable_turn"]),
        ({"ending": "context_overflow"}, ["context_overflow"]),
        ({"score": None, "error": "The grader failed", "error_code": "endpoint"}, ["errored:endpoint"]),
        ({"score": None, "error_code": "worker"}, ["errored:worker"]),
        ({"score": None}, ["errored:caller"]),
    ],
)
def test_each_way_to_fail_has_its_name(fields, errors):
    assert row(**fields)["errors"] == errors
    assert all(each in ERRORS or each.startswith("penalty:") for each in errors)


def test_a_broken_grader_is_named_as_the_cause():
    class Broken(registry.find("logistics")):
        def grade(self, state):
            raise KeyError

    code = Episode.start(Broken(), "test", 0).end("completed").progress.error_code
    assert row(None, error_code=code)["errors"] == ["errored:grader"]


def test_the_rules_digest_follows_all_three_parts_and_not_the_order_of_keys():
    unlike = [
        (1, {"a": 1, "b": 2}, {}),
        (2, {"a": 1, "b": 2}, {}),
        (1, {"a": 1, "b": 3}, {}),
        (1, {}, {"a": 1, "b": 2}),
    ]
    assert len({rules_digest(*each) for each in unlike}) == 4
    assert rules_digest(1, {"b": 2, "a": 1}, {}) == rules_digest(*unlike[0])


def test_a_repeated_tag_counts_once():
    assert NewEpisode(env="e", tags=["b", "a", "b"]).tags == ["b", "a"]


def test_a_setup_differs_by_api_and_extra_body_but_not_by_headers_or_new_defaults():
    def setup(**fields):
        return setup_digest({"system_prompt": None, "sampling": {}}, {"a": {"model": "m", **fields}})

    plain = {"api": "chat", "extra_body": {}, "extra_headers": {"X-A": ""}, "stream": True}
    others = [setup(**plain | change) for change in ({"api": "messages"}, {"extra_body": {"top_k": 1}})]
    assert setup() == setup(**plain) and len({setup(), *others}) == 3
