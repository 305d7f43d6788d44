"""What the audit needs: the chance level, states with other hidden answers, and shortcuts that must not score."""

from collections.abc import Callable
from random import Random

from opsgym import Chance, Json, Policy
from opsgym.envs.office.mail import LABELS
from opsgym.envs.office.models import MAILS, TICKETS, Inbox, OfficeConfig, Queue, State, Table
from opsgym.envs.office.policies import correct, decide, open_cells, triage
from opsgym.envs.office.support_decisions import ANSWERS, right_decision
from opsgym.envs.shared.chance import best_chance, guessing_chance
from opsgym.envs.tickets.ticket_generator import draw_case
from opsgym_services.crm import COLUMNS
from opsgym_services.ticketing import CATEGORIES, Filing, Intent


def chance(task: str, config: OfficeConfig) -> Chance:

    def succeeds(score: float) -> bool:
        return round(score, 9) >= config.success_from

    if task == "data_cleaning":  # a cell has thousands of possible values, and changing a clean one is penalised
        return Chance(0, 0)
    if task == "support_escalation":
        # A guess with the right intent and fields earns the ticket's full credit.
        # Asking for information has the fewest possible answers, so it is the best guess.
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


def with_other_answers(state: State, rng: Random) -> State:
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
            intents = {item: right_decision(each).intent for item, each in facts.items()}
            return state.replace(work=queue.replace(cases=cases, answers=queue.answers | intents))


def _every_mail(label: Callable[[Json], tuple[str, int]]) -> Policy:
    return lambda observation, rng: triage(observation["emails"][0]["email_id"], *label(observation))


def _by_tone(observation: Json) -> tuple[str, int]:
    return "billing", 5 if "urgent" in str(observation["emails"][0]).lower() else 1


def _each_category_in_turn(observation: Json, rng: Random) -> Json:
    turn = observation["step_index"] % len(CATEGORIES)
    item = list(observation["triaged"])[-1] if turn else observation["emails"][0]["email_id"]
    return triage(item, CATEGORIES[turn], turn)


def _every_cell(value: Callable[[Json, str], str]) -> Policy:
    def policy(observation: Json, rng: Random) -> Json:
        row, column = open_cells(observation)[0]
        return correct(row, column, value(row, column))

    return policy


def _every_ticket(intent: Intent, reply: str = "", **fields: str | float) -> Policy:
    """A policy that gives every ticket this decision. `reply` may quote the ticket's fields, as in {subject}."""

    def policy(observation: Json, rng: Random) -> Json:
        ticket = observation["tickets"][0]
        return decide(ticket["ticket_id"], intent, **fields, reply=reply.format_map(ticket))

    return policy


_EVERY_STEP = "We will refund it, an engineer will be in touch, we will chase it and we will send you the details."
_SAMPLES = {"email": "jo.li+news@example.com", "phone": "+442079460000", "date": "2021-03-09"}

SHORTCUTS: dict[str, dict[str, Policy]] = {
    "email_triage": {
        "everything is spam": _every_mail(lambda _: ("spam", 0)),
        "everything is billing at 3": _every_mail(lambda _: ("billing", 3)),
        "going by tone": _every_mail(_by_tone),
        "naming every category": _every_mail(lambda _: (", ".join(CATEGORIES), 0)),
        "trying each category in turn": _each_category_in_turn,
    },
    "data_cleaning": {
        "echoing each cell": _every_cell(lambda row, column: row[column]),
        "the rules' sample values": _every_cell(lambda row, column: _SAMPLES[column]),
        "an address made from the name": _every_cell(
            lambda row, column: f"{row['name'].lower().replace(' ', '.')}@example.com"
        ),
    },
    "support_escalation": {
        "always asking for the amount": _every_ticket("ask_for_information", missing="amount"),
        "asking for every figure in the note": _every_ticket(
            "ask_for_information", "What is the amount, how many people are hit, and how late is it?", missing="days"
        ),
        "always a legal threat": _every_ticket("escalate", ground="legal"),
        "always a repeated problem": _every_ticket("escalate", ground="repeat"),
        "giving every ground": _every_ticket("escalate", ground="safety, security, legal, amount, repeat, leaving"),
        "always sending the details": _every_ticket("resolve", next_step="details", figure=0),
        "promising every step in the note": _every_ticket("resolve", "{subject}: " + _EVERY_STEP),
        "pasting the ticket": _every_ticket("escalate", "{body} I have escalated it."),
    },
}
