"""The model flags, from the command line to the report."""

import json

import pytest

from opsgym_cli.evaluation.request import read_arguments
from tests.support.model import KEY, USAGE, competent, completion, in_turn, reasoning

ONE = ("eval", "logistics", "--task", "order_tracking", "--episodes", "1")
SECRET = "a-very-secret-value"


@pytest.mark.slow  # each run imports Anthropic's SDK
def test_a_resume_sends_back_signed_thinking_and_needs_the_header_again(cli, model, tmp_path):
    thinking = reasoning(competent)
    model.script = lambda request: (401, {"error": SECRET}) if len(request["messages"]) > 2 else thinking(request)
    header, variables = ("--header", f"X-Team: {SECRET}"), {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": KEY}
    failed = cli(*ONE, "--model", "anthropic/claude-sonnet-4-5", *header, status=1, **variables)
    resume = ("evaluations", "resume", failed.stderr.split()[-1])
    assert "X-Team" in cli(*resume, status=1, **variables).stderr

    model.script = thinking
    result = json.loads(cli(*resume, *header, "--json", **variables).stdout)
    overall = result["summary"]["overall"]
    assert (overall["mean_score"], overall["usage"]["cost_source"], len(model.requests)) == (1, "genai-prices", 3)
    assert (model.last_headers["x-team"], model.last_headers["x-api-key"]) == (SECRET, KEY)
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"X-Team" in stored and SECRET.encode() not in stored and SECRET not in failed.stdout + failed.stderr


def test_a_cap_counts_reasoning_that_is_reported_apart_and_the_output_has_the_final_figure(cli, model, tmp_path):
    usage = USAGE | {"total_tokens": 5110, "completion_tokens_details": {"reasoning_tokens": 5000}}
    model.script = lambda request: completion("Hm.", usage=usage)
    output = tmp_path / "result.json"
    cli(*ONE, "--model", "m", "--base-url", model.url, "--token-cap", "4096", "--output", str(output), status=1)
    evaluation = json.loads(output.read_text())["evaluation"]
    assert (evaluation["error_code"], evaluation["spent"]["tokens"]) == ("token_cap_reached", 5110)


def test_token_ids_are_stored_and_too_many_cost_the_model_nothing(cli, model):
    def script(request):
        status, body = competent(request)
        body["choices"][0]["token_ids"] = [7]
        return status, body | {"prompt_token_ids": [1] * (60_000 if len(request["messages"]) > 2 else 2)}

    model.script = script
    cli(*ONE, "--model", "m", "--base-url", model.url, "--token-ids", "--stream", "--fail-under", "1")
    first, second = (step["turn"] for step in json.loads(cli("episodes", "show", "--json").stdout)["steps"])
    assert (first["prompt_token_ids"], first["token_ids"]) == ([1, 1], [7])
    assert (second["dropped"], second["token_ids"]) == (["prompt_token_ids"], [7])


def test_a_filtered_prompt_loses_one_episode_and_a_budget_that_does_not_fit_loses_none(cli, model):
    rest = in_turn((400, {"error": {"code": "content_filter", "param": "prompt"}}), (424, {}))
    too_much = 400, {"error": {"message": "The context length is 8192 tokens."}}
    model.script = lambda request: too_much if request["max_tokens"] > 7000 else rest(request)
    flags = ("--model", "m", "--base-url", model.url, "--max-tokens", "8000", "--json")
    result = json.loads(cli(*ONE[:-1], "3", *flags, status=1).stdout)
    overall = result["summary"]["overall"]
    assert (result["status"], overall["endings"], overall["mean_score"]) == (
        "completed",
        {"completed": 2, "errored": 1},
        1,
    )


def test_extra_body_in_a_file_keeps_its_types(variables, tmp_path):
    text = "env: logistics\nmodel: 010\nextra_body: {enable_thinking: False, top_k: 20, a: {b: ['20', no, 0.5]}}"
    (path := tmp_path / "night.yaml").write_text(text)
    body = {"enable_thinking": False, "top_k": 20, "a": {"b": ["20", "no", 0.5]}}
    assert read_arguments(str(path), {}, None).endpoint == {"model": "010", "extra_body": body}
