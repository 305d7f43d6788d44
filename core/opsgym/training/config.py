"""The settings of a training run."""

from importlib.util import find_spec

from pydantic import Field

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
    layers: int | None = Field(ge=1)
    seed: int = Field(ge=0, lt=2**32)

    def environment(self) -> AnyEnvironment:
        return registry.find(self.env)(self.task, self.config, self.options)


class SftRunConfig(RunConfig):
    teacher: str
    episodes: int = Field(ge=1)
    tag: str | None
    min_score: float | None = Field(ge=0, le=1)
    epochs: float = Field(gt=0)
    batch_size: int = Field(ge=1)
    sft_rate: float = Field(gt=0)


class GrpoRunConfig(RunConfig):
    guide: str
    horizon: int | None = Field(ge=0)
    steps: int = Field(ge=1)
    groups: int = Field(ge=1)
    group_size: int = Field(ge=2)
    temperature: float = Field(gt=0)
    max_tokens: int = Field(ge=1)
    grpo_rate: float = Field(gt=0)
