"""The results, state and JSON schemas that OpenEnv's clients read."""

from pydantic import BaseModel, Field
from pydantic_core import from_json, to_json

from opsgym.api.episodes import EpisodeRecord
from opsgym.environment import AnyEnvironment
from opsgym.types import Ending, Grade, Json, Split
from opsgym_gateway.episodes.encoding import EncodedStep

_DRAFT_7 = "http://json-schema.org/draft-07/schema#"


class Result(BaseModel):
    observation: Json
    reward: float | None
    done: bool
    metadata: Json = Field(description="Also inside the observation, which is where older clients look.")


class State(BaseModel):
    """An episode's progress, with nothing hidden in it. Before a reset, its ids are null."""

    episode_id: str | None = Field(None, description="The caller's label, or else `id`.")
    id: str | None = None
    step_count: int = 0
    task: str | None = None
    split: Split | None = None
    total_reward: float = 0
    done: bool = False
    ending: Ending | None = None
    grade: Grade | None = None
    actions: list[Json | None] = []


def result(observation: Json, reward: float | None, done: bool, metadata: Json) -> Json:
    inner = observation if "metadata" in observation else observation | {"metadata": metadata}
    return {"observation": inner, "reward": reward, "done": done, "metadata": metadata}


def encoded_result(step: EncodedStep) -> bytes:
    """A step's `result` as JSON, spliced from the bytes that were encoded for storage."""
    facts = to_json({"id": step.id, "step": step.step, "grade": step.grade, "ending": step.ending})
    observation, metadata = step.observation, b"%b,%b" % (facts[:-1], step.info[1:])
    if observation == b"{}" or b'"metadata":' in observation:  # splicing would give bad JSON or a repeated key
        return to_json(result(from_json(observation), step.reward, step.done, from_json(metadata)))
    outcome = to_json({"reward": step.reward, "done": step.done})
    return b'{"observation":%b,"metadata":%b},"metadata":%b,%b' % (observation[:-1], metadata, metadata, outcome[1:])


def state(record: EpisodeRecord, *, with_actions: bool) -> State:
    return State(
        **{name: getattr(record, name) for name in State.model_fields.keys() - {"episode_id", "actions"}},
        episode_id=record.label or record.id,
        actions=[step.action for step in record.steps if with_actions],
    )


def json_schemas(env: AnyEnvironment) -> Json:
    """OpenEnv's validator adds `reward` and `done` to an observation before checking it against the schema."""
    observation = env.observation_type.model_json_schema(mode="serialization")
    added = {"reward": {"type": ["number", "null"]}, "done": {"type": "boolean"}, "metadata": {"type": "object"}}
    observation["properties"] = added | observation.get("properties", {})
    return {
        "action": _action_schema(env),
        "observation": observation,
        "state": State.model_json_schema(),
    }


def _action_schema(env: AnyEnvironment) -> Json:
    """The action's schema, in the form that verifiers' OpenEnv bridge needs.

    The bridge replaces a schema titled "Action" with MCP's. It sends a reply that is not a JSON object as the value of
    the one field in `required`, and fails the rollout unless that lists exactly one. Any other schema therefore lists
    one there, and refers to its real self with `$ref`. Draft 7 ignores what stands beside `$ref`, so the same actions
    are valid.
    """
    schema: Json = env.action_type.model_json_schema() | {"title": f"{env.name} action"}
    if len(required := schema.get("required", ())) == 1:
        return schema
    definitions = schema.pop("$defs", {}) | {"action": schema}
    first = list(required or schema.get("properties", ()))[:1]
    return schema | {"required": first, "$schema": _DRAFT_7, "$ref": "#/$defs/action", "$defs": definitions}
