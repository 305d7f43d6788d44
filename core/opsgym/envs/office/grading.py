"""The grade, which is the mean credit over the items, its causes, and what the rewards must sum to."""

import math
from collections.abc import Iterable

from opsgym.envs.office.models import Mark, Setup, State
from opsgym.envs.tickets import DESK_CAUSES
from opsgym.types import Cause, Grade

CAUSES = DESK_CAUSES | {
    "spam_missed": "Took spam or phishing for real mail.",
    "real_mail_as_spam": "Filed real mail as spam.",
    "wrong_category": "Filed real mail under the wrong category.",
    "priority_too_low": "Gave a mail a lower priority than the rules do.",
    "priority_too_high": "Gave a mail a higher priority than the rules do.",
    "mail_unanswered": "Ended with mail that was not triaged.",
    "wrong_email": "Gave a dirty email cell the wrong value.",
    "wrong_phone": "Gave a dirty phone cell the wrong value.",
    "wrong_date": "Gave a dirty date cell the wrong value.",
    "clean_cell_spoilt": "Changed a cell that was already clean.",
    "dirty_cell_missed": "Ended with dirty cells that had no answer.",
    "needless_question": "Asked for information on a ticket that left nothing out.",
    "wrong_missing": "Asked the customer for the wrong figure.",
    "wrong_ground": "Escalated a ticket on the wrong ground.",
    "ticket_unanswered": "Ended with tickets that had no answer.",
}

_PARTS = {
    "email_triage": ("category", "priority"),
    "data_cleaning": ("mended", "spoilt"),
    "support_escalation": ("intent", "reply"),
}
_UNANSWERED = {
    "email_triage": "mail_unanswered",
    "data_cleaning": "dirty_cell_missed",
    "support_escalation": "ticket_unanswered",
}


def credit(marks: Iterable[Mark]) -> float:
    """Counted in whole items, and rounded so that a threshold such as 0.9 can be met exactly."""
    return round(math.fsum(value for mark in marks for value in mark.parts.values()), 9)


def grade(env: Setup, state: State) -> Grade:
    items, marks = len(state.work.answers), state.marks.values()
    score = round(max(0.0, credit(marks) / items), 9)
    breakdown = {part: math.fsum(each.parts.get(part, 0) for each in marks) / items for part in _PARTS[state.work.job]}
    causes = _causes(env, state)
    return Grade(score=score, success=score >= env.config.success_from, breakdown=breakdown, causes=causes)


def _causes(env: Setup, state: State) -> list[Cause]:
    losses = [(mark.step, code, lost) for mark in state.marks.values() for code, lost in mark.losses.items()]
    # Steps that were valid and answered no item: idling, and writing to clean cells.
    idle = state.last_step - state.invalid_steps - (len(state.work.answers) - len(state.pending))
    if state.last_step >= env.max_steps and state.invalid_steps > idle:
        unanswered = (state.first_invalid_step, "invalid_actions", len(state.pending))
    else:
        unanswered = (None, _UNANSWERED[state.work.job], len(state.pending))
    every = [*losses, unanswered]
    # Spoilt cells can lose more than a table is worth. Its score stops at 0, so all the losses are scaled to fit.
    whole = max(len(state.work.answers), math.fsum(lost for *_, lost in every))
    return [Cause(code=code, step=step, message=CAUSES[code], lost=lost / whole) for step, code, lost in every if lost]


def final_return(env: Setup, state: State, grade: Grade) -> float:
    """The score's share of what flawless play earns."""
    flawless = len(state.work.answers) * (env.config.rewards.progress + env.config.rewards.correctness)
    # At least 1, so that the sum still rises with the score where a config turns the rewards off.
    return round(grade["score"] or 0, 6) * max(1, flawless)
