"""The office environment: triage an inbox, clean a table of customers, or decide support tickets."""

from pathlib import Path
from typing import Any, Literal

from opsgym import Chance, Environment, Grade, Json, Policy, Progress, ToolCall, ToolError, Transition
from opsgym.envs.office import audit, grading, models, prompts, scenarios
from opsgym.envs.office.models import Action, Inbox, Observation, OfficeConfig, Queue, State, Table
from opsgym.envs.office.policies import POLICIES
from opsgym.envs.tickets.replies import read_fields, render
from opsgym.episode import SETTLEMENT, STEP_ENDINGS
from opsgym_services import crm, ticketing
from opsgym_services.ticketing import FIELDS
from opsgym_services.tool import same_id

_ACTION_OF_TASK = {
    "email_triage": "triage_email",
    "data_cleaning": "correct_cell",
    "support_escalation": "support_decision",
}
_COMPLETION_RULES = {
    "email_triage": "Every mail is triaged, or the steps run out.",
    "data_cleaning": "Every dirty cell has had an answer, or the steps run out.",
    "support_escalation": "Every ticket is decided, or the steps run out.",
}


class Office(Environment[OfficeConfig, State, Action]):
    name = "office"
    version = 2
    description = "Three desk jobs: triage an inbox, clean a table of customers and decide support tickets."
    tasks = scenarios.TASKS
    policies = POLICIES
    checkpoint_steps = 16
    config_type = OfficeConfig
    state_type = State
    action_type = Action
    observation_type = Observation
    web_view = Path(__file__).with_name("web")

    generate = staticmethod(scenarios.generate)
    describe = staticmethod(prompts.describe)
    with_other_answers = staticmethod(audit.with_other_answers)

    def observe(self, state: State, progress: Progress) -> Json:
        task = state.work.job
        # When a step ends the episode, the settlement is part of that step's reward.
        settled = {SETTLEMENT: progress.settlement} if progress.settlement and progress.ending in STEP_ENDINGS else {}
        info: Json = {
            "objective": self.tasks[task].description,
            "completion_rule": _COMPLETION_RULES[task],
            "reward_breakdown": state.last_rewards | settled,
        }
        if not progress.step_count:  # some clients read only observations, but every observation is stored
            info["rules"] = self.rules()
        if grade := progress.grade:
            if grade["score"] is not None:
                info["final_score"] = grade["score"]
            info["final_breakdown"] = dict(grade["breakdown"])
        return {
            "task_id": task,
            "status": progress.ending or "in_progress",
            "max_steps": self.max_steps,
            "step_index": progress.step_count,
            **_task_fields(state),
            "info": info,
        }

    def service_call(self, state: State, action: Action) -> ToolCall | None:
        call = _call_or_error(state, action)
        return call if isinstance(call, ToolCall) else None

    def settle(self, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
        if action is None:
            return _without_progress(state, step, "That turn held no action, and cost a step.", valid=False)
        result_or_error = result or _call_or_error(state, action)
        if isinstance(result_or_error, ToolError):
            return _without_progress(state, step, str(result_or_error), valid=False)
        if result_or_error is None:
            explanation = _status(state) if action.type == "request_status" else "Nothing was done."
            return _without_progress(state, step, explanation, valid=True)

        marked = grading.mark_answer(self.config, state, action, result)
        marks = state.marks | {marked.item: models.Mark(step=step, parts=marked.parts, losses=marked.losses)}
        # The loss for a spoilt cell is deducted from the next mended cell's reward, or else from the settlement.
        paid = max(state.paid, grading.credit(marks.values()))
        rewards = {}
        if gain := round(paid - state.paid, 9):
            weights = self.config.rewards
            rewards = {"progress": weights.progress, "correctness": round(weights.correctness * gain, 6)}
        after = state.replace(work=marked.work, marks=marks, paid=paid, last_rewards=rewards, last_step=step)
        ending: Literal["completed"] | None = None if after.pending else "completed"
        return Transition(after, rewards, marked.feedback, tool_result=marked.tool_result, ending=ending)

    def grade(self, state: State) -> Grade:
        return grading.grade(self.config, self.max_steps, state)

    def final_return(self, state: State, grade: Grade) -> float:
        """The score times what flawless play earns."""
        flawless = len(state.work.answers) * (self.config.rewards.progress + self.config.rewards.correctness)
        # The factor is at least 1, so that the return still rises with the score if a config sets the rewards to 0.
        return round(grade["score"] or 0, 6) * max(1, flawless)

    def rules(self) -> str:
        return prompts.rules(self.task, self.config, self.max_steps)

    def reply_schema(self) -> Json:
        return prompts.REPLY_SCHEMAS[self.task]

    def tools(self) -> list[Json]:
        return prompts.TOOLS[self.task]

    def action_from_call(self, name: str, arguments: Json) -> Json:
        return arguments | ({"type": "support_decision", "intent": name} if name in FIELDS else {"type": name})

    def tool_of(self, action: Json) -> str | None:
        return action.get("intent" if action["type"] == "support_decision" else "type")

    def shortcuts(self) -> dict[str, Policy]:
        return audit.SHORTCUTS[self.task]

    def chance(self) -> Chance:
        return audit.chance(self.task, self.config)

    def with_prose(self, action: Json, text: str) -> Json | None:
        if self.task != "support_escalation":
            return None
        return action | dict.fromkeys(models.NOTE_FIELDS, text) if action["type"] == "support_decision" else action


def _call_or_error(state: State, action: Action) -> ToolCall | ToolError | None:
    """The service call that the action needs, the reason to refuse the action, or None for an idle action."""
    if action.type in ("request_status", "noop"):
        return None
    try:
        match state.work, action.type:
            case Inbox() as inbox, "triage_email":
                return _triage(inbox, action)
            case Table() as table, "correct_cell":
                return _correct(state, table, action)
            case Queue() as queue, "support_decision":
                return _decide(queue, action)
            case work, _:
                return ToolError(f"{action.type} is not part of {work.job}. Use {_ACTION_OF_TASK[work.job]}.")
    except ToolError as refusal:
        return refusal


def _position(kind: str, given: str, ids: list[str]) -> int:
    if given in ids:
        return ids.index(given)
    for index, each in enumerate(ids):
        if same_id(given, each):
            return index
    raise ToolError(f"There is no {kind} {given[:40]!r}. The ids are {', '.join(ids)}.")


def _triage(inbox: Inbox, action: Action) -> ToolCall:
    if action.email_id is None or action.category is None or action.priority is None:
        raise ToolError("triage_email needs email_id, category and priority.")
    email = inbox.emails[_position("mail", action.email_id, [each.email_id for each in inbox.emails])]
    filed = inbox.triaged.get(email.email_id)
    return ticketing.triage_email(email=email, filed=filed, category=action.category, priority=action.priority)


def _correct(state: State, table: Table, action: Action) -> ToolCall:
    if action.row_id is None or action.column is None or action.value is None:
        raise ToolError("correct_cell needs row_id, column and value.")
    row = table.rows[_position("row", action.row_id, [each.row_id for each in table.rows])]
    if (cell := f"{row.row_id}.{action.column.strip().lower()}") in state.marks:
        raise ToolError(f"{cell} already has an answer, and the first answer counts.")
    return crm.correct_cell(row=row, column=action.column, value=action.value)


def _decide(queue: Queue, action: Action) -> ToolCall:
    if action.ticket_id is None or action.intent is None:
        raise ToolError("support_decision needs ticket_id, intent and the intent's fields.")
    tickets = [each.ticket for each in queue.cases]
    ticket = tickets[_position("ticket", action.ticket_id, [each.ticket_id for each in tickets])]
    if ticket.ticket_id in queue.handled:
        raise ToolError(f"{ticket.ticket_id} is already decided, and the first answer counts.")
    intent = ticketing.read_intent(action.intent)
    fields = read_fields(action, ticketing.FIELDS[intent])
    message = render(fields, action.reply)
    return ticketing.decide_ticket(ticket=ticket, intent=intent, message=message, ground=fields.ground)


def _without_progress(state: State, step: int, explanation: str, *, valid: bool) -> Transition[State]:
    if not valid:
        first = state.first_invalid_step or step
        state = state.replace(invalid_steps=state.invalid_steps + 1, first_invalid_step=first)
    return Transition(state.replace(last_rewards={}, last_step=step), {}, explanation, valid=valid)


def _status(state: State) -> str:
    left = state.pending
    if isinstance(state.work, Table):  # the dirty cells are not listed, because finding them is the task
        return f"Dirty cells without an answer: {len(left)}."
    return f"Still to do: {', '.join(left)}."


def _task_fields(state: State) -> Json:
    """Emails, filings and rows hold only text and numbers, so a copy of their fields is their JSON."""
    match state.work:
        case Inbox(triaged=triaged) as inbox:
            return {
                "directory": inbox.directory.model_dump(),
                "emails": [vars(each).copy() for each in inbox.emails if each.email_id not in triaged],
                "triaged": {email_id: vars(each).copy() for email_id, each in triaged.items()},
            }
        case Table() as table:
            return {"dataset": [vars(each).copy() for each in table.rows], "cleaned_cells": list(state.marks)}
        case Queue(handled=handled) as queue:
            tickets = [
                each.ticket.model_dump(mode="json") | {"customer": each.customer.model_dump(mode="json")}
                for each in queue.cases
                if each.ticket.ticket_id not in handled
            ]
            return {"tickets": tickets, "handled_tickets": dict(handled)}
