"""The audit's report, and the exceptions by which a check fails or is skipped."""

import json
import traceback
from typing import Any, Literal

from pydantic import BaseModel, computed_field

from opsgym.environment import Chance
from opsgym.types import Json, Split


class Scores(BaseModel):
    """The mean results of one policy or shortcut."""

    name: str
    episodes: int
    score: float
    success_rate: float
    total_reward: float


class Replay(BaseModel):
    """Reset to this split and seed, then step through the actions. A null action is an unparsable turn."""

    split: Split
    seed: int
    actions: list[Json | None]


class Verdict(BaseModel):
    status: Literal["passed", "failed", "not_checked"]
    detail: str
    replay: Replay | None = None


class TaskReport(BaseModel):
    seeds: int
    """Fewer than the report's if the task has an `audit_seed_share`."""
    size: Json
    """The values that the keys of the task's `audit_config` had."""
    policies: dict[str, Scores]
    shortcuts: dict[str, Scores]
    """A shortcut that was above chance on the audit's seeds is reported with its results on fresh seeds."""
    best_shortcut: Scores | None
    chance: Chance | None
    checks: dict[str, Verdict]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return all(each.status != "failed" for each in self.checks.values())


class Report(BaseModel):
    env: str
    version: int
    seeds: int
    tasks: dict[str, TaskReport]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        """True if no check failed. A skipped check is not a failure."""
        return all(each.passed for each in self.tasks.values())

    def failures(self) -> list[str]:
        """Returns a line for each failed check."""
        return [
            f"{self.env} {task}, {check}: {verdict.detail}"
            for task, report in self.tasks.items()
            for check, verdict in report.checks.items()
            if verdict.status == "failed"
        ]


class CheckFailed(Exception):
    def __init__(self, detail: str, replay: Replay | None = None) -> None:
        if replay:
            actions = f"play {brief(replay.actions, 300)}" if replay.actions else "play nothing"
            detail += f" To reproduce: on the {replay.split} split, reset to seed {replay.seed} and {actions}"
        super().__init__(detail)
        self.replay = replay


class NotChecked(Exception):
    """The environment does not declare what the check needs."""


def describe_exception(error: BaseException) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    message = " ".join(str(error).split())[:300]
    return f"{type(error).__name__} was raised at {place.filename}:{place.lineno}: {message.rstrip('.')}."


def brief(value: Any, limit: int = 100) -> str:
    text = json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= limit else f"{text[:limit]}..."
