"""Whose fault each error is. The wordings imitate several providers', to test each kind and not one example."""

import asyncio
import json
import threading

import pytest

from opsgym.providers.errors import (
    BudgetTooLarge,
    ConfigurationError,
    ContextOverflow,
    ErrorReply,
    ProviderUnavailable,
    RequestRejected,
)
from tests.support.api import TRACK
from tests.support.model import competent, completion, in_turn

FIRST = {"messages": [{"role": "user", "content": "ORD-1"}]}
ODD = 400, {"error": {"message": "Something odd."}}

KINDS = {
    ContextOverflow: [
        (400, "9100 tokens were sent, and the maximum prompt length is 8192."),
        (400, "the request exceeds the available context size"),
        (400, "The prompt (length 4200) is longer than the maximum model length of 4096"),
        (400, {"message": "prompt is too long: 1036683 tokens > 1000000 maximum"}),
        (400, {"message": "The input token count (9100) exceeds the number allowed (8192)."}),
        (400, {"message": "Range of input length should be at most 30720"}),
        (400, {"message": "Your request exceeded model token limit: 8192"}),
        (400, {"message": "Please reduce the length of the messages or completion.", "param": "messages"}),
        (413, {"code": "too_many_input_tokens"}),
        (400, "Prompt exceeds max length"),
        (400, "This model takes 8,192 tokens, and you sent 9,100."),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 4096."),
        (200, {"code": 400, "message": "Provider error", "metadata": {"raw": "Input is too long for this model"}}),
    ],
    RequestRejected: [
        (400, {"code": "content_filter", "param": "prompt"}),
        (400, {"code": "invalid_prompt", "message": "It was flagged as violating our usage policy."}),
        (400, {"code": "data_inspection_failed"}),
        (400, {"message": "Content Exists Risk"}),
        (403, {"message": "This model requires moderation, and your input was flagged."}),
        (413, {"message": "Request too large on tokens per minute (TPM): Limit 6000, Requested 9000"}),
        (200, {"code": "bio_policy"}),
    ],
    ProviderUnavailable: [
        (424, "Failed dependency"),
        (500, "failed to load model: not enough memory for the requested context size"),
        (500, "error parsing the configuration"),
        (502, "Malformed response from the upstream server"),
        (429, "over the maximum number of tokens for a minute"),
        (429, {"message": "You exceeded your current quota, please check your plan and billing details."}),
        (529, {"type": "overloaded_error"}),
        (200, {"message": "Upstream error"}),
    ],
    ConfigurationError: [
        (301, ""),
        (401, "Who are you?"),
        (402, "Pay first."),
        (404, "No such model."),
        (429, {"code": "insufficient_quota"}),
        (400, {"message": "Your credit balance is too low to access the API."}),
        (400, {"message": "API key not valid.", "status": "INVALID_ARGUMENT"}),
        (400, "temperature is not supported"),
        (400, {"message": "The model `m-1.5` does not exist."}),
        (400, {"message": "At most 20 tokens can be listed.", "param": "top_logprobs"}),
        (400, {"message": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.", "param": "max_tokens"}),
    ],
    type(None): [
        (400, {"message": "Invalid 'messages[2].tool_calls[0].id': string too long.", "param": "messages[2]"}),
        (400, {"message": "Failed to parse the tool call.", "param": "messages[2].tool_calls[0]"}),
        (422, {"detail": [{"msg": "Field required", "input": {"message": "It says that the prompt is too long."}}]}),
        (413, "Request Entity Too Large"),
        (400, {"message": "Invalid 'input[2].call_id': string too long.", "param": "input[2].call_id"}),
        (400, {"message": "This schema is not allowed.", "param": "tools[0].function.parameters"}),
        (400, "The model asked for a tool that was not found."),
        (400, "Unable to parse the function calling config."),
        (400, "Tool choice requires --tool-call-parser to be set"),
    ],
}


@pytest.mark.parametrize(
    ("kind", "status", "error"),
    [(kind, *case) for kind, cases in KINDS.items() for case in cases],
    ids=lambda each: str(each)[-40:],
)
def test_an_errors_kind_is_recognised(kind, status, error):
    reply = ErrorReply(status, json.dumps({"error": error}))
    assert (type(reply.error("")), reply.is_malformed_call()) == (kind, False)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After-Ms": "1500", "Retry-After": "2"}, 1.5),
        ({"Retry-After": "Fri, 31 Dec 2999 23:59:59 GMT"}, 300),
        ({"Retry-After": "Thu, 01 Jan 1970 00:00:01 GMT"}, 0),
        ({"Retry-After": "soon"}, 0),
    ],
)
@pytest.mark.parametrize("api", ["chat", "messages"])
def test_retry_after_is_read_in_each_of_its_forms_and_the_sdk_does_not_retry(model, ask, api, headers, seconds):
    model.script = in_turn((429, {}, headers))
    with pytest.raises(ProviderUnavailable) as caught:
        ask(api=api)
    assert (caught.value.retry_after, caught.value.throttled, len(model.requests)) == (seconds, True, 1)


