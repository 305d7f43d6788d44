"""Reads an episode from the fields of its hash in Redis."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import lz4.block
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import from_json, to_json
from typing_extensions import TypedDict

from opsgym.api.episodes import EpisodeMetadata, EpisodeRecord, Step, Turn, Usage
from opsgym.errors import Unavailable
from opsgym.types import Json, Progress
from opsgym_storage.steps import expand_steps

Fields = dict[bytes, bytes]

_STEPS = TypeAdapter(list[Step])
_NO_USAGE = Usage()


class Head(BaseModel):
    progress: Progress
    ended_at: datetime | None
    lease: int | None = None
    steps_size: int = 0
    state_step: int = -1  # format 1 has none, and has the next field instead
    state: Any = None


class _InfoSummary(TypedDict):
    valid: bool
    reward_breakdown: dict[str, float]


class StepSummary(BaseModel):
    """A step without what the agent was shown, which is most of its size."""

    action: Json | None
    info: _InfoSummary
    by: str | None = None
    turn: Turn | None = None
    usage: Usage | None = None


StepSummaries = Sequence[StepSummary | Step]


def summary_of(step: bytes) -> StepSummary:
    """A played step ends with its observation, which is not parsed. A cut at any other place fails to validate."""
    try:
        return StepSummary.model_validate_json(step.partition(b',"observation":')[0] + b"}")
    except ValidationError:
        return StepSummary.model_validate_json(step)


class NewerFormat(Unavailable):
    """During an upgrade, a newer process has written this episode. Another try may reach one that can read it."""


def is_outage(error: Exception) -> bool:
    """Whether a store is down. Any other error concerns only the episode that was being read."""
    return isinstance(error, Unavailable) and not isinstance(error, NewerFormat)


def check_format(stored_format: bytes | None) -> None:
    """A hash with no `format` field is in format 1."""
    if stored_format and stored_format != b"2":
        detail = f"This episode is kept in format {stored_format.decode()}, from a newer opsgym. Upgrade."
        raise NewerFormat("newer_episode", detail)


def read_head(stored: bytes) -> Head:
    head = Head.model_validate_json(stored)
    if head.state_step < 0:
        head.state_step = head.progress.step_count
    return head


def state_of(head: Head, stored: bytes | None) -> bytes:
    """The JSON of the state after step `head.state_step`."""
    return lz4.block.decompress(stored) if stored else to_json(head.state)


def read_record(fields: Fields) -> EpisodeRecord:
    episode = read_fields(fields)
    del episode["steps_size"]
    steps = _STEPS.validate_python(expand_steps(list(map(from_json, episode["steps"]))))
    episode |= {"steps": steps, "first_observation": from_json(episode["first_observation"])}
    episode["state"] = from_json(episode["state"]) if episode["ending"] else None
    return EpisodeRecord(**episode | totals(episode, steps))


def read_fields(fields: Fields) -> Json:
    """An episode's record without the `totals`. The state, the first observation and each step are still JSON."""
    check_format(fields.get(b"format"))
    metadata, head = EpisodeMetadata.model_validate_json(fields[b"origin"]), read_head(fields[b"head"])
    if head.progress.grade:
        head.progress.grade.setdefault("causes", [])  # format 1 has none
    if head.progress.error_code is None and (head.progress.error or head.progress.ending == "errored"):
        head.progress = head.progress.replace(error_code=_format_1_error_code(metadata, head.progress))
    steps = [lz4.block.decompress(fields[b"%d" % number]) for number in range(1, head.progress.step_count + 1)]
    return {
        **vars(metadata),
        **vars(head.progress),
        "ended_at": head.ended_at,
        "state": state_of(head, fields.get(b"state")),
        "steps_size": head.steps_size,
        "first_observation": fields[b"first"],
        "steps": steps,
    }


def _format_1_error_code(metadata: EpisodeMetadata, progress: Progress) -> str:
    """Format 1 stored no code, so this upgrade reads the wording of release 0.1.0."""
    starts = {"grader": "The grader failed", "worker": "Its worker failed or died", "stopped": "Its evaluation stopped"}
    codes = (code for code, start in starts.items() if (progress.error or "").startswith(start))
    return next(codes, "endpoint" if metadata.evaluation else "caller")


def totals(episode: Json, steps: StepSummaries) -> Json:
    # A fork did not pay for its parent's turns. A resumed trial takes its parent's place, so it did.
    own = steps if episode["evaluation"] else steps[episode["parent_step"] :]
    paid = [step.usage for step in own if step.usage or (step.turn and not step.turn.continued)]
    return {
        "agent": _with_helpers(episode["agent"], steps),
        "usage": Usage.total(paid) if paid else _NO_USAGE,
        "invalid_steps": sum(not step.info["valid"] for step in steps),
    }


def _with_helpers(agent: str | None, steps: StepSummaries) -> str | None:
    """The agent's name with those of others who chose steps, such as `human+baseline`, so that scores stay apart."""
    for helper in sorted({step.by for step in steps if step.by}):
        if not (agent or "").endswith(f"+{helper}"):  # a fork has its parent's name
            agent = f"{agent or 'unnamed'}+{helper}"
    return agent
