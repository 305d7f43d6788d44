"""The documents that start or step many episodes in one request. Each item succeeds or fails alone."""

from pydantic import BaseModel, Field

from opsgym.api.episodes import NewEpisode, NewStep, StartReply, StepReply
from opsgym.api.problems import Problem
from opsgym_services.records import Record

MOST_ITEMS = 1000


class StartItem(NewEpisode):
    idempotency_key: str | None = Field(None, description="Any text. It makes a retry of this item safe.")


class StepItem(NewStep):
    id: str = Field(description="The episode.")


class NewStarts(Record):
    items: list[StartItem] = Field(max_length=MOST_ITEMS)


class NewSteps(Record):
    items: list[StepItem] = Field(max_length=MOST_ITEMS, description="At most one for each episode.")


class StartReplies(BaseModel):
    items: list[StartReply | Problem]


class StepReplies(BaseModel):
    items: list[StepReply | Problem]
