"""The settings of a training run."""

from importlib.util import find_spec
from typing import Literal, Self

from pydantic import Field, model_validator

from opsgym import registry
from opsgym.environment import AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym_services.records import Record


def require_extra() -> None:
    if missing := [name for name in ("torch", "transformers", "peft", "trl", "datasets") if not find_spec(name)]:
        detail = f"This needs {missing[0]}, from the train extra. In opsgym's checkout: pip install '.[train]'"
        raise InvalidInput("missing_extra", detail)


class RunConfig(Record):
    env: str
    task: str | None
    config: Json
    options: Json
    model: str
    actions: Literal["json", "tools"]
    layers: int | None = Field(ge=1)
    seed: int = Field(ge=0, lt=2**32)

    def environment(self) -> AnyEnvironment:
        return registry.find(self.env)(self.task, self.config, self.options)


class FitRunConfig(RunConfig):
    """For a run that fine-tunes on `episodes` scenarios."""

    episodes: int = Field(ge=1)
    epochs: float = Field(gt=0)
    batch_size: int = Field(ge=1)
    sft_rate: float = Field(gt=0)


class PlayRunConfig(RunConfig):
    """For a run in which the model plays."""

    group_size: int = Field(ge=2)
    temperature: float = Field(gt=0)
    max_tokens: int = Field(ge=1)
    max_turns: int | None = Field(ge=1)
    guide: str | None
    horizon: int | None = Field(ge=0)

    @property
    def is_step_level(self) -> bool:
        return self.guide is not None or self.horizon is not None or bool(self.environment().seats())


class SftRunConfig(FitRunConfig):
    teacher: str
    tag: str | None
    min_score: float | None = Field(ge=0, le=1)


class RftRunConfig(FitRunConfig, PlayRunConfig):
    rounds: int = Field(ge=1)


class GrpoRunConfig(PlayRunConfig):
    steps: int = Field(ge=1)
    groups: int = Field(ge=1)
    micro_batch: int | None = Field(ge=1)
    grpo_rate: float = Field(gt=0)
    kl: float = Field(ge=0)
    validate_every: int = Field(ge=1)
    validation_episodes: int = Field(ge=0)

    @model_validator(mode="after")
    def _check_micro_batch(self) -> Self:
        if (rollouts := self.groups * self.group_size) % (self.micro_batch or 1):
            raise ValueError(f"micro_batch must divide the {rollouts} rollouts of an update")
        return self
