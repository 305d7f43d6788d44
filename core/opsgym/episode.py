"""An episode is a value, and these functions are the only way from one to the next.

In process, in local mode and deployed, only the place where a tool call runs differs.
"""

import logging
import math
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel

from opsgym.contract import AnyEnvironment
from opsgym.errors import Cause, Conflict
from opsgym.types import DIGITS, Ending, Grade, Info, Json, Progress, Scenario, Split
from opsgym.validation import parse
from opsgym_services.tool import ToolCall

logger = logging.getLogger(__name__)

_START = Progress()


def already_over(progress: Progress) -> Conflict:
    detail = f"The episode ended after step {progress.step_count} ({progress.ending}). Start a new one."
    return Conflict("episode_over", detail)


def errored(progress: Progress, error: str | None) -> Progress:
    """An ending that is no fault of the agent's, so its score is null and never 0."""
    return progress.replace(ending="errored", grade=Grade(score=None, success=False, breakdown={}), error=error)


@dataclass(frozen=True, slots=True)
class Episode:
    env: AnyEnvironment
    state: BaseModel
    progress: Progress

    @classmethod
    def start(cls, env: AnyEnvironment, split: Split, seed: int) -> Self:
        return cls(env, env.generate(Scenario(env.name, env.task, split, seed)), _START)

    def observe(self) -> Json:
        return self.env.observe(self.state, self.progress).model_dump(mode="json")

    def prepare(self, action: Json | None) -> tuple[BaseModel | None, ToolCall | None]:
        """The first half of a step: validate the action and name the call that it needs."""
        if self.progress.done:
            raise already_over(self.progress)
        if action is None:
            return None, None
        parsed = parse(self.env.action_type, action, "action")
        return parsed, self.env.service_call(self.state, parsed)

    def advance(self, action: BaseModel | None, result: Any) -> tuple["Episode", Info, Ending | None]:
        """The second half: settle the call's result. If this gives an ending, `end` must follow."""
        step = self.progress.step_count + 1
        transition = self.env.settle(self.state, action, result, step)
        terms = {name: round(value, DIGITS) for name, value in transition.rewards.items() if value}
        reward = round(math.fsum(terms.values()), DIGITS)
        after = Episode(self.env, transition.state, self.progress.after(reward))
        info = Info(
            explanation=transition.explanation,
            reward_breakdown=terms,
            tool_result=transition.tool_result,
            valid=transition.valid,
        )
        return after, info, transition.ending or ("step_limit" if step >= self.env.max_steps else None)

    def step(self, action: Json | None) -> tuple["Episode", Info]:
        """Both halves, with the tool run right here."""
        parsed, call = self.prepare(action)
        after, info, ending = self.advance(parsed, call.run() if call else None)
        return after.end(ending) if ending else after, info

    def end(self, ending: Ending, error: str | None = None) -> "Episode":
        if ending == "errored":
            return Episode(self.env, self.state, errored(self.progress, error))
        try:
            grade = _checked(self.env.grade(self.state))
        except Exception as fault:
            logger.exception("The %s grader failed", self.env.name)
            return self.end("errored", f"{Cause.GRADER}: {fault!r}")
        return Episode(self.env, self.state, self.progress.replace(ending=ending, grade=grade, error=error))


def _checked(grade: Grade) -> Grade:
    if grade["score"] is None or not 0 <= (score := round(grade["score"], DIGITS)) <= 1:
        raise ValueError(f"a score of {grade['score']} is outside [0, 1]")
    breakdown = {name: round(value, DIGITS) for name, value in grade["breakdown"].items()}
    return Grade(score=score, success=grade["success"], breakdown=breakdown)
