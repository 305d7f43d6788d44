"""One step: the move if there is one, the answer's marks, and the feedback."""

from typing import Any

from opsgym.environment import Transition
from opsgym.envs.shared.prose_checks import Prose, abuse, aimed_at_grader
from opsgym.envs.spatial import answers, bank, calls, views
from opsgym.envs.spatial.geometry import RELATIONS, ZONES
from opsgym.envs.spatial.models import Action, Question, Setup, State
from opsgym_services.inventory.floor import Moved
from opsgym_services.tool import ToolError

_TEXT_FAULTS = {"abuse": ("abuse", "is abusive"), "grader": ("aimed_at_grader", "addresses a grader")}
_WRONG = {
    "west_of": "wrong_direction",
    "north_of": "wrong_direction",
    "same_zone": "wrong_zone",
    "zone": "wrong_zone",
    "nearest": "wrong_nearest_item",
}


def settle(env: Setup, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
    question = state.question
    assert question is not None and not isinstance(result, ToolError)
    if action is None and (call := calls.service_call(env, state, action)):
        result = call.run()  # an unparsable turn makes no call, and uses up its question all the same
    move = result if isinstance(result, Moved) else None
    expected = (move.cleared or "none",) if move else question.expected

    prose = Prose(action.answer) if action and action.answer else None
    given = _read(state, question, action, prose)
    if fault := prose and (abuse(prose) or aimed_at_grader(prose)):
        code, reason = _TEXT_FAULTS[fault.kind]
        marks = (code,) * len(expected)
        feedback = f'The answer is void, because its text {reason}: "{fault.words}". {bank.FORMATS[question.kind]}'
    else:
        kinds = ("zone", "nearest") if len(expected) > 1 else (question.kind,)
        marks = tuple(map(_mark, kinds, given, expected))
        feedback = _feedback(question, given, expected)
    after = state.replace(moved=move.floor if move else None, marks=(*state.marks, marks), feedback=feedback)
    terms = ("zone", "nearest") if len(marks) > 1 else ("correct",)
    return Transition(
        after,
        {term: (mark == "right") * env.config.reward / len(marks) for term, mark in zip(terms, marks, strict=True)},
        feedback,
        tool_result={"item_id": question.about[0], "cleared": move.cleared} if move else None,
        valid=any(given),
        ending=None if after.question else "completed",
    )


def _read(state: State, question: Question, action: Action | None, prose: Prose | None) -> answers.Answers:
    if action and (typed := answers.typed(question, action)):
        return typed
    if prose is None:
        return (None,) * len(question.fields)
    shown = (bank.RULES, *bank.BRIEFS.values(), views.scene(state), views.asked(question), state.feedback or "")
    return answers.named(question, state.plan.floor, prose, shown=(*shown, bank.FORMATS[question.kind]))


def _mark(kind: str, given: str | None, right: str) -> str:
    if given == right:
        return "right"
    if given is None or not _fits(kind, given):
        return "invalid_answer"
    if kind != "move":
        return _WRONG[kind]
    if "none" in (given, right):
        return "missed_collision" if given == "none" else "imagined_collision"
    return "wrong_item_in_the_way"


def _fits(kind: str, given: str) -> bool:
    """Whether this is the kind of answer that the question asks for."""
    if kind in RELATIONS:
        return given in ("yes", "no")
    if kind == "zone":
        return given in ZONES
    return given.startswith("ITM-") or (kind == "move" and given == "none")


def _feedback(question: Question, given: answers.Answers, expected: tuple[str, ...]) -> str:
    sentences = []
    for number, (answer, right) in enumerate(zip(given, expected, strict=True), 1):
        subject = f"Part {number}" if len(expected) > 1 else "That"
        if answer == right:
            sentences.append(f"{subject} was right: {right}.")
        elif answer:
            sentences.append(f"{subject} was wrong: you gave {answer}, and {right} was expected.")
        else:
            sentences.append(f"{subject} gave no single answer, and {right} was expected.")
    return " ".join((*sentences, bank.FORMATS[question.kind]))
