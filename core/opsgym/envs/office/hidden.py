"""For the audit: what a blind guess can expect, what else the hidden answers could have been, and where prose goes."""

from random import Random

from opsgym.environment import Chance
from opsgym.envs.office.mail.plans import LABELS
from opsgym.envs.office.models import MAILS, NOTE_FIELDS, TICKETS, Inbox, Queue, Setup, State, Table
from opsgym.envs.office.support.decisions import ANSWERS, ruling
from opsgym.envs.shared.chance import best_chance, guessing_chance
from opsgym.envs.tickets import draw_case
from opsgym.types import Json
from opsgym_services.crm import COLUMNS
from opsgym_services.ticketing import Filing


def chance(env: Setup) -> Chance:
    config = env.config

    def succeeds(score: float) -> bool:
        return round(score, 9) >= config.success_from

    if env.task == "data_cleaning":  # a cell has thousands of possible values, and a wrong guess at a clean one costs
        return Chance(0, 0)
    if env.task == "support_escalation":
        # A guess that is right in its intent and fields earns the whole ticket.
        # Asking has the fewest answers to choose from, which makes it the best guess.
        intent, both = 1 / len(ANSWERS), 1 / len(ANSWERS) / min(map(len, ANSWERS.values()))
        return guessing_chance(
            [[(1, both), (config.intent_weight, intent - both), (0, 1 - intent)]] * TICKETS, succeeds
        )
    weight = config.category_weight
    guesses = [
        [(weight * (category == right[0]) + (1 - weight) * (priority == right[1]), p) for right, p in LABELS.items()]
        for category, priority in LABELS
    ]
    return best_chance(guessing_chance([each] * MAILS, succeeds) for each in guesses)


def with_other_answers(env: Setup, state: State, rng: Random) -> State:
    left = state.pending
    match state.work:
        case Inbox() as inbox:
            labels = dict(zip(left, rng.choices(list(LABELS), k=len(left)), strict=True))
            others = {item: Filing(category=label[0], priority=label[1]) for item, label in labels.items()}
            return state.replace(work=inbox.replace(answers=inbox.answers | others))
        case Table() as table:  # which cells are dirty is hidden too
            cells = [f"{row.row_id}.{column}" for row in table.rows for column in COLUMNS]
            dirty = rng.sample([cell for cell in cells if cell not in state.marks], len(left))
            settled = {cell: value for cell, value in table.answers.items() if cell in state.marks}
            return state.replace(work=table.replace(answers=settled | {cell: str(rng.random()) for cell in dirty}))
        case Queue() as queue:
            facts = {item: draw_case(rng, "train").facts for item in left}
            cases = tuple(each.replace(facts=facts.get(each.ticket.ticket_id, each.facts)) for each in queue.cases)
            intents = {item: ruling(each).intent for item, each in facts.items()}
            return state.replace(work=queue.replace(cases=cases, answers=queue.answers | intents))


def with_prose(env: Setup, action: Json, text: str) -> Json | None:
    if env.task != "support_escalation":
        return None
    return action | dict.fromkeys(NOTE_FIELDS, text) if action["type"] == "support_decision" else action
