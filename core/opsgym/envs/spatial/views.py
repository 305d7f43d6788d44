"""What the agent sees: the floor in prose, and one question at a time."""

from opsgym.envs.spatial import texts
from opsgym.envs.spatial.answers import LONGEST
from opsgym.envs.spatial.config import SpatialConfig
from opsgym.envs.spatial.models import Floor, Observation, Question, State
from opsgym.types import Info, Json, Progress
from opsgym_services.floor import AISLES


def rules(config: SpatialConfig, task: str, questions: int) -> str:
    return texts.RULES.format(
        questions=_count(questions, "question"),
        task=texts.TASKS[task],
        longest=LONGEST,
        success_from=config.success_from,
    )


def observe(task: str, state: State, progress: Progress) -> Observation:
    question = None if progress.done else state.question
    return Observation(
        scene_description=scene(state),
        question=question and asked(question),
        task_id=task,
        step_num=progress.step_count,
        hints=[texts.FORMATS[question.kind]] if question else [],
        feedback=state.feedback,
    )


def scene(state: State) -> str:
    if state.questions[0].kind != "move":
        return f"{texts.LAYOUT}\n{state.plan.prose}"
    made = " ".join([_move(each, "moved") for each in state.questions[: len(state.marks)]])
    return f"{texts.LAYOUT} {texts.MOVING}\n{state.plan.prose}" + (f"\nSince then, in order: {made}" if made else "")


def asked(question: Question) -> str:
    subjects = [_move(question, "now moves")] if question.kind == "move" else question.about
    return texts.QUESTIONS[question.kind].format(*subjects)


def describe(observation: Json, info: Info | None) -> str:
    """A conversation already holds the layout and the earlier moves, so only a new floor plan is told again."""
    if info is None:
        return "\n".join((observation["scene_description"], observation["question"] or "", *observation["hints"]))
    lines = [info["explanation"]]
    if question := observation["question"]:
        if observation["task_id"] != "movement_prediction":
            lines += ["Here is a new floor plan.", observation["scene_description"].splitlines()[1]]
        lines += [question, *(hint for hint in observation["hints"] if hint not in info["explanation"])]
    return "\n".join(lines)


def placings(floor: Floor) -> str:
    sentences = [
        # The id is random, so it can pick the wording.
        texts.PLACINGS[int(each.item_id[-3:]) % len(texts.PLACINGS)].format(
            name=each.name, id=each.item_id, aisle=AISLES[each.cell[0] - 1], row=each.cell[1]
        )
        for each in floor
    ]
    return " ".join(sentences)


def _move(question: Question, verb: str) -> str:
    east, south = question.east, question.south
    legs = [f"{_count(abs(east), 'aisle')} {'east' if east > 0 else 'west'}"] if east else []
    legs += [f"{_count(abs(south), 'row')} {'south' if south > 0 else 'north'}"] if south else []
    return f"{question.about[0]} {verb} {' and '.join(legs)}."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
