"""Reads an episode's record from the fields of its hash in Redis."""

from typing import Any

import lz4.block
from pydantic import Field
from pydantic_core import from_json

from opsgym.types import Json
from opsgym.wire.episodes import EpisodeRecord, Step, Usage

Fields = dict[bytes, bytes]


class _UnseenStep(Step):
    observation: Json = Field(default_factory=dict, validation_alias="unread")


class Outline(EpisodeRecord):
    """For the archiver, which has no use for the observations. They are only in `encoded_steps`, as they were sent."""

    encoded_steps: bytes


def whole(fields: Fields) -> EpisodeRecord:
    return EpisodeRecord(**_read(fields, Step)[0])


def outline(fields: Fields) -> Outline:
    record, steps = _read(fields, _UnseenStep)
    return Outline(**record, encoded_steps=b"[%b]" % b",".join(steps))


def _read(fields: Fields, step_type: type[Step]) -> tuple[dict[str, Any], list[bytes]]:
    origin, head = from_json(fields[b"origin"]), from_json(fields[b"head"])
    numbers = range(1, head["progress"]["step_count"] + 1)
    encoded = [lz4.block.decompress(fields[b"%d" % number]) for number in numbers]
    steps = [step_type.model_validate_json(each) for each in encoded]
    # A fork did not pay for its parent's turns. A resumed trial takes its parent's place, so it did.
    own = steps if origin["evaluation"] else steps[origin["parent_step"] :]
    record = {
        **origin,
        **head["progress"],
        "ended_at": head["ended_at"],
        "usage": Usage.total(step.usage for step in own if step.usage or (step.turn and not step.turn.continued)),
        "invalid_steps": sum(not step.info["valid"] for step in steps),
        "first_observation": from_json(fields[b"first"]),
        "steps": steps,
        "state": head["state"],
    }
    return record, encoded
