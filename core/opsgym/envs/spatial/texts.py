"""What a model or a person reads: the rules, the opening, and what each step adds."""

from opsgym.envs.spatial import bank
from opsgym.envs.spatial.models import Setup
from opsgym.envs.spatial.views import counted
from opsgym.types import Info, Json


def rules(env: Setup) -> str:
    return bank.RULES.format(
        questions=counted(env.max_steps, "question"),
        task=bank.BRIEFS[env.task],
        success_from=env.config.success_from,
    )


def describe(env: Setup, observation: Json, info: Info | None) -> str:
    """A conversation already holds the layout and the earlier moves, so only a new floor plan is told again."""
    if not info:
        return "\n".join((observation["scene_description"], observation["question"] or "", *observation["hints"]))
    lines = [info["explanation"]]
    if question := observation["question"]:
        if observation["task_id"] != "movement_prediction":
            lines += ["Here is a new floor plan.", observation["scene_description"].splitlines()[1]]
        lines += [question, *(hint for hint in observation["hints"] if hint not in info["explanation"])]
    return "\n".join(lines)