def failed(native):
    choice = {"message": {"content": ""}, "finish_reason": "error", "native_finish_reason": native}
    return 200, {"choices": [choice]}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "reply",
    [
        (400, {"error": {"code": "tool_use_failed", "failed_generation": '<function=get_tracking{"ord'}}),
        (400, {"error": {"code": "json_validate_failed", "failed_generation": json.dumps(TRACK)}}),
        (500, {"error": {"message": "error parsing tool call: raw='{\"order_id\": ]'"}}),
        (500, {"error": {"message": "Failed to parse tool call arguments as JSON"}}),
        (500, {"error": "The model's output could not be parsed."}),
        (424, {"message": "Model produced invalid sequence as part of ToolUse."}),
        failed("MALFORMED_FUNCTION_CALL"),
    ],
    ids=lambda each: json.dumps(each)[:60],
)
def test_output_that_the_server_could_not_parse_is_an_invalid_step(model, play, reply, stream):
    model.script = in_turn(reply if reply[0] != 200 else (200, reply[1] | {"usage": None}))
    score, (bad, *_) = play(stream=stream)
    assert (score, bad.action, bad.turn.error_code, len(model.requests)) == (0.95, None, "unparsable_turn", 3)
    assert bad.turn.error in model.requests[1]["messages"][-1]["content"]
    assert (bad.usage.prompt_tokens, bad.usage.cost) == (0, 0)  # so that a cap can still be held


def test_any_other_failed_generation_is_an_outage(model, ask):
    model.script = in_turn(failed("INTERNAL"))
    with pytest.raises(ProviderUnavailable):
        ask()


def test_an_unfamiliar_refusal_stops_everything_only_until_such_a_request_is_answered(model, connect, run):
    endpoint, model.script = connect(), in_turn(ODD, completion("Hi"), ODD, ODD)
    with pytest.raises(ConfigurationError):
        run(endpoint.ask(FIRST))
    run(endpoint.ask(FIRST))
    with pytest.raises(RequestRejected):
        run(endpoint.ask(FIRST))
    with pytest.raises(ConfigurationError):  # another evaluation's parameter may be the cause
        run(endpoint.ask(FIRST | {"top_p": 0.5}))


def test_an_unfamiliar_refusal_on_a_later_turn_loses_one_episode(model, play):
    model.script = lambda request: ODD if len(request["messages"]) > 2 else competent(request)
    with pytest.raises(RequestRejected):
        play()


def test_an_unfamiliar_refusal_waits_for_a_slower_answer(model, connect, run):
    refused = threading.Event()

    def script(request):
        if request["messages"] == FIRST["messages"]:
            refused.set()
            return ODD
        refused.wait(10)
        threading.Event().wait(0.1)
        return completion("Hi")

    async def both():
        other = {"messages": [{"role": "user", "content": "Hello"}]}
        return await asyncio.gather(endpoint.ask(FIRST), endpoint.ask(other), return_exceptions=True)

    endpoint, model.script = connect(), script
    assert [type(each) for each in run(both())] == [RequestRejected, tuple]


@pytest.mark.parametrize(
    ("prompt", "fields", "budgets", "fits"),
    [
        (900, {"max_tokens": 8000}, [8000, 4000], True),
        (1500, {"max_tokens": 7000}, [7000, 3500], True),
        (1500, {"extra_body": {"max_tokens": 30_000}}, [30_000, 15_000, 7500, 3750], True),
        (8100, {"max_tokens": 512}, [512], False),
        (9000, {"max_tokens": 4000}, [4000, 2000, 1000], False),
        (9000, {}, [0], False),
    ],
)
def test_a_reply_budget_is_halved_until_it_fits_or_is_small(model, connect, run, prompt, fields, budgets, fits):
    def window(request):
        budget = request.get("max_tokens", 0)
        words = f"The context length is 8192 tokens. You asked for {budget} output tokens on top of {prompt}."
        return completion("Hi") if prompt + budget <= 8192 else (400, {"error": {"message": words}})

    def fitting(request):
        try:
            return bool(run(endpoint.ask(request)))
        except BudgetTooLarge as error:
            return fitting(error.request)
        except ContextOverflow:
            return False

    endpoint, model.script = connect(**fields), window
    assert (fitting(FIRST), [each.get("max_tokens", 0) for each in model.requests]) == (fits, budgets)
