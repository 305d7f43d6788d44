"""The spatial action, hidden state and observation."""

from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from opsgym.environment import Environment
from opsgym.envs.spatial.config import SpatialConfig
from opsgym_services.inventory.floor import Item
from opsgym_services.records import Record, unset

Floor = tuple[Item, ...]
Kind = Literal["west_of", "north_of", "same_zone", "zone", "nearest", "zone_and_nearest", "move"]


class Action(Record):
    answer: str | None = Field(None, description="Optional text. It is read for the answer only if it stands alone.")
    choice: str | None = Field(None, description="yes, no, none, a zone or an item's id.")
    zone: str | None = Field(None, description="The first part of a question with two.")
    nearest: str | None = Field(None, description="The second part of a question with two: an item's id.")

    @model_validator(mode="after")
    def _has_a_field(self) -> Self:
        if self.answer is None and self.choice is None and self.zone is None and self.nearest is None:
            raise ValueError("an action needs choice, or zone and nearest, or answer")
        return self


class Plan(Record):
    floor: Floor
    prose: str
    """Written once, since every observation repeats it."""


class Question(Record):
    kind: Kind
    about: tuple[str, ...]
    """Item ids, in the order that the question names them."""
    expected: tuple[str, ...] = ()
    """An answer for each part. A move has none, since making it shows what stood there."""
    east: int = 0
    south: int = 0

    @property
    def fields(self) -> tuple[str, ...]:
        """The action's typed field for each part."""
        return ("zone", "nearest") if self.kind == "zone_and_nearest" else ("choice",)


class State(Record):
    plans: tuple[Plan, ...]
    """The floor as described: one for each question, or just one that the moves start from."""
    questions: tuple[Question, ...]
    moved: Floor | None = None
    marks: tuple[tuple[str, ...], ...] = ()
    """For each part of each question so far: "right", or the code of the cause that lost it."""
    feedback: str | None = None

    @property
    def question(self) -> Question | None:
        waiting = self.questions[len(self.marks) :]
        return waiting[0] if waiting else None

    @property
    def plan(self) -> Plan:
        return self.plans[min(len(self.marks), len(self.plans) - 1)]


class Observation(BaseModel):
    rules: str | None = Field(None, exclude_if=unset, description="In the first observation only.")
    scene_description: str
    question: str | None
    task_id: str
    step_num: int
    hints: list[str]
    feedback: str | None


Setup = Environment[SpatialConfig, State, Action]
