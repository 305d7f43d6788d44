"""Stored episodes as trajectories in Harbor's Agent Trajectory Interchange Format (ATIF).

An ATIF step is one model turn, so the steps that one turn's tool calls played are the results of one ATIF step.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from opsgym.agents import messages, parsing
from opsgym.agents.schemas import as_functions
from opsgym.api.episodes import EpisodeRecord, Step, Turn, Usage
from opsgym.environment import AgentInterface, AnyEnvironment
from opsgym.errors import InvalidInput, OpsgymError
from opsgym.replay import env_for
from opsgym.types import Json

_VERSION = "ATIF-v1.7"  # the first with embedded subagents. Later ones add only audio
_NO_SETUP = "unknown"
_ABOUT = {"env", "task", "split", "seed", "version", "options", "tags", "evaluation", "trial", "parent", "parent_step"}
_OUTCOME = {"ending", "grade", "total_reward", "error", "error_code", "created_at", "ended_at"}


class _Logprob(TypedDict):
    logprob: float


_TOKEN_IDS, _LOGPROBS = TypeAdapter(list[int]), TypeAdapter(list[_Logprob])


def trajectory(record: EpisodeRecord, setup: str | None, models: dict[str, str]) -> Json:
    """`models` maps each agent of the episode's evaluation that is a model to its name at the endpoint."""
    env: AnyEnvironment | None = None
    with suppress(OpsgymError):  # an episode of another version is exported without its rules and tools
        env = env_for(record)

    def agent(name: str | None, interface: AgentInterface | None) -> Json:
        tools = interface and as_functions(interface.tools())
        about = {"name": name or "unknown", "version": setup or _NO_SETUP}
        return _given(**about, model_name=models.get(name or ""), tool_definitions=tools)

    steps = _opening(record, env) + [_agent_step(record, env, played) for played in _by_turn(record.steps)]
    views = {view: turn.agent for step in record.steps if step.turn for view, turn in (step.turn.views or {}).items()}
    subagents = [
        _document(record, view, agent(name, env and env.seats().get(view)), list(_view_steps(record, view)))
        for view, name in views.items()
    ]
    totals = _metrics(record.usage)
    totals = {name if name == "extra" else f"total_{name}": value for name, value in totals.items()}
    return _document(record, None, agent(record.agent, env), steps) | _given(
        final_metrics=totals | {"total_steps": len(steps)},
        subagent_trajectories=subagents or None,
        extra=record.model_dump(mode="json", include=_ABOUT | _OUTCOME),
    )


def _document(record: EpisodeRecord, view: str | None, agent: Json, steps: list[Json]) -> Json:
    numbered = [{"step_id": number, **step} for number, step in enumerate(steps, 1)]
    ids = {"session_id": record.id, "trajectory_id": _trajectory_id(record, view)}
    return {"schema_version": _VERSION, **ids, "agent": agent, "steps": numbered}


def _trajectory_id(record: EpisodeRecord, view: str | None) -> str:
    return record.id if view is None else f"{record.id}/{view}"


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _by_turn(steps: list[Step]) -> list[list[Step]]:
    turns: list[list[Step]] = []
    for step in steps:
        if not (turns and step.turn and step.turn.continued):
            turns.append([])
        turns[-1].append(step)
    return turns


def _opening(record: EpisodeRecord, env: AnyEnvironment | None) -> list[Json]:
    """What the model was first sent if that was stored, and otherwise the rules and the first observation."""
    if record.steps and (turn := record.steps[0].turn) and (sent := _prompt_steps(turn)):
        return sent
    if env is None:
        return [{"source": "user", "message": _text(record.first_observation)}]
    first = env.describe(record.first_observation, None)
    return [{"source": "system", "message": env.rules()}, {"source": "user", "message": first}]


