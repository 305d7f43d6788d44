"""How a model gives its action: by calling a function, or as JSON that is held to a schema."""

from opsgym.envs.shared.schemas import NOTE, TEXT, function, object_of, one_of
from opsgym.envs.spatial.geometry import ZONES
from opsgym.envs.spatial.models import Setup
from opsgym.types import Json

_DESCRIPTION = (
    "Answer the question that was just asked: in choice, or in zone and nearest if it has two parts. "
    "answer is for reasoning, and may be left out."
)


def _fields(env: Setup) -> Json:
    """The text comes first, so that a model held to the schema can reason before it chooses."""
    typed = {"zone": one_of(*ZONES), "nearest": TEXT} if env.task == "multi_constraint_query" else {"choice": TEXT}
    return {"answer": NOTE, **typed}


def reply_schema(env: Setup) -> Json:
    example = {name: each.get("enum", ["..."])[0] for name, each in _fields(env).items() if each != NOTE}
    return object_of(**_fields(env)) | {"examples": [example]}


def tools(env: Setup) -> list[Json]:
    return [function("answer", _DESCRIPTION, **_fields(env))]
