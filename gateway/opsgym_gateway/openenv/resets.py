"""Reads a reset as people write it."""

from typing import Any

from pydantic import Field

from opsgym.api.episodes import Label, NewEpisode
from opsgym.errors import InvalidInput
from opsgym.types import Json, Seed, Split
from opsgym.validation import parse
from opsgym_gateway.openenv.entrance import Entrance
from opsgym_services.records import Record

_TASK_KEYS = ("task", "task_id", "task_name")


class Reset(Record):
    """An environment's own options, such as `role`, may also stand beside these."""

    task: str | None = Field(None, description="The environment's first task if omitted.")
    task_id: str | None = Field(None, description="Another name for `task`, as is `task_name`.")
    task_name: str | None = None
    seed: Seed | None = None
    split: Split = "train"
    index: Seed | None = Field(None, description="A place in the task API's list, instead of a task and a seed.")
    episode_id: Label | None = Field(None, description="A label of your own.")
    resume: str | None = Field(
        None, min_length=1, description="The `id` of an episode to go on with, instead of a new one."
    )
    options: Json = {}
    config: Json = {}
    agent: Label | None = None
    tags: list[Label] = Field([], max_length=32)

    def request(self, entrance: Entrance, next_seed: int | None) -> NewEpisode:
        task, seed = self.task, next_seed if self.seed is None else self.seed
        if self.index is not None:
            task, seed = (task, self.index) if task else scenario_at(entrance, self.index)
        shared = {name: getattr(self, name) for name in ("split", "config", "agent", "tags")}
        fields = {"env": entrance.env, "task": task, "seed": seed, "options": entrance.options | self.options}
        return parse(NewEpisode, shared | fields, "reset")


def scenario_at(entrance: Entrance, index: int) -> tuple[str, int]:
    """The tasks take turns, so that any stretch of the list has them all."""
    tasks = list(entrance.rules.tasks)
    seed, turn = divmod(index, len(tasks))
    return tasks[turn], seed


def read_reset(entrance: Entrance, data: Any) -> Reset:
    options: Json = {}
    if isinstance(data, dict):
        data = {name: value for name, value in data.items() if value is not None}
        own = entrance.rules.options_type.model_fields.keys() - Reset.model_fields.keys()
        options = {name: data.pop(name) for name in own & data.keys()}
    reset = parse(Reset, data, "reset")
    tasks = {getattr(reset, name) for name in _TASK_KEYS} - {None}
    if len(tasks) > 1:
        raise _invalid("task, task_id and task_name mean the same, and these name different tasks")
    if reset.seed is not None and reset.index is not None:
        raise _invalid("an index already says which seed, so give only one of them")
    if reset.resume and (options or len(data) > 1):
        raise _invalid("resume goes on with an episode as it is, so it takes no other key")
    return reset.replace(task=next(iter(tasks), None), options=reset.options | options)


def _invalid(cause: str) -> InvalidInput:
    return InvalidInput("invalid_reset", f"Invalid reset: {cause}.")