def _prompt_steps(turn: Turn) -> list[Json]:
    sources = {"system": "system", "developer": "system", "user": "user"}
    return [
        {"source": source, "message": _text(message.get("content") or "")}
        for message in turn.prompt
        if (source := sources.get(str(message.get("role"))))
    ]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _agent_step(record: EpisodeRecord, env: AnyEnvironment | None, played: list[Step]) -> Json:
    first = played[0]
    views = first.turn.views if first.turn else None
    if first.turn and not views:
        step = _turn_step(first.turn, first.usage, first.step)
    elif views:  # the model calls are in the views' own trajectories
        step = {"source": "agent", "message": _text(first.action), "llm_call_count": 0}
    else:
        function = messages.call_for(env, first.action) if env and first.action is not None else None
        turn = Turn(tool_calls=[{"function": function}]) if function else Turn(content=_text(first.action))
        step = _turn_step(turn, first.usage, first.step)
        if env and not first.usage and record.evaluation and record.agent in env.policies:
            step["llm_call_count"] = 0
    ids = iter(call["tool_call_id"] for call in step.get("tool_calls", ()))
    references = views and [{"trajectory_id": _trajectory_id(record, view)} for view in views]
    results = [
        _given(source_call_id=next(ids, None), subagent_trajectory_ref=references or None) | _result(env, each)
        for each in played
    ]
    return step | {"observation": {"results": results}} | _copied(record, first)


def _copied(record: EpisodeRecord, step: Step) -> Json:
    """A fork's first steps are its parent's, and ATIF has trainers skip such copies."""
    is_copy = record.evaluation is None and step.step <= (record.parent_step or 0)
    return {"is_copied_context": True} if is_copy else {}


def _result(env: AnyEnvironment | None, step: Step) -> Json:
    content = messages.feedback(env, step) if env else f"{step.info['explanation']}\n{_text(step.observation)}"
    extra = {"step": step.step, "action": step.action, "reward": step.reward, "valid": step.info["valid"]}
    return {"content": content, "extra": extra | {"reward_breakdown": step.info["reward_breakdown"]}}


def _view_steps(record: EpisodeRecord, view: str) -> Iterator[Json]:
    for step in record.steps:
        if step.turn and (turn := (step.turn.views or {}).get(view)):
            for each in (*_prompt_steps(turn), _turn_step(turn, turn.usage, step.step)):
                yield each | _copied(record, step)


def _turn_step(turn: Turn, usage: Usage | None, number: int) -> Json:
    calls = [_call(call, f"call_{number}_{index}") for index, call in enumerate(messages.calls_of(turn))]
    return _given(
        source="agent",
        message=turn.content or "",
        reasoning_content=turn.reasoning,
        tool_calls=calls or None,
        metrics=_metrics(usage or Usage()) | _token_data(turn) or None,
        llm_call_count=(usage and usage.requests) or None,
        extra=_given(finish_reason=turn.finish_reason, error=turn.error) or None,
    )


def _call(call: Json, call_id: str) -> Json:
    """A caller may have stored a call in any shape, and ATIF needs a name and an object of arguments.

    The id is made here, because some servers give every call the same one.
    """
    function = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = function.get("arguments", function.get("input"))
    if isinstance(arguments, str):
        with suppress(InvalidInput):
            arguments = parsing.arguments_of({"function": {"arguments": arguments}})
    parsed = {"arguments": arguments} if isinstance(arguments, dict) else {"arguments": {}, "extra": {"raw": call}}
    return {"tool_call_id": call_id, "function_name": str(function.get("name") or ""), **parsed}


def _metrics(usage: Usage) -> Json:
    counts = usage.model_dump(exclude_none=True, exclude={"requests"})
    metrics: Json = {
        name: counts.pop(name) for name in ("prompt_tokens", "completion_tokens", "cached_tokens") if name in counts
    }
    if "cost" in counts and usage.cost_source in ("provider", "genai-prices"):  # a user's prices may be in any currency
        metrics["cost_usd"] = counts.pop("cost")
    return metrics | _given(extra=counts or None)


def _token_data(turn: Turn) -> Json:
    """Each field is left out unless it has the shape that a worker stores."""
    extras, found = turn.model_extra or {}, {}
    for ours, theirs in (("prompt_token_ids", "prompt_token_ids"), ("token_ids", "completion_token_ids")):
        with suppress(KeyError, ValidationError):
            found[theirs] = _TOKEN_IDS.validate_python(extras[ours])
    with suppress(KeyError, ValidationError):
        return found | {"logprobs": [each["logprob"] for each in _LOGPROBS.validate_python(extras["logprobs"])]}
    return found
