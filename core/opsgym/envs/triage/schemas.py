"""How a model gives its action: by calling a function, or as JSON that is held to a schema."""

from opsgym.envs.shared.schemas import NOTE, function, object_of, one_of
from opsgym.envs.tickets import DEPARTMENTS, FIELD_SCHEMAS, URGENCIES
from opsgym.envs.triage.models import ACTIONS, JOBS, Action, Setup
from opsgym.types import Json

_SCHEMAS = FIELD_SCHEMAS | {"urgency": one_of(*URGENCIES), "department": one_of(*DEPARTMENTS)}
_EXAMPLES = {"urgency": "high", "department": "returns", "next_step": "chase", "figure": 21, "update_within_hours": 4}


def reply_schema(env: Setup) -> Json:
    """Requiring each action's own fields would take an `anyOf` at the root, which OpenAI refuses."""
    names = JOBS[env.task].actions
    fields = {field: schema for name in names for field, schema in _fields(name).items()}
    return object_of(action_type=one_of(*names), **fields) | {
        "required": ["action_type"],
        "examples": [
            {"action_type": name} | {each: _EXAMPLES[each] for each in ACTIONS[name].fields} for name in names
        ],
    }


def tools(env: Setup) -> list[Json]:
    return [function(name, ACTIONS[name].description, **_fields(name)) for name in JOBS[env.task].actions]


def action_from_call(env: Setup, name: str, arguments: Json) -> Json:
    return {**arguments, "action_type": name}


def tool_of(env: Setup, action: Json) -> str:
    return Action.model_validate(action).name


def _fields(name: str) -> Json:
    _, fields, note = ACTIONS[name]
    return {each: _SCHEMAS[each] for each in fields} | ({note: NOTE} if note else {})
