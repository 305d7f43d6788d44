"""The config, action, hidden state and observation of spatial.

Each step answers one question, so `max_steps` sets how many are asked.
"""

from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from opsgym import Config, Record
from opsgym_services.inventory.floor import Item
from opsgym_services.records import unset


class SpatialConfig(Config):
    # Every question is generated at the start and kept in the state, which takes 20 ms and 150 KB for 200 of them.
    max_steps: int | None = Field(None, ge=1, le=200, description="The step budget, if not the task's own.")
    min_items: int = Field(4, ge=3, le=20)
    max_items: int = Field(8, ge=3, le=20)
    reward: float = Field(1.0, ge=0, le=1000, description="For a right answer, shared equally among its parts.")
    success_from: float = Field(0.9, gt=0, le=1, description="The lowest score that is a success.")

    @model_validator(mode="after")
    def _items_are_a_range(self) -> Self:
        if self.min_items > self.max_items:
            raise ValueError("min_items cannot exceed max_items")
        return self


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


class FloorPlan(Record):
    floor: Floor
    prose: str
    """The floor as text. It is stored because every observation repeats it."""


class Question(Record):
    kind: Kind
    about: tuple[str, ...]
    """Item ids, in the order that the question names them."""
    expected: tuple[str, ...] = ()
    """The right answer to each part. A move has none, because the inventory service finds it by making the move."""
    east: int = 0
    south: int = 0

    @property
    def fields(self) -> tuple[str, ...]:
        """The action's typed field for each part."""
        return ("zone", "nearest") if self.kind == "zone_and_nearest" else ("choice",)


class State(Record):
    plans: tuple[FloorPlan, ...]
    """One floor plan for each question, or a single one that all the moves start from."""
    questions: tuple[Question, ...]
    moved: Floor | None = None
    marks: tuple[tuple[str, ...], ...] = ()
    """For each part of each answered question: "right", or the code of the cause."""
    feedback: str | None = None

    @property
    def question(self) -> Question | None:
        waiting = self.questions[len(self.marks) :]
        return waiting[0] if waiting else None

    @property
    def plan(self) -> FloorPlan:
        return self.plans[min(len(self.marks), len(self.plans) - 1)]


class Observation(BaseModel):
    rules: str | None = Field(None, exclude_if=unset, description="In the first observation only.")
    scene_description: str
    question: str | None
    task_id: str
    step_num: int
    hints: list[str]
    feedback: str | None
