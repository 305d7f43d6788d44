import pytest

from opsgym.api.episodes import Usage
from tests.support.model import USAGE, completion, in_turn

PRICES = {"input_price": 2, "output_price": 10}
DETAILED = {
    "prompt_tokens": 1000,
    "completion_tokens": 100,
    "total_tokens": 1100,
    "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300},
    "completion_tokens_details": {"reasoning_tokens": 80},
}
REASONED = {"completion_tokens_details": {"reasoning_tokens": 5000}}


@pytest.fixture
def usage_for(model, ask):
    def usage_for(reported, **fields):
        model.script = in_turn(completion("Hi", usage=reported))
        return ask(**fields)[1]

    return usage_for


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_each_kind_of_token_is_counted_and_priced_once(usage_for, api, stream):
    usage = usage_for(DETAILED, api=api, stream=stream, cached_input_price=0.2, cache_write_price=2.5, **PRICES)
    assert (usage.prompt_tokens, usage.cached_tokens, usage.cache_write_tokens) == (1000, 600, 300)
    assert (usage.completion_tokens, usage.reasoning_tokens) == (100, 80)
    assert usage.cost == pytest.approx((100 * 2 + 600 * 0.2 + 300 * 2.5 + 100 * 10) / 1e6)


@pytest.mark.parametrize(
    ("reported", "expected"),
    [
        ({"total_tokens": 5120, **REASONED}, (100, 5020, 5000)),
        (REASONED, (100, 5020, 5000)),
        ({"total_tokens": 130, "completion_tokens_details": {"reasoning_tokens": 10}}, (100, 30, 10)),
        ({"total_tokens": 120, "completion_tokens_details": {"reasoning_tokens": 10}}, (100, 20, 10)),
        ({"total_tokens": 620}, (100, 520, 500)),
        ({"total_tokens": 170, "cache_read_input_tokens": 50}, (150, 20, None)),
        ({"total_tokens": 120, "prompt_cache_hit_tokens": 50}, (100, 20, None)),
        ({"prompt_tokens": "many", "completion_tokens": -1}, (None, None, None)),
    ],
)
def test_tokens_that_a_server_counts_apart_are_added(usage_for, reported, expected):
    usage = usage_for({"prompt_tokens": 100, "completion_tokens": 20} | reported)
    assert (usage.prompt_tokens, usage.completion_tokens, usage.reasoning_tokens) == expected


@pytest.mark.parametrize(
    ("reported", "fields", "expected"),
    [
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.5}}, {}, (0.5, "provider")),
        ({"cost": 0.025, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.5}}, {}, (0.525, "provider")),
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 0.5}}, PRICES, (0.5, "provider")),
        ({"cost_in_usd_ticks": 5 * 10**9}, {}, (0.5, "provider")),
        ({}, {"model": "gpt-4o", **PRICES}, (0.0003, "user")),
        ({}, {"model": "gpt-4o"}, (0.00035, "genai-prices")),
        (DETAILED, {"model": "claude-sonnet-4-5"}, (0.003105, "genai-prices")),
        ({}, {}, (None, None)),
    ],
)
def test_the_cost_is_the_replys_or_else_the_users_or_else_the_listed_one(usage_for, reported, fields, expected):
    usage = usage_for(USAGE | reported, **fields)
    assert (usage.cost, usage.cost_source) == expected


def test_a_total_has_the_kinds_that_any_turn_had_and_names_the_source_of_its_cost():
    own, listed = Usage(cost=1, cost_source="user", cached_tokens=5), Usage(cost=2, cost_source="genai-prices")
    assert Usage.total([own, Usage(cost=0)]) == own
    assert Usage.total([own, listed]) == Usage(cost=3, cost_source="mixed", cached_tokens=5)
    assert Usage.total([own, Usage()]) == Usage(cached_tokens=5)
