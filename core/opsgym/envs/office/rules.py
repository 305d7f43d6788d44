"""One step: its effect, its reward, and whether the episode is over."""

from typing import Any

from opsgym.contract import Transition
from opsgym.envs.office import calls, grading
from opsgym.envs.office.config import OfficeConfig
from opsgym.envs.office.grading import Marked
from opsgym.envs.office.models import Action, Inbox, Queue, State, Table
from opsgym_services.tool import Refusal


def settle(config: OfficeConfig, state: State, action: Action | None, result: Any) -> Transition[State]:
    if action is None:
        return _idle(state, "That turn held no action, and cost a step.", valid=False)
    outcome = result or calls.tool_call(state, action)
    if isinstance(outcome, Refusal):
        return _idle(state, str(outcome), valid=False)
    if outcome is None:
        return _idle(state, _status(state) if action.type == "request_status" else "Nothing was done.", valid=True)

    marked = _mark(config, state, result)
    marks = state.marks | {marked.item: marked.parts}
    # A reward is never negative, so a spoilt cell is paid for out of the next one mended.
    paid = max(state.paid, grading.credit(marks.values()))
    rewards = {}
    if gain := round(paid - state.paid, 9):
        rewards = {"progress": config.rewards.progress, "correctness": round(config.rewards.correctness * gain, 6)}
    after = State(work=marked.work, marks=marks, paid=paid, last_rewards=rewards)
    return Transition(after, rewards, marked.feedback, ending=None if pending(after) else "completed")


def pending(state: State) -> list[str]:
    return [item for item in state.work.answers if item not in state.marks]


def _mark(config: OfficeConfig, state: State, result: Any) -> Marked:
    match state.work:
        case Inbox() as inbox:
            return grading.mark_email(config, inbox, result)
        case Table() as table:
            return grading.mark_cell(table, result)
        case Queue() as queue:
            return grading.mark_ticket(config, queue, result)


def _idle(state: State, explanation: str, *, valid: bool) -> Transition[State]:
    return Transition(state.replace(last_rewards={}), {}, explanation, valid=valid)


def _status(state: State) -> str:
    left = pending(state)
    if isinstance(state.work, Table):  # finding the dirty cells is part of the job
        return f"Dirty cells without an answer: {len(left)}."
    return f"Still to do: {', '.join(left)}."
