"""The grade: the share of the answers that were right, with a question not reached counting as wrong."""

from opsgym.envs.spatial.models import Setup, State
from opsgym.types import Grade


def grade(env: Setup, state: State) -> Grade:
    parts = ("zone", "nearest") if state.questions[0].kind == "zone_and_nearest" else ("correct",)
    right = {part: sum([marks[index] for marks in state.marks]) for index, part in enumerate(parts)}
    count = len(state.questions)
    score = sum(right.values()) / (count * len(parts))
    return Grade(
        score=score, success=score >= env.config.success_from, breakdown={part: right[part] / count for part in parts}
    )
