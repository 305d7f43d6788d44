"""One step: the move if there is one, the answer's marks, and the feedback."""

from opsgym.contract import Transition
from opsgym.envs.spatial import answers, texts, views
from opsgym.envs.spatial.config import SpatialConfig
from opsgym.envs.spatial.models import Action, Question, State
from opsgym_services.floor import Moved, move_item
from opsgym_services.tool import Refusal, ToolCall


def tool_call(state: State) -> ToolCall | None:
    """A move is made whatever the answer."""
    question = state.question
    if question is None or question.kind != "move":
        return None
    floor = state.moved or state.plan.floor
    return move_item(floor=floor, item_id=question.about[0], east=question.east, south=question.south)


def settle(config: SpatialConfig, state: State, action: Action | None, result: object) -> Transition[State]:
    question = state.question
    assert question is not None and not isinstance(result, Refusal)
    if action is None and (call := tool_call(state)):
        result = call.run()  # an unparsable turn makes no call, and uses up its question all the same
    move = result if isinstance(result, Moved) else None
    expected = (move.cleared or "none",) if move else question.expected

    given = _read(state, question, action.answer if action else "")
    marks = tuple([one == other for one, other in zip(given, expected, strict=True)])
    feedback = _feedback(question, given, expected)
    after = state.replace(moved=move.floor if move else None, marks=(*state.marks, marks), feedback=feedback)
    terms = ("zone", "nearest") if len(marks) > 1 else ("correct",)
    return Transition(
        after,
        {term: mark * config.reward / len(marks) for term, mark in zip(terms, marks, strict=True)},
        feedback,
        tool_result={"item_id": question.about[0], "cleared": move.cleared} if move else None,
        valid=any(given),
        ending=None if after.question else "completed",
    )


def _read(state: State, question: Question, reply: str) -> tuple[str | None, ...]:
    if exact := answers.exact(question, reply):
        return exact
    shown = (texts.RULES, *texts.TASKS.values(), views.scene(state), views.asked(question), state.feedback or "")
    return answers.read(question, state.plan.floor, reply, shown=(*shown, texts.FORMATS[question.kind]))


def _feedback(question: Question, given: tuple[str | None, ...], expected: tuple[str, ...]) -> str:
    sentences = []
    for number, (answer, right) in enumerate(zip(given, expected, strict=True), 1):
        subject = f"Part {number}" if len(expected) > 1 else "That"
        if answer == right:
            sentences.append(f"{subject} was right: {right}.")
        elif answer:
            sentences.append(f"{subject} was wrong: you gave {answer}, and {right} was expected.")
        else:
            sentences.append(f"{subject} gave no single answer, and {right} was expected.")
    return " ".join((*sentences, texts.FORMATS[question.kind]))
