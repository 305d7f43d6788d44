"""One step: its effect, its reward, and whether the episode is over."""

from typing import Any

from opsgym.contract import Transition
from opsgym.envs.office import calls, effects, grading
from opsgym.envs.office.models import Action, Setup, State, Table
from opsgym_services.tool import Refusal


def settle(env: Setup, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
    if action is None:
        return _idle(state, "That turn held no action, and cost a step.", valid=False)
    outcome = result or calls.call_or_refusal(state, action)
    if isinstance(outcome, Refusal):
        return _idle(state, str(outcome), valid=False)
    if outcome is None:
        return _idle(state, _status(state) if action.type == "request_status" else "Nothing was done.", valid=True)

    marked = effects.mark(env.config, state, result)
    marks = state.marks | {marked.item: marked.parts}
    # A reward is never negative, so a spoilt cell is paid for out of the next one mended.
    paid = max(state.paid, grading.credit(marks.values()))
    rewards = {}
    if gain := round(paid - state.paid, 9):
        worth = env.config.rewards
        rewards = {"progress": worth.progress, "correctness": round(worth.correctness * gain, 6)}
    after = State(work=marked.work, marks=marks, paid=paid, last_rewards=rewards)
    return Transition(after, rewards, marked.feedback, ending=None if after.pending else "completed")


def _idle(state: State, explanation: str, *, valid: bool) -> Transition[State]:
    return Transition(state.replace(last_rewards={}), {}, explanation, valid=valid)


def _status(state: State) -> str:
    left = state.pending
    if isinstance(state.work, Table):  # finding the dirty cells is part of the job
        return f"Dirty cells without an answer: {len(left)}."
    return f"Still to do: {', '.join(left)}."
