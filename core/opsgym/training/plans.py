"""What a training run is asked to do, and the folder that remembers it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from pydantic import Field

from opsgym import registry
from opsgym.contract import AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym_services.records import Record

CHECKPOINTS = "checkpoints"
DATA = "data.jsonl"
_PLAN = "plan.json"


def require_extra() -> None:
    if missing := [name for name in ("torch", "transformers", "peft", "trl", "datasets") if not find_spec(name)]:
        detail = f"This needs {missing[0]}, from the train extra. In opsgym's folder: pip install -e '.[train]'"
        raise InvalidInput("missing_extra", detail)


class Plan(Record):
    env: str
    task: str | None
    config: Json
    options: Json
    model: str
    layers: int | None = Field(ge=1)
    seed: int = Field(ge=0, lt=2**32)

    def rules(self) -> AnyEnvironment:
        return registry.find(self.env)(self.task, self.config, self.options)

    @contextmanager
    def claiming(self, folder: Path, weights: str) -> Iterator[None]:
        """The folder is this run's, since a checkpoint must never go on under other settings or from other `weights`.

        A run that fails before its first checkpoint gives it up, so that the mistake can be mended.
        """
        self._claim(folder, self.model_dump(mode="json") | {"weights": weights})
        try:
            yield
        finally:
            if not (any(folder.glob("adapter_*")) or any(folder.glob(f"{CHECKPOINTS}/*"))):
                shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
                for name in (DATA, "curves.csv", "curves.svg", _PLAN):
                    (folder / name).unlink(missing_ok=True)

    def _claim(self, folder: Path, wanted: Json) -> None:
        path = folder / _PLAN
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not any(folder.iterdir()):
                path.write_text(json.dumps(wanted, indent=2))
            begun = dict(json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            raise InvalidInput("folder_in_use", f"{folder} holds something else. Name a new --output.") from None
        except OSError as error:
            raise InvalidInput("unwritable_file", f"{folder} cannot be written: {error.strerror}.") from None
        if name := next((name for name in wanted if begun.get(name, ...) != wanted[name]), None):
            detail = f"{folder} holds a run with {name} {begun.get(name)!r}, not {wanted[name]!r}. Name a new --output."
            raise InvalidInput("folder_in_use", detail)


class SftPlan(Plan):
    teacher: str
    episodes: int = Field(ge=1)
    tag: str | None
    min_score: float | None = Field(ge=0, le=1)
    epochs: float = Field(gt=0)
    batch_size: int = Field(ge=1)
    sft_rate: float = Field(gt=0)


class GrpoPlan(Plan):
    guide: str
    horizon: int | None = Field(ge=0)
    steps: int = Field(ge=1)
    groups: int = Field(ge=1)
    group_size: int = Field(ge=2)
    temperature: float = Field(gt=0)
    max_tokens: int = Field(ge=1)
    grpo_rate: float = Field(gt=0)
