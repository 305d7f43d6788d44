"""How a model gives its action: by calling a function, or as JSON that is held to a schema."""

from opsgym.envs.shared.schemas import TEXT, function, object_of
from opsgym.envs.spatial.models import Setup
from opsgym.types import Json


def reply_schema(env: Setup) -> Json:
    return object_of(answer=TEXT) | {"examples": [{"answer": "..."}]}


def tools(env: Setup) -> list[Json]:
    return [function("answer", "Answer the question that was just asked.", answer=TEXT)]
