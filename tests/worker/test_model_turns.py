"""A model's faults stay in its score. The infrastructure's get no score. A wrong setup stops everything."""

import json

import pytest

from opsgym.providers.transport import MAX_REPLY_BYTES
from tests.support.api import TELL, TRACK, act, ok, tokens
from tests.support.model import KEY, as_call, call, completion, in_turn
from tests.support.processes import wait_for

# Turns are handled alike in local mode, which the other tests in this folder use.
pytestmark = pytest.mark.parametrize("api", ["deployed"], indirect=True)


def play(api, agent="with-tools", status="completed"):
    """Evaluate on the worked example's scenario."""
    evaluation = api.finished(api.submit(agent, tasks=["order_tracking"], episodes=1, split="train"))
    assert evaluation["status"] == status, evaluation["error"]
    [episode] = api.episodes(evaluation=evaluation["id"])
    return api.episode(episode["id"]) | {"summary": evaluation["summary"]["overall"]}


@pytest.mark.parametrize(("agent", "answer_role"), [("with-tools", "tool"), ("with-json", "user")])
def test_the_stored_turns_are_the_conversation_that_the_model_had(api, model, agent, answer_role):
    episode = play(api, agent)
    first, second = (step["turn"] for step in episode["steps"])
    sent = model.requests[-1]["messages"]

    assert (episode["grade"]["score"], tokens(episode["usage"])) == (1, (200, 20))
    assert [each["role"] for each in sent] == ["system", "user", "assistant", answer_role]
    assert sent[:2] + sent[3:] == first["prompt"] + second["prompt"]
    assert (sent[2]["content"], sent[2].get("tool_calls")) == (first["content"], first["tool_calls"])


def test_a_request_carries_only_its_own_key_and_the_settings_that_were_given(api, model):
    play(api, "with-tools")
    play(api, "with-json")
    tools, _, plain, _ = model.requests
    assert (tools.keys(), tools["authorization"]) == ({"model", "messages", "tools", "authorization"}, f"Bearer {KEY}")
    assert (plain["temperature"], plain["authorization"], plain["response_format"]["type"]) == (0, None, "json_schema")


UNUSABLE = {
    "null": completion(None),
    "prose": completion("Let me look into that."),
    "cut off": completion(calls=[as_call(TRACK)], finish_reason="length"),
    "broken arguments": completion(calls=[call("get_tracking", '{"order_id": "ORD')]),
    "arguments in a list": completion(calls=[call("get_tracking", '["ORD-88421"]')]),
    "only in the reasoning": completion("", reasoning_content=json.dumps(TRACK)),
    "text past the limit": completion(calls=[as_call(act("get_tracking", order_id="x" * 20_001))]),
    "turn past the limit": completion(calls=[as_call(TRACK)], content="x" * 2**20),
    "too many calls": completion(calls=[call("a", "", id=str(n)) for n in range(9000)]),
    "unstorable": completion("\x00\ud800"),
}


CODES = {
    "cut off": "cut_off_turn",
    "text past the limit": "text_too_long",
    "turn past the limit": "body_too_large",
    "too many calls": "too_many_values",
}


@pytest.mark.parametrize("name", UNUSABLE)
def test_an_unusable_turn_costs_a_step_and_the_model_is_told_why(api, model, name):
    model.script, code = in_turn(UNUSABLE[name]), CODES.get(name, "unparsable_turn")
    episode = play(api)
    bad = episode["steps"][0]

    assert (bad["action"], bad["reward"], episode["step_count"], len(model.requests)) == (None, -0.1, 3, 3)
    assert bad["turn"]["error_code"] == code
    assert bad["turn"]["error"] in model.requests[1]["messages"][-1]["content"]
    assert episode["grade"]["score"] == 0.95


def test_broken_arguments_are_stored_as_the_model_wrote_them(api, model):
    model.script = in_turn(completion(calls=[call("get_tracking", "{oops")]))
    assert play(api)["steps"][0]["turn"]["tool_calls"][0]["function"]["arguments"] == "{oops"


@pytest.mark.parametrize(
    "reply",
    [
        completion(calls=[call("get_tracking", TRACK["parameters"], id=None)]),
        completion(f"I will track it.\n```json\n{json.dumps(TRACK)}\n```"),
        completion([{"type": "text", "text": json.dumps(TRACK)}]),
    ],
    ids=["arguments as an object", "text for a tool call", "content in parts"],
)
def test_a_servers_dialect_costs_the_model_nothing(api, model, reply):
    model.script = in_turn(reply)
    assert play(api)["grade"]["score"] == 1


