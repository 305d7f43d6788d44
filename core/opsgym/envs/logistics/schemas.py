"""How a model gives its action: by calling a function, or as JSON that is held to a schema."""

from opsgym.envs.logistics.models import STATUSES, TOOLS, Setup
from opsgym.envs.shared.schemas import NOTE, TEXT, function, object_of, one_of
from opsgym.types import Json

_TYPES: Json = {"status": one_of(*STATUSES), "refund_amount": {"type": "number"}, "message": NOTE}


def reply_schema(env: Setup) -> Json:
    example = {"tool": "get_tracking", "parameters": {"order_id": "ORD-12345"}}
    parameters = {"anyOf": [each["parameters"] for each in tools(env)]}
    return object_of(tool=one_of(*TOOLS), parameters=parameters) | {"examples": [example]}


def tools(env: Setup) -> list[Json]:
    return [
        function(name, spec.description, **{each: _TYPES.get(each, TEXT) for each in spec.parameters})
        for name, spec in TOOLS.items()
    ]


def action_from_call(env: Setup, name: str, arguments: Json) -> Json:
    return {"tool": name, "parameters": arguments}
