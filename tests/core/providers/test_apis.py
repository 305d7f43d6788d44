"""Whole episodes through each API, against a server that refuses what its provider would."""

import json

import pytest

from opsgym.providers.errors import ProviderUnavailable
from tests.support.api import TELL, TRACK
from tests.support.model import as_call, call, competent, completion, in_turn, reasoning

each_api = pytest.mark.parametrize("api", ["chat", "responses", "messages"])
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
LOGPROBS = {"content": [{"token": "Hi", "logprob": -0.25, "bytes": [72, 105], "top_logprobs": []}]}


def chunks(*deltas, finish_reason="stop"):
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": finish_reason}]
    return 200, iter([{"choices": [choice]} for choice in choices])


@each_api
@streamed_or_not
@pytest.mark.parametrize("actions", ["tools", "json"])
def test_an_episode_with_reasoning_is_solved(model, play, api, stream, actions):
    model.script = reasoning(competent)
    score, steps = play(api=api, stream=stream, actions=actions)
    assert (score, [step.turn.reasoning for step in steps]) == (1, ["Look it up."] * 2)
    assert {(step.usage.prompt_tokens, step.usage.completion_tokens) for step in steps} == {(100, 10)}
    assert [each.get("stream", False) for each in model.requests] == [stream] * 2


@each_api
@streamed_or_not
@pytest.mark.parametrize(
    "unusable",
    [
        {},
        {"content": " \n"},
        {"finish_reason": "length"},
        {"calls": [as_call(TRACK)], "finish_reason": "length"},
        {"calls": [call("look up.order", "{}")]},
        {"calls": [call("9" * 100, "{}")]},
        {"calls": [call("get_tracking", "[1]")]},
        {"content": "Both.", "calls": [call("nothing", "{}", "a"), call("nobody", "{}", "b")]},
    ],
    ids=lambda each: json.dumps(each)[-50:],
)
def test_the_history_after_an_unusable_turn_is_accepted(model, play, api, stream, unusable):
    model.script = reasoning(in_turn(completion(**unusable)))
    _, steps = play(api=api, stream=stream)
    assert (steps[0].info["valid"], steps[-1].action["tool"], len(model.requests)) == (False, "update_crm", 3)


@streamed_or_not
@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"reasoning_content": "Look it up."},
        {"reasoning_content": ""},
        {"reasoning": "Look it up.", "reasoning_details": [{"type": "reasoning.encrypted", "data": "abc"}]},
        {"reasoning_opaque": "abc"},
        {"content": f"<think>Not {json.dumps(TELL)}</think>\n"},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Look it up."}]}]},
        {"tool_calls": [as_call(TRACK) | {"extra_content": {"google": {"thought_signature": "abc"}}}]},
    ],
    ids=lambda each: json.dumps(each)[:40],
)
def test_reasoning_goes_back_in_the_field_that_it_came_in(model, play, stream, fields):
    message = {"role": "assistant", "content": None, "tool_calls": [as_call(TRACK)]} | fields
    model.script = in_turn(completion(refusal=None, annotations=[], **message))
    assert play(stream=stream)[0] == 1
    assert model.requests[1]["messages"][2] == message


def test_the_fragments_of_signed_reasoning_are_joined(model, play):
    part, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "index": 0}
    fragments = [part | {"text": "Look ", "signature": ""}, part | {"text": "it up."}, part | {"signature": "abc"}]
    fragments += [sealed | {"data": "x"}, sealed | {"data": "y"}]
    model.script = in_turn(chunks(*({"reasoning_details": [each]} for each in fragments), {"content": "Hm."}))
    play(stream=True)
    whole = part | {"text": "Look it up.", "signature": "abc"}
    assert model.requests[1]["messages"][2]["reasoning_details"] == [whole, *fragments[3:]]


@pytest.mark.parametrize("index", [{}, {"index": 0}], ids=["no index", "one index"])
def test_streamed_calls_are_told_apart_by_their_ids(model, ask, index):
    calls = [as_call(TRACK, "a"), as_call(TELL, "b")]
    model.script = in_turn(chunks(*({"tool_calls": [each | index]} for each in calls)))
    assert ask(stream=True)[0].tool_calls == calls


