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


def difference(one: Any, other: Any, path: str = "") -> str | None:
    """The first place where two JSON values differ, in words. The order of keys counts."""
    if isinstance(one, dict) and isinstance(other, dict) and list(one) == list(other):
        inner = (difference(one[key], other[key], f"{path}.{key}" if path else key) for key in one)
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        inner = (difference(a, b, f"{path}[{index}]") for index, (a, b) in enumerate(zip(one, other, strict=True)))
    elif one == other and not isinstance(one, dict):
        return None
    else:
        return _contrast(path, json.dumps(one, ensure_ascii=False), json.dumps(other, ensure_ascii=False))
    return next(filter(None, inner), None)


def _contrast(path: str, one: str, other: str) -> str:
    shared = next((index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), 0)
    start = max(0, shared - 30)
    dots = "..." if start else ""
    return f"{path} goes from {dots}{one[start : start + 80]} to {dots}{other[start : start + 80]}"
