"""What the agent sees."""

from typing import Any

from opsgym.envs.office.models import (
    Briefing,
    Inbox,
    Observation,
    Queue,
    Setup,
    State,
    Table,
    WaitingTicket,
)
from opsgym.episode import SETTLEMENT, STEP_ENDINGS
from opsgym.types import Progress

_ENDS = {
    "email_triage": "Every mail is triaged, or the steps run out.",
    "data_cleaning": "Every dirty cell has had an answer, or the steps run out.",
    "support_escalation": "Every ticket is decided, or the steps run out.",
}


def observe(env: Setup, state: State, progress: Progress) -> Observation:
    grade, task = progress.grade, state.work.job
    # An ending that comes with a step adds its settlement to that step's reward.
    settled = {SETTLEMENT: progress.settlement} if progress.settlement and progress.ending in STEP_ENDINGS else {}
    info = Briefing(
        objective=env.tasks[task].description,
        completion_rule=_ENDS[task],
        reward_breakdown=state.last_rewards | settled,
        # A client that reads only observations needs the rules, but every observation is stored.
        rules=None if progress.step_count else env.rules(),
        final_score=grade["score"] if grade else None,
        final_breakdown=grade["breakdown"] if grade else None,
    )
    status = progress.ending or "in_progress"
    return Observation(
        task_id=task,
        status=status,
        max_steps=env.max_steps,
        step_index=progress.step_count,
        info=info,
        **own_fields(state),
    )


def own_fields(state: State) -> dict[str, Any]:
    match state.work:
        case Inbox() as inbox:
            waiting = [each for each in inbox.emails if each.email_id not in inbox.triaged]
            return {"directory": inbox.directory, "emails": waiting, "triaged": inbox.triaged}
        case Table() as table:
            return {"dataset": table.rows, "cleaned_cells": list(state.marks)}
        case Queue() as queue:
            cases = (each for each in queue.cases if each.ticket.ticket_id not in queue.handled)
            tickets = [WaitingTicket(**dict(each.ticket), customer=each.customer) for each in cases]
            return {"tickets": tickets, "handled_tickets": queue.handled}