def test_the_ids_that_we_make_are_nine_letters_or_digits(model, play):
    model.script = in_turn(completion(calls=[as_call(TRACK, None), as_call(TRACK, None)]))
    play()
    ids = {each["id"] for each in model.requests[1]["messages"][2]["tool_calls"]}
    assert len(ids) == 2 and all(len(each) == 9 and each.isalnum() for each in ids)


@each_api
def test_a_plain_answer_to_a_request_for_a_stream_is_read(model, play, api):
    model.streams = False
    assert play(api=api, stream=True)[0] == 1


@pytest.mark.parametrize(
    ("api", "events"),
    [
        ("chat", [{"choices": [{"delta": {"content": "Half"}}]}]),
        ("chat", ["[DONE]"]),
        ("chat", [{"choices": [{"delta": {"content": "Half"}}]}, {"error": {"message": "It broke."}}, "[DONE]"]),
        ("chat", [[1]]),
        ("responses", [{"type": "response.output_item.done", "item": {"type": "message", "content": []}}]),
        ("responses", [{"type": "response.failed", "response": {"error": {"code": "server_error"}}}]),
        ("messages", [{"type": "message_start", "message": {"content": []}}]),
        ("messages", [{"type": "error", "error": {"type": "overloaded_error"}}]),
    ],
)
def test_a_stream_that_breaks_off_is_an_outage(model, ask, api, events):
    model.script = in_turn((200, iter(events)))
    with pytest.raises(ProviderUnavailable) as caught:
        ask(api=api, stream=True)
    assert caught.value.throttled == ("overloaded" in json.dumps(events))


@pytest.mark.parametrize(
    ("api", "expected"),
    [
        ("chat", {"max_completion_tokens": 50, "reasoning_effort": "low"}),
        ("responses", {"max_output_tokens": 50, "reasoning": {"effort": "low"}, "store": False}),
        ("messages", {"max_tokens": 50, "output_config": {"effort": "low"}, "thinking": {"type": "adaptive"}}),
    ],
)
def test_sampling_is_sent_under_the_apis_own_names(model, connect, run, api, expected):
    sampling = {"max_completion_tokens": 50, "reasoning_effort": "low"}
    run(connect(api=api, max_tokens=9).ask({"messages": [{"role": "user", "content": "ORD-1"}]} | sampling))
    assert expected.items() <= model.requests[0].items() and 9 not in model.requests[0].values()


def test_extra_body_is_merged_and_a_null_removes_a_field(model, ask):
    ask(
        stream=True,
        temperature=1,
        extra_body={"enable_thinking": False, "stream_options": {"a": 1}, "temperature": None},
    )
    [sent] = model.requests
    assert (sent["enable_thinking"], sent["stream_options"]) == (False, {"include_usage": True, "a": 1})
    assert "temperature" not in sent


def test_the_rules_and_a_continued_conversation_are_marked_for_anthropics_cache(model, play):
    play(api="messages")
    ends = [(each["system"][-1], each["messages"][-1]["content"][-1]) for each in model.requests]
    assert [["cache_control" in block for block in each] for each in ends] == [[True, False], [True, True]]
    play(api="messages", extra_body={"cache_control": None})
    assert "cache_control" not in json.dumps(model.requests[2:])


@streamed_or_not
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_log_probabilities_and_token_ids_are_kept_on_request(model, ask, api, stream):
    status, body = completion("Hi")
    body["choices"][0] |= {"logprobs": LOGPROBS, "token_ids": [7]}
    model.script = in_turn((status, body | {"prompt_token_ids": [1, 2]}))
    turn, _ = ask(api=api, stream=stream, logprobs=True, token_ids=api == "chat")
    assert turn.logprobs == [{"token": "Hi", "logprob": -0.25}]
    if api == "chat":
        assert (turn.prompt_token_ids, turn.token_ids) == ([1, 2], [7])
        assert model.requests[0]["logprobs"] is model.requests[0]["return_token_ids"] is True
