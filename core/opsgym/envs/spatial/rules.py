"""One step: the move if there is one, the answer's marks, and the feedback."""

from typing import Any

from opsgym.contract import Transition
from opsgym.envs.spatial import answers, bank, calls, views
from opsgym.envs.spatial.models import Action, Question, Setup, State
from opsgym_services.floor import Moved
from opsgym_services.tool import Refusal


def settle(env: Setup, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
    question = state.question
    assert question is not None and not isinstance(result, Refusal)
    if action is None and (call := calls.service_call(env, state, action)):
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
        {term: mark * env.config.reward / len(marks) for term, mark in zip(terms, marks, strict=True)},
        feedback,
        tool_result={"item_id": question.about[0], "cleared": move.cleared} if move else None,
        valid=any(given),
        ending=None if after.question else "completed",
    )


def _read(state: State, question: Question, reply: str) -> tuple[str | None, ...]:
    if exact := answers.exact(question, reply):
        return exact
    shown = (bank.RULES, *bank.BRIEFS.values(), views.scene(state), views.asked(question), state.feedback or "")
    return answers.read(question, state.plan.floor, reply, shown=(*shown, bank.FORMATS[question.kind]))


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
    return " ".join((*sentences, bank.FORMATS[question.kind]))
