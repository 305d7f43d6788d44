"""How a model gives its action: by calling a function, or as JSON that is held to a schema."""

from opsgym.envs.shared.schemas import TEXT, function, object_of, one_of
from opsgym.envs.triage.models import ACTIONS, JOBS, Action, Setup
from opsgym.types import Json

_EXAMPLES = {
    "urgency": "high",
    "department": "returns",
    "escalate_reason": "(why)",
    "response_draft": "(your reply to the customer)",
}


def reply_schema(env: Setup) -> Json:
    names = JOBS[env.task].actions
    fields = {field: schema for name in names for field, schema in _fields(name).items()}
    examples = [{"action_type": name} | {field: _EXAMPLES[field] for field in _fields(name)} for name in names]
    return object_of(action_type=one_of(*names), **fields) | {"required": ["action_type"], "examples": examples}


def tools(env: Setup) -> list[Json]:
    return [function(name, ACTIONS[name].description, **_fields(name)) for name in JOBS[env.task].actions]


def action_from_call(env: Setup, name: str, arguments: Json) -> Json:
    return {**arguments, "action_type": name}


def tool_of(env: Setup, action: Json) -> str:
    return Action.model_validate(action).name


def _fields(name: str) -> Json:
    _, field, choices = ACTIONS[name]
    return {field: one_of(*choices) if choices else TEXT} if field else {}
