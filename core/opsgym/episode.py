"""Steps and ends an episode. An `Episode` is immutable, so each step returns a new one.

The library, local mode and a deployment all use this code. They differ only in where service calls run.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_json

from opsgym.environment import AnyEnvironment, Policy, Privileged
from opsgym.errors import Conflict, InvalidInput
from opsgym.types import DIGITS, Cause, DatasetRow, Ending, ErrorCode, Grade, Info, Json, Progress, Scenario, Split
from opsgym.validation import parse, storable
from opsgym_services.tool import ToolCall, ToolResult

logger = logging.getLogger(__name__)

SETTLEMENT = "settlement"  # the reward term that an ending adds
STEP_ENDINGS: tuple[Ending, ...] = ("completed", "step_limit", "loop")  # the endings that a step itself causes

ServiceCalls = ToolCall | list[ToolCall] | None

_START = Progress()
_CAUSES = TypeAdapter(list[Cause])
_ROUNDING = 1e-4
_LONGEST_ERROR = 1000


def already_over(progress: Progress) -> Conflict:
    detail = f"The episode ended after step {progress.step_count} ({progress.ending}). Start a new one."
    return Conflict("episode_over", detail)


def errored(progress: Progress, code: ErrorCode, error: str | None) -> Progress:
    """End an episode for a reason that is not the agent's fault, so its score is null and never 0."""
    grade = Grade(score=None, success=False, breakdown={}, causes=[])
    return progress.replace(ending="errored", grade=grade, error=error, error_code=code)


def failure_text(part: Literal["environment", "grader"], fault: Exception) -> str:
    """The error that is stored when an environment's own code raises."""
    return storable(f"The {part} failed: {fault!r}"[:_LONGEST_ERROR])


def with_settlement(info: Info, progress: Progress) -> Info:
    """Add the settlement to the last step's reward terms, so that they still sum to its reward."""
    if not progress.settlement:
        return info
    return {**info, "reward_breakdown": info["reward_breakdown"] | {SETTLEMENT: progress.settlement}}


def run_calls(calls: ServiceCalls, run: Callable[[ToolCall], ToolResult] = ToolCall.run) -> Any:
    """The `result` that `Environment.settle` takes: None, one result or a list, to match `calls`."""
    if isinstance(calls, list):
        return [run(call) for call in calls]
    return None if calls is None else run(calls)


@dataclass(frozen=True, slots=True)
class Episode:
    env: AnyEnvironment
    state: BaseModel
    progress: Progress

    @classmethod
    def start(
        cls, env: AnyEnvironment, split: Split, seed: int, key: str | None = None, row: DatasetRow | None = None
    ) -> Self:
        if split == "private" and not key:
            raise InvalidInput("no_split_secret", "The private split cannot be played here, since it needs a secret.")
        return cls(env, env.generate(Scenario(env.name, env.task, split, seed, key, row)), _START)

    def observe(self) -> Json:
        view = self.env.observe(self.state, self.progress)
        return view if isinstance(view, dict) else view.model_dump(mode="json")

    def encoded_observation(self) -> bytes:
        view = self.env.observe(self.state, self.progress)
        return to_json(view) if isinstance(view, dict) else view.model_dump_json().encode()

    def prepare(self, action: Json | None) -> tuple[BaseModel | None, ServiceCalls]:
        """The first half of a step: validate the action and return it with the service calls that it needs."""
        if self.progress.done:
            raise already_over(self.progress)
        if action is None:
            return None, None
        parsed = parse(self.env.action_type, action, "action")
        return parsed, self.env.service_call(self.state, parsed)

    def advance(self, action: BaseModel | None, result: Any) -> tuple["Episode", Info, Ending | None]:
        """The second half: apply the result. If an ending is returned, call `end` and then `with_settlement`."""
        step = self.progress.step_count + 1
        transition = self.env.settle(self.state, action, result, step)
        terms = {name: round(value, DIGITS) for name, value in transition.rewards.items() if value}
        reward = round(math.fsum(terms.values()), DIGITS)
        after = Episode(self.env, transition.state, self.progress.after(reward))
        info: Info = {
            "explanation": transition.explanation,
            "reward_breakdown": terms,
            "tool_result": transition.tool_result,
            "valid": transition.valid,
        }
        return after, info, transition.ending or ("step_limit" if step >= self.env.max_steps else None)

    def step(self, action: Json | None) -> tuple["Episode", Info]:
        """A whole step, with its service calls run in this process, one after another."""
        parsed, calls = self.prepare(action)
        after, info, ending = self.advance(parsed, run_calls(calls))
        if not ending:
            return after, info
        after = after.end(ending)
        return after, with_settlement(info, after.progress)

    def end(self, ending: Ending, error: str | None = None) -> "Episode":
        if ending == "errored":
            return Episode(self.env, self.state, errored(self.progress, "caller", error))
        try:
            grade = _checked_grade(self.env.grade(self.state))
            settled = _settled(self.progress, ending, self.env.final_return(self.state, grade))
        except Exception as fault:
            logger.exception("The %s grader failed", self.env.name)
            return Episode(self.env, self.state, errored(self.progress, "grader", failure_text("grader", fault)))
        code = "caller" if error else None
        progress = self.progress.replace(**settled, ending=ending, grade=grade, error=error, error_code=code)
        return Episode(self.env, self.state, progress)


def policy_action(policy: Policy | Privileged, scenario: Scenario, episode: Episode) -> Json | None:
    """A policy's next action, seeded like an evaluation's first trial so that both give the same results."""
    rng = scenario.rng("policy", 0, episode.progress.step_count)
    return policy.act(episode.state, rng) if isinstance(policy, Privileged) else policy(episode.observe(), rng)


def _settled(progress: Progress, ending: Ending, total: float | None) -> dict[str, float]:
    """The changes that bring the return to `total`, which the environment's `final_return` gave."""
    if total is None:
        return {}
    if not math.isfinite(total):
        raise ValueError(f"a final return of {total} is not a finite number")
    total = round(total, DIGITS)
    settlement = round(total - progress.total_reward, DIGITS)
    last = round(progress.last_reward + settlement, DIGITS) if ending in STEP_ENDINGS else progress.last_reward
    return {"total_reward": total, "last_reward": last, "settlement": settlement}


def _checked_grade(grade: Grade) -> Grade:
    if grade["score"] is None or not 0 <= (score := round(grade["score"], DIGITS)) <= 1:
        raise ValueError(f"a score of {grade['score']} is outside [0, 1]")
    breakdown = {name: round(value, DIGITS) for name, value in grade["breakdown"].items()}
    causes = _checked_causes(grade.get("causes", []), 1 - score)
    return Grade(score=score, success=grade["success"], breakdown=breakdown, causes=causes)


def _checked_causes(causes: list[Cause], lost: float) -> list[Cause]:
    """Sorted by loss, largest first. The first absorbs the rounding error, so the losses sum to `lost` exactly."""
    if causes == []:
        return []
    causes = [each | {"lost": round(each["lost"], DIGITS)} for each in _CAUSES.validate_python(causes)]
    causes = sorted((each for each in causes if each["lost"]), key=lambda each: -each["lost"])
    if causes:
        explained = math.fsum(each["lost"] for each in causes)
        if causes[-1]["lost"] < 0 or not abs(lost - explained) <= _ROUNDING:
            raise ValueError(f"its causes must each cost something, and {lost:g} in all, but they sum to {explained:g}")
        causes[0]["lost"] = round(causes[0]["lost"] + lost - explained, DIGITS)
    return causes
