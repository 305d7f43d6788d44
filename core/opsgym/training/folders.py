"""A run's folder, which remembers its plan."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opsgym.errors import InvalidInput
from opsgym.training.config import Plan
from opsgym.types import Json

CHECKPOINTS = "checkpoints"
DATA = "data.jsonl"
_PLAN = "plan.json"


@contextmanager
def claimed(folder: Path, plan: Plan, weights: str) -> Iterator[None]:
    """The folder is this run's, since a checkpoint must never go on under other settings, rules or `weights`.

    A run that fails before its first checkpoint gives it up, so that the mistake can be mended.
    """
    _claim(folder, plan.model_dump(mode="json") | {"weights": weights, "version": plan.rules().version})
    try:
        yield
    finally:
        if not (any(folder.glob("adapter_*")) or any(folder.glob(f"{CHECKPOINTS}/*"))):
            shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
            for name in (DATA, "curves.csv", "curves.svg", _PLAN):
                (folder / name).unlink(missing_ok=True)


def _claim(folder: Path, wanted: Json) -> None:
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