def test_several_calls_run_in_order_and_each_is_answered(api, model):
    model.script = in_turn(completion(calls=[as_call(TRACK), call("get_tracking", "oops")]))
    episode = play(api)
    assert [step["action"] and step["action"]["tool"] for step in episode["steps"]] == [
        "get_tracking",
        None,
        "update_crm",
    ]
    assert [each["role"] for each in model.requests[1]["messages"][3:]] == ["tool", "tool"]
    assert episode["usage"]["prompt_tokens"] == 200


def test_no_call_runs_after_the_end(api, model):
    refund = act("issue_refund", order_id="ORD-88421")
    model.script = in_turn(completion(calls=[as_call(TRACK, "a"), as_call(TELL, "b"), as_call(refund, "c")]))
    episode = play(api)
    assert (episode["total_reward"], episode["step_count"], len(model.requests)) == (2.35, 2, 1)


def test_usage_that_was_not_reported_is_unknown(api, model):
    model.script = in_turn(completion(calls=[as_call(TRACK)], usage=None))
    episode = play(api)
    assert tokens(episode["usage"]) == tokens(episode["summary"]["usage"]) == (None, None)


@pytest.mark.parametrize(
    "fault", [(500, {}), (200, {"choices": []}), (429, {"error": "slow down"}, {"Retry-After": "0.1"})], ids=str
)
def test_a_passing_fault_is_retried_at_no_cost(api, model, fault):
    model.script = in_turn(fault)
    assert play(api)["grade"]["score"] == 1


def test_a_lasting_fault_gives_no_score_and_no_place_in_the_mean(api, model):
    model.script = lambda request: (503, {"error": "overloaded"})
    episode = play(api, status="failed")
    assert (episode["ending"], episode["grade"]["score"], len(model.requests)) == ("errored", None, 3)
    assert "overloaded" in episode["error"] and episode["error_code"] == "endpoint"
    assert [episode["summary"][name] for name in ("episodes", "errored", "mean_score")] == [0, 1, None]


def test_an_evaluation_with_nothing_graded_has_failed_with_the_cause_and_can_be_resumed(api, model):
    model.script = lambda request: (500, {"error": "out of memory"})
    evaluation = api.finished(api.submit("with-tools", tasks=["order_tracking"], episodes=3))
    assert (evaluation["status"], evaluation["counts"]["errored"]) == ("failed", 3)
    assert "out of memory" in evaluation["error"] and evaluation["error_code"] == "no_trial_graded"

    model.reset()
    ok(api.post(f"/v1/evaluations/{evaluation['id']}/resume"))
    evaluation = api.finished(evaluation["id"])
    assert (evaluation["status"], evaluation["counts"]["completed"]) == ("completed", 3)
    assert (evaluation["error"], evaluation["error_code"]) == (None, None)


def test_a_reply_past_the_size_limit_errors_the_trial_and_is_not_asked_for_again(api, model):
    model.script = lambda request: completion("x" * MAX_REPLY_BYTES)
    assert f"{MAX_REPLY_BYTES:,} bytes" in play(api, status="failed")["error"]
    assert len(model.requests) == 1


def test_a_reply_past_the_size_limit_stops_an_evaluation_that_has_a_cap(api, model):
    model.script = lambda request: completion("x" * MAX_REPLY_BYTES)
    evaluation = api.finished(api.submit("three-at-once", episodes=50, token_cap=10**9))
    wait_for(lambda: not api.finished(evaluation["id"])["counts"]["running"], "its trials to stop")
    assert (evaluation["status"], evaluation["counts"]["errored"]) == ("failed", 0) and len(model.requests) <= 8


def test_context_overflow_is_not_retried_and_its_score_counts(api, model):
    model.script = in_turn((400, {"error": {"code": "context_length_exceeded"}}))
    episode = play(api)
    assert (episode["ending"], len(model.requests)) == ("context_overflow", 1)
    assert (episode["summary"]["endings"], episode["summary"]["mean_score"]) == ({"context_overflow": 1}, 0)


@pytest.mark.parametrize("status", [401, 429])
def test_a_setup_fault_stops_the_evaluation_with_the_providers_words_and_no_key(api, model, status):
    model.script = lambda request: (
        status,
        {"error": {"message": f"No credit for {KEY}", "code": "insufficient_quota"}},
    )
    evaluation = api.finished(api.submit("with-tools", episodes=1000))
    assert (evaluation["status"], evaluation["counts"]["completed"], evaluation["counts"]["errored"]) == (
        "failed",
        0,
        0,
    )
    assert "No credit for [key]" in evaluation["error"] and evaluation["error_code"] == "endpoint_refused"
    wait_for(lambda: not api.finished(evaluation["id"])["counts"]["running"], "its trials to stop")
    assert len(model.requests) < 100  # only those that were in flight


def test_a_missing_key_is_named(api, model):
    evaluation = api.finished(api.submit("without-key"))
    assert "UNSET_KEY" in evaluation["error"] and evaluation["error_code"] == "missing_model_key"
    assert model.requests == []
