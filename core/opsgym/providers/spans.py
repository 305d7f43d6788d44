"""Records a request to a model as a span, by OpenTelemetry's semantic conventions for generative AI."""

import json
import os
from collections.abc import Awaitable
from urllib.parse import urlsplit

from opsgym.api.episodes import Turn, Usage
from opsgym.providers import azure
from opsgym.settings import ModelEndpoint
from opsgym.types import Json
from opsgym_services.tracer import Tracer, known

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


async def traced(
    tracer: Tracer, config: ModelEndpoint, request: Json, asking: Awaitable[tuple[Turn, Usage]]
) -> tuple[Turn, Usage]:
    address = urlsplit(config.base_url)
    provider = "anthropic" if config.api == "messages" else "azure.ai.openai" if azure.is_azure(address) else "openai"
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": config.model,
        "gen_ai.request.temperature": request.get("temperature", config.temperature),
        "gen_ai.request.top_p": request.get("top_p"),
        "gen_ai.request.max_tokens": request.get("max_completion_tokens", request.get("max_tokens", config.max_tokens)),
        "server.address": address.hostname,
        "server.port": address.port or (443 if address.scheme == "https" else 80),
    }
    with tracer.span(f"chat {config.model}", attributes, "CLIENT") as span:
        captures = span.is_recording() and os.environ.get(_CAPTURE, "").lower() in (
            "true",
            "span_only",
            "span_and_event",
        )
        if captures:
            span.set_attribute("gen_ai.input.messages", json.dumps(list(map(_message, request["messages"]))))
        turn, usage = await asking
        results = {
            "gen_ai.response.finish_reasons": turn.finish_reason and [turn.finish_reason],
            "gen_ai.usage.input_tokens": usage.prompt_tokens,
            "gen_ai.usage.output_tokens": usage.completion_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
            "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
            "opsgym.cost": usage.cost,
        }
        span.set_attributes(known(results))
        if captures:
            reply = _message({"role": "assistant", **dict(turn)}) | {"finish_reason": turn.finish_reason or "stop"}
            span.set_attribute("gen_ai.output.messages", json.dumps([reply]))
        return turn, usage


def _message(message: Json) -> Json:
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    else:
        parts = [{"type": "text", "content": message["content"]}] if message["content"] else []
        parts += [
            {"type": "tool_call", "id": call["id"], **call["function"]} for call in message.get("tool_calls") or ()
        ]
    return {"role": message["role"], "parts": parts}
