"""Reserves a run's output folder, and records the run's settings in it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from opsgym.errors import InvalidInput
from opsgym.training.config import RunConfig
from opsgym.types import Json

CHECKPOINTS = "checkpoints"
DATA = "data.jsonl"
_SETTINGS = "plan.json"


@contextmanager
def claim_folder(folder: Path, config: RunConfig, weights: str) -> Iterator[None]:
    """Refuses a folder whose run had other settings, rules or starting `weights`, since it must not be resumed.

    A run that fails before its first checkpoint empties the folder again, so that a corrected command can use it.
    """
    _claim(folder, config.model_dump(mode="json") | {"weights": weights, "version": config.environment().version})
    try:
        yield
    finally:
        if not any(any(folder.glob(each)) for each in ("adapter_*", "round-*", f"{CHECKPOINTS}/checkpoint-*")):
            shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
            for name in (DATA, "curves.csv", "curves.svg", _SETTINGS):
                (folder / name).unlink(missing_ok=True)


def actions_of(folder: Path) -> Literal["json", "tools"]:
    """How the adapter in this folder was trained to act. Other weights act in JSON, which any chat model can write."""
    path = folder / _SETTINGS
    return "tools" if path.is_file() and json.loads(path.read_bytes()).get("actions") == "tools" else "json"


def _claim(folder: Path, wanted: Json) -> None:
    path = folder / _SETTINGS
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            path.write_text(json.dumps(wanted, indent=2))
        recorded = dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        raise InvalidInput("folder_in_use", f"{folder} holds something else. Name a new --output.") from None
    except OSError as error:
        raise InvalidInput("unwritable_file", f"{folder} cannot be written: {error.strerror}.") from None
    if name := next((name for name in wanted if recorded.get(name, ...) != wanted[name]), None):
        detail = f"{folder} holds a run with {name} {recorded.get(name)!r}, not {wanted[name]!r}. Name a new --output."
        raise InvalidInput("folder_in_use", detail)
