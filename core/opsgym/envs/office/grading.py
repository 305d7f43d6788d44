"""The grade: the credit of the answers given, over the number of items."""

import math
from collections.abc import Iterable

from opsgym.envs.office.models import Setup, State
from opsgym.types import Grade

_PARTS = {
    "email_triage": ("category", "priority"),
    "data_cleaning": ("mended", "spoilt"),
    "support_escalation": ("intent", "reply"),
}


def credit(marks: Iterable[dict[str, float]]) -> float:
    """Counted in whole items, and rounded so that a threshold such as 0.9 can be met exactly."""
    return round(math.fsum(value for parts in marks for value in parts.values()), 9)


def grade(env: Setup, state: State) -> Grade:
    items, marks = len(state.work.answers), state.marks.values()
    score = round(max(0.0, credit(marks) / items), 9)
    breakdown = {part: math.fsum(each.get(part, 0) for each in marks) / items for part in _PARTS[state.work.job]}
    return Grade(score=score, success=score >= env.config.success_from, breakdown=breakdown)
