"""Counts a reply's tokens, each once, and prices them."""

from contextlib import suppress
from typing import Any

from opsgym.api.episodes import MOST_TOKENS, CostSource, Usage
from opsgym.settings import ModelEndpoint
from opsgym.types import Json

# The places where servers report each count.
_CACHED = ("prompt_tokens_details.cached_tokens", "cache_read_input_tokens", "prompt_cache_hit_tokens", "cached_tokens")
_WRITTEN = ("prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens")
_REASONING = ("completion_tokens_details.reasoning_tokens", "output_tokens_details.thinking_tokens", "reasoning_tokens")
_TICKS_IN_A_DOLLAR = 10**10  # xAI's unit


def load_listed_prices() -> None:
    """Reading the list takes a fifth of a second, which would otherwise delay the first reply's event loop."""
    from genai_prices.data_snapshot import get_snapshot

    get_snapshot()


def usage_of(config: ModelEndpoint, reported: Any, reply: Json, seconds: float) -> Usage:
    """`reported` is the reply's usage, under the names that chat completions give it."""
    usage = _tokens(reported)
    source: CostSource = "provider"
    if (cost := _reported_cost(reported)) is None and None not in (usage.prompt_tokens, usage.completion_tokens):
        if config.input_price is None:
            cost, source = _listed_cost(config, usage, reported, reply), "genai-prices"
        else:
            cost, source = _configured_cost(config, usage), "user"
    if cost is not None and cost <= MOST_TOKENS:
        usage.cost, usage.cost_source = round(cost, 9), source
    usage.requests, usage.seconds = 1, round(seconds, 3)
    return usage


def _tokens(reported: Any) -> Usage:
    prompt, completion = _count(reported, "prompt_tokens"), _count(reported, "completion_tokens")
    cached, written, reasoning = (_count(reported, *places) for places in (_CACHED, _WRITTEN, _REASONING))
    if prompt is not None and completion is not None:
        # Most servers count the cache within the prompt, and reasoning within the completion. One that does not shows
        # it by a part that is larger than its whole, or by a total that is larger than the two together.
        cache, total = (cached or 0) + (written or 0), _count(reported, "total_tokens") or 0
        if cache > prompt or total - prompt - completion == cache != reasoning:
            prompt += cache
        if total > prompt + completion:
            reasoning, completion = reasoning or total - prompt - completion, total - prompt
        elif reasoning and reasoning > completion and not total:
            completion += reasoning
        prompt, completion = min(prompt, MOST_TOKENS), min(completion, MOST_TOKENS)
    return Usage(
        prompt_tokens=prompt,
        completion_tokens=completion,
        cached_tokens=cached,
        cache_write_tokens=written,
        reasoning_tokens=reasoning,
    )


def _reported_cost(reported: Any) -> float | None:
    cost = _number(reported, "cost", "cost.total_cost", "estimated_cost")
    if cost is None and isinstance(ticks := _at(reported, "cost_in_usd_ticks"), int) and 0 <= ticks < 2**63:
        return ticks / _TICKS_IN_A_DOLLAR
    if _at(reported, "is_byok"):  # with the user's own key, a router's cost is only its fee
        upstream = _number(reported, "cost_details.upstream_inference_cost")
        return None if upstream is None else upstream + (cost or 0)
    return cost


def _configured_cost(config: ModelEndpoint, usage: Usage) -> float:
    plain, cost = usage.prompt_tokens or 0, (usage.completion_tokens or 0) * (config.output_price or 0)
    for tokens, price in (
        (usage.cached_tokens, config.cached_input_price),
        (usage.cache_write_tokens, config.cache_write_price),
    ):
        if tokens and price is not None:
            plain, cost = plain - tokens, cost + tokens * price
    return (cost + max(0, plain) * (config.input_price or 0)) / 1e6


_UNLISTED: set[tuple[str, str]] = set()  # each base URL and model that has no price, so that it is searched for once


def _listed_cost(config: ModelEndpoint, usage: Usage, reported: Any, reply: Json) -> float | None:
    """The price at this endpoint or, if it is not listed, at the model's maker. Nothing is downloaded."""
    if (config.base_url, config.model) in _UNLISTED:
        return None
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=_count(reported, "cache_creation.ephemeral_1h_input_tokens"),
    )
    context = {"service_tier": tier} if isinstance(tier := reply.get("service_tier"), str) else None
    for url in (config.base_url, None):
        for model in (config.model, str(reply.get("model"))):  # a deployment's name may not be its model's
            try:
                with suppress(LookupError):
                    price = genai_prices.calc_price(tokens, model, provider_api_url=url, price_context=context)
                    return float(price.total_price)
            except ValueError:  # the counts contradict each other
                return None
    _UNLISTED.add((config.base_url, config.model))
    return None


def _at(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _number(reported: Any, *paths: str) -> float | None:
    """The first of these that is a usable number."""
    values = (_at(reported, path) for path in paths)
    return next((each for each in values if type(each) in (int, float) and 0 <= each <= MOST_TOKENS), None)


def _count(reported: Any, *paths: str) -> int | None:
    number = _number(reported, *paths)
    return None if number is None else int(number)
