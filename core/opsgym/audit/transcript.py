"""An episode as plain JSON, and where two tellings of it differ."""

import json
from typing import Any

from opsgym.audit.play import Run
from opsgym.types import Json


def _entry(run: Run, step: int) -> Json:
    episode = run.episodes[step]
    return {
        "action": run.moves[step - 1] if step else None,
        **run.view(step),
        "state": episode.state.model_dump(mode="json"),
    }


def transcript(run: Run) -> list[Json]:
    """An entry for the opening and for each step, and then how it ended."""
    return [*(_entry(run, step) for step in range(len(run.moves) + 1)), run.last.progress.model_dump(mode="json")]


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
