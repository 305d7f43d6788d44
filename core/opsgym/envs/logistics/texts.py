"""What a model or a person reads: the rules, the opening, and what each step adds."""

import json

from opsgym.envs.logistics.models import TOOLS, Setup
from opsgym.envs.shared.data_files import read
from opsgym.types import Info, Json

_RULES = read("logistics", "rules.md").strip()


def rules(env: Setup) -> str:
    tools = (f"- {name}({', '.join(spec.parameters)}): {spec.description}" for name, spec in TOOLS.items())
    return _RULES.format(tools="\n".join(tools), **vars(env.config))


def describe(env: Setup, observation: Json, info: Info | None) -> str:
    """A conversation already holds the earlier results, so each message adds only what is new."""
    lines = [info["explanation"] if info else observation["task_description"]]
    if info and info["tool_result"]:
        lines.append(json.dumps(info["tool_result"], ensure_ascii=False))
    if not observation["is_done"]:
        left = observation["max_steps"] - observation["step_count"]
        lines.append(f"Customer sentiment: {observation['customer_sentiment']:.2f}. Steps left: {left}.")
    return "\n".join(lines)
