"""The text and the schemas that an agent is given: the rules, the floor plan, the questions and the tool."""

from opsgym import Info, Json
from opsgym.envs.shared.data_files import load, read
from opsgym.envs.shared.schemas import NOTE, TEXT, function, object_of, one_of
from opsgym.envs.spatial.geometry import ZONES
from opsgym.envs.spatial.models import Floor, Question, SpatialConfig, State
from opsgym_services.inventory.floor import AISLES

_TEXTS = load("spatial", "texts.toml")

RULES = read("spatial", "rules.md").strip()
WORDING = load("spatial", "wording.toml")
NAMES: list[str] = _TEXTS["names"]
PLACINGS: list[str] = _TEXTS["placings"]
LAYOUT: str = _TEXTS["layout"]
MOVING: str = _TEXTS["moving"]
BRIEFS: dict[str, str] = _TEXTS["tasks"]
QUESTIONS: dict[str, str] = _TEXTS["questions"]
FORMATS: dict[str, str] = _TEXTS["formats"]
CAUSES: dict[str, str] = _TEXTS["causes"]


def rules(task: str, config: SpatialConfig, max_steps: int) -> str:
    return RULES.format(questions=counted(max_steps, "question"), task=BRIEFS[task], success_from=config.success_from)


def describe(observation: Json, info: Info | None) -> str:
    """The conversation already holds the layout and the earlier moves, so only a new floor plan is given in full."""
    if not info:
        return "\n".join((observation["scene_description"], observation["question"] or "", *observation["hints"]))
    lines = [info["explanation"]]
    if question := observation["question"]:
        if observation["task_id"] != "movement_prediction":
            lines += ["Here is a new floor plan.", observation["scene_description"].splitlines()[1]]
        lines += [question, *(hint for hint in observation["hints"] if hint not in info["explanation"])]
    return "\n".join(lines)


def scene_text(state: State) -> str:
    if state.questions[0].kind != "move":
        return f"{LAYOUT}\n{state.plan.prose}"
    made = " ".join([_move(each, "moved") for each in state.questions[: len(state.marks)]])
    return f"{LAYOUT} {MOVING}\n{state.plan.prose}" + (f"\nSince then, in order: {made}" if made else "")


def question_text(question: Question) -> str:
    subjects = [_move(question, "now moves")] if question.kind == "move" else question.about
    return QUESTIONS[question.kind].format(*subjects)


def floor_text(floor: Floor) -> str:
    sentences = [
        # The id is random, so it can choose the wording without a random generator.
        PLACINGS[int(each.item_id[-3:]) % len(PLACINGS)].format(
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


_DESCRIPTION = (
    "Answer the question that was just asked: in choice, or in zone and nearest if it has two parts. "
    "answer is for reasoning, and may be left out."
)


def _fields(task: str) -> Json:
    """The text field comes first, so that a model constrained to the schema can reason before it chooses."""
    typed = {"zone": one_of(*ZONES), "nearest": TEXT} if task == "multi_constraint_query" else {"choice": TEXT}
    return {"answer": NOTE, **typed}


def reply_schema(task: str) -> Json:
    example = {name: each.get("enum", ["..."])[0] for name, each in _fields(task).items() if each != NOTE}
    return object_of(**_fields(task)) | {"examples": [example]}


def tools(task: str) -> list[Json]:
    return [function("answer", _DESCRIPTION, **_fields(task))]
