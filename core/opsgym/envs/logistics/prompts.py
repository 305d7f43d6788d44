"""The text and the schemas that an agent is given: the rules, each observation as text, and the tools."""

import json
from functools import lru_cache

from opsgym import Info, Json
from opsgym.envs.logistics.models import STATUSES, TOOLS
from opsgym.envs.shared.data_files import read
from opsgym.envs.shared.schemas import NOTE, TEXT, function, object_of, one_of

_RULES = read("logistics", "rules.md").strip()


@lru_cache
def rules(loop_repeats: int, loop_window: int) -> str:
    tools = (f"- {name}({', '.join(spec.parameters)}): {spec.description}" for name, spec in TOOLS.items())
    return _RULES.format(tools="\n".join(tools), loop_repeats=loop_repeats, loop_window=loop_window)


def describe(observation: Json, info: Info | None) -> str:
    """The conversation already holds the earlier results, so each message adds only what is new."""
    lines = [info["explanation"] if info else observation["task_description"]]
    if info and info["tool_result"]:
        lines.append(json.dumps(info["tool_result"], ensure_ascii=False))
    if not observation["is_done"]:
        left = observation["max_steps"] - observation["step_count"]
        lines.append(f"Customer sentiment: {observation['customer_sentiment']:.2f}. Steps left: {left}.")
    return "\n".join(lines)


_TYPES: Json = {"status": one_of(*STATUSES), "refund_amount": {"type": "number"}, "message": NOTE}


def reply_schema() -> Json:
    example = {"tool": "get_tracking", "parameters": {"order_id": "ORD-12345"}}
    parameters = {"anyOf": [each["parameters"] for each in tools()]}
    return object_of(tool=one_of(*TOOLS), parameters=parameters) | {"examples": [example]}


def tools() -> list[Json]:
    return [
        function(name, spec.description, **{each: _TYPES.get(each, TEXT) for each in spec.parameters})
        for name, spec in TOOLS.items()
    ]
