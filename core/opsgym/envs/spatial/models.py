"""The spatial action, hidden state and observation."""

from typing import Literal

from pydantic import BaseModel, Field

from opsgym.contract import Environment
from opsgym.envs.spatial.config import SpatialConfig
from opsgym_services.floor import Item
from opsgym_services.records import Record

Floor = tuple[Item, ...]
Kind = Literal["west_of", "north_of", "same_zone", "zone", "nearest", "zone_and_nearest", "move"]


class Action(Record):
    answer: str = Field(description="Any text. One that gives no single answer earns nothing.")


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


class State(Record):
    plans: tuple[Plan, ...]
    """The floor as described: one for each question, or just one that the moves start from."""
    questions: tuple[Question, ...]
    moved: Floor | None = None
    marks: tuple[tuple[bool, ...], ...] = ()
    feedback: str | None = None

    @property
    def question(self) -> Question | None:
        waiting = self.questions[len(self.marks) :]
        return waiting[0] if waiting else None

    @property
    def plan(self) -> Plan:
        return self.plans[min(len(self.marks), len(self.plans) - 1)]


class Observation(BaseModel):
    scene_description: str
    question: str | None
    task_id: str
    step_num: int
    hints: list[str]
    feedback: str | None


Setup = Environment[SpatialConfig, State, Action]
