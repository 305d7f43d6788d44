"""How a check says that it failed or could not be made."""

import json
import traceback
from typing import Any

from opsgym.audit.report import Replay


class Breach(Exception):
    def __init__(self, detail: str, replay: Replay | None = None) -> None:
        if replay:
            actions = f"play {brief(replay.actions, 300)}" if replay.actions else "play nothing"
            detail += f" To reproduce: on the {replay.split} split, reset to seed {replay.seed} and {actions}"
        super().__init__(detail)
        self.replay = replay


class NotChecked(Exception):
    """The environment does not declare what the check needs."""


def raised(fault: BaseException) -> str:
    place = traceback.extract_tb(fault.__traceback__)[-1]
    message = " ".join(str(fault).split())[:300]
    return f"{type(fault).__name__} was raised at {place.filename}:{place.lineno}: {message.rstrip('.')}."


def brief(value: Any, limit: int = 100) -> str:
    text = json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= limit else f"{text[:limit]}..."
