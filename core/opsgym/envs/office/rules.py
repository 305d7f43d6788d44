"""One step: its effect, its reward, and whether the episode is over."""

from typing import Any

from opsgym.environment import Transition
from opsgym.envs.office import calls, effects, grading
from opsgym.envs.office.models import Action, Mark, Setup, State, Table
from opsgym_services.tool import ToolError


def settle(env: Setup, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
    state = state.replace(last_step=step)
    if action is None:
        return _idle(state, "That turn held no action, and cost a step.", valid=False)
    outcome = result or calls.call_or_refusal(state, action)
    if isinstance(outcome, ToolError):
        return _idle(state, str(outcome), valid=False)
    if outcome is None:
        return _idle(state, _status(state) if action.type == "request_status" else "Nothing was done.", valid=True)

    marked = effects.mark(env.config, state, action, result)
    marks = state.marks | {marked.item: Mark(step=step, parts=marked.parts, losses=marked.losses)}
    # A spoilt cell is paid for out of the next one mended, or else by the settlement.
    paid = max(state.paid, grading.credit(marks.values()))
    rewards = {}
    if gain := round(paid - state.paid, 9):
        worth = env.config.rewards
        rewards = {"progress": worth.progress, "correctness": round(worth.correctness * gain, 6)}
    after = state.replace(work=marked.work, marks=marks, paid=paid, last_rewards=rewards)
    return Transition(
        after, rewards, marked.feedback, tool_result=marked.tool_result, ending=None if after.pending else "completed"
    )


def _idle(state: State, explanation: str, *, valid: bool) -> Transition[State]:
    if not valid:
        first = state.first_invalid_step or state.last_step
        state = state.replace(invalid_steps=state.invalid_steps + 1, first_invalid_step=first)
    return Transition(state.replace(last_rewards={}), {}, explanation, valid=valid)


def _status(state: State) -> str:
    left = state.pending
    if isinstance(state.work, Table):  # finding the dirty cells is part of the job
        return f"Dirty cells without an answer: {len(left)}."
    return f"Still to do: {', '.join(left)}."
