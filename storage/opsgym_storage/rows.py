"""Between an episode's record and its row, which has a column for each part of its grade and usage."""

from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_json
from sqlalchemy import Column, Row

from opsgym.types import Json
from opsgym.wire.episodes import EpisodeSummary, Usage
from opsgym_storage import records, traits
from opsgym_storage.database import encoded
from opsgym_storage.tables import episodes

_GRADE = ("score", "success", "breakdown", "causes")
_MOVES = TypeAdapter(list[records.Move])


def from_hash(fields: records.Fields) -> Json:
    """The observations go to SQL as they were sent, and are never made into objects."""
    episode = records.parts(fields)
    moves = _MOVES.validate_json(episode["steps"])
    return row_of(episode | records.totals(episode, moves), moves)


def row_of(episode: Json, moves: records.Moves) -> Json:
    """Every column but `setup`, which the archive adds."""
    return {
        **episode,
        "causes": [],
        **episode["grade"],
        **vars(episode["usage"]),
        "state": to_json(episode["state"]),  # now, since a batch of parsed states would not fit a processor's cache
        "steps_size": len(encoded(episode["steps"])),
        "rules": traits.rules_digest(episode["version"], episode["config"], episode["options"], episode["secret_id"]),
        "tools": traits.tools_used(episode, moves),
        "errors": traits.errors_met(episode, moves),
        "losses": traits.losses(episode["grade"].get("causes", [])),
    }


def columns_of(model: type[EpisodeSummary]) -> list[Column[Any]]:
    return [column for column in episodes.c if column.name in (*model.model_fields, *_GRADE, *Usage.model_fields)]


def fields_of(row: Row[Any]) -> Json:
    fields = row._asdict()
    grade = {name: fields.pop(name) for name in _GRADE}
    usage = {name: fields.pop(name) for name in Usage.model_fields}
    return {**fields, "grade": grade, "usage": usage}
