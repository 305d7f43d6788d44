"""Grades an episode by the share of answers that were right. A question that was not reached counts as wrong."""

from opsgym.envs.spatial.models import SpatialConfig, State
from opsgym.envs.spatial.prompts import CAUSES
from opsgym.types import DIGITS, Cause, Grade


def grade(config: SpatialConfig, state: State) -> Grade:
    parts = ("zone", "nearest") if state.questions[0].kind == "zone_and_nearest" else ("correct",)
    right = {part: sum([marks[index] == "right" for marks in state.marks]) for index, part in enumerate(parts)}
    count = len(state.questions)
    score = sum(right.values()) / (count * len(parts))
    return Grade(
        score=score,
        success=score >= config.success_from,
        breakdown={part: right[part] / count for part in parts},
        causes=_causes(state),
    )


def _causes(state: State) -> list[Cause]:
    """One cause for each code, at the step where it first applied."""
    count, causes = len(state.questions), dict[str, Cause]()
    for step, marks in enumerate(state.marks, 1):
        for code in marks:
            if code != "right":
                cause = causes.setdefault(code, Cause(code=code, step=step, message=CAUSES[code], lost=0))
                cause["lost"] += 1 / (count * len(marks))
    if left := count - len(state.marks):
        causes["unanswered"] = Cause(code="unanswered", step=None, message=CAUSES["unanswered"], lost=left / count)
    return list(causes.values())


def final_return(config: SpatialConfig, state: State) -> float:
    """Each right answer adds a fixed amount to both the score and the rewards, so this equals the steps' sum."""
    right = sum(mark == "right" for marks in state.marks for mark in marks)
    return right * round(config.reward / len(state.questions[0].fields), DIGITS)
