"""What the agent sees: the floor in prose, and one question at a time."""

from opsgym.envs.spatial import bank
from opsgym.envs.spatial.models import Floor, Observation, Question, Setup, State
from opsgym.types import Progress
from opsgym_services.inventory.floor import AISLES


def observe(env: Setup, state: State, progress: Progress) -> Observation:
    question = None if progress.done else state.question
    return Observation(
        rules=None if progress.step_count else env.rules(),
        scene_description=scene(state),
        question=question and asked(question),
        task_id=env.task,
        step_num=progress.step_count,
        hints=[bank.FORMATS[question.kind]] if question else [],
        feedback=state.feedback,
    )


def scene(state: State) -> str:
    if state.questions[0].kind != "move":
        return f"{bank.LAYOUT}\n{state.plan.prose}"
    made = " ".join([_move(each, "moved") for each in state.questions[: len(state.marks)]])
    return f"{bank.LAYOUT} {bank.MOVING}\n{state.plan.prose}" + (f"\nSince then, in order: {made}" if made else "")


def asked(question: Question) -> str:
    subjects = [_move(question, "now moves")] if question.kind == "move" else question.about
    return bank.QUESTIONS[question.kind].format(*subjects)


def placings(floor: Floor) -> str:
    sentences = [
        # The id is random, so it can pick the wording.
        bank.PLACINGS[int(each.item_id[-3:]) % len(bank.PLACINGS)].format(
            name=each.name, id=each.item_id, aisle=AISLES[each.cell[0] - 1], row=each.cell[1]
        )
        for each in floor
    ]
    return " ".join(sentences)


def _move(question: Question, verb: str) -> str:
    east, south = question.east, question.south
    legs = [f"{counted(abs(east), 'aisle')} {'east' if east > 0 else 'west'}"] if east else []
    legs += [f"{counted(abs(south), 'row')} {'south' if south > 0 else 'north'}"] if south else []
    return f"{question.about[0]} {verb} {' and '.join(legs)}."


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
