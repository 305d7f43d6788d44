"""The tasks, and how the first state of each is generated."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import accumulate
from random import Random

from opsgym import Scenario, Task
from opsgym.envs.office import mail, table_cells
from opsgym.envs.office.countries import COUNTRIES
from opsgym.envs.office.models import DIRTY_CELLS, MAILS, ROWS, TICKETS, Inbox, Queue, State, Table
from opsgym.envs.office.support_decisions import ANSWERS, right_decision
from opsgym.envs.tickets.fact_sampling import Outline, draw_details, outline_probabilities
from opsgym.envs.tickets.models import Case
from opsgym.envs.tickets.ticket_generator import next_case
from opsgym.types import Split
from opsgym_services.crm import COLUMNS, Row
from opsgym_services.ticketing import Intent

TASKS = {
    "email_triage": Task("Give each mail its category and priority.", "easy", 12),
    "data_cleaning": Task("Mend the dirty cells of a customer table, and leave the clean ones.", "medium", 15),
    "support_escalation": Task("Decide each ticket by the policy, and answer its customer.", "hard", 8),
}

_A_MONDAY = datetime(2025, 1, 6, 8, tzinfo=UTC)
# Only the US puts the month first, so it is drawn more often than the other countries.
_HOMES = [*COUNTRIES, "US", "US", "GB"]


def generate(scenario: Scenario) -> State:
    rng = scenario.rng()
    match scenario.task:
        case "email_triage":
            return State(work=_inbox(rng, scenario.split))
        case "data_cleaning":
            return State(work=_table(rng))
        case _:
            return State(work=_queue(rng, scenario.split))


def _inbox(rng: Random, split: Split) -> Inbox:
    directory = mail.draw_directory(rng)
    received = _A_MONDAY + timedelta(weeks=rng.randrange(104), days=rng.randrange(5))
    number = rng.randrange(1000, 9000)
    emails, answers, used = [], {}, set[str]()
    for _ in range(MAILS):
        number += rng.randint(1, 4)
        received += timedelta(minutes=rng.randint(2, 30))
        facts = mail.draw_mail_facts(rng, used)
        used.add(facts.kind.name)
        emails.append(mail.write_email(rng, split, facts, directory, f"M-{number}", received))
        answers[f"M-{number}"] = facts.filing
    return Inbox(directory=directory, emails=tuple(emails), answers=answers)


def _table(rng: Random) -> Table:
    ids = [f"R-{number}" for number in sorted(rng.sample(range(100, 1000), ROWS))]
    dirty = rng.sample([f"{row_id}.{column}" for row_id in ids for column in COLUMNS], DIRTY_CELLS)
    rows, answers = [], {}
    for row_id in ids:
        home = rng.choice(_HOMES)
        country = COUNTRIES[home]
        first, last = country.person(rng)
        drawn = (table_cells.email(rng, first, last), table_cells.phone(rng, country), table_cells.day(rng, country))
        shown = {}
        for column, cell in zip(COLUMNS, drawn, strict=True):
            name = f"{row_id}.{column}"
            shown[column] = cell.dirty if name in dirty else cell.right
            if name in dirty:
                answers[name] = cell.right
        rows.append(Row(row_id=row_id, name=f"{first} {last}", country=home, **shown))
    return Table(rows=tuple(rows), answers=answers)


def _queue(rng: Random, split: Split) -> Queue:
    """Each ticket's intent and then its field's answer are drawn uniformly, and independently of the other tickets."""
    cases: list[Case] = []
    answers = {}
    for _ in range(TICKETS):
        intent = rng.choice(list(ANSWERS))
        outline = _outline(rng, intent, rng.choice(ANSWERS[intent]), [each.facts.problem_id for each in cases])
        cases.append(next_case(rng, split, cases, draw_details(rng, outline)))
        answers[cases[-1].ticket.ticket_id] = intent
    return Queue(cases=tuple(cases), answers=answers)


def _outline(rng: Random, intent: Intent, answers: tuple[str, ...], used: list[str]) -> Outline:
    outlines, cumulative_weights = _outlines_by_answer()[intent, answers]
    while True:
        [outline] = rng.choices(outlines, cum_weights=cumulative_weights)
        # A problem may occasionally repeat, because some answers have too few problems to fill a queue.
        if outline.facts.problem_id not in used or rng.random() < 0.05:
            return outline


@cache
def _outlines_by_answer() -> dict[tuple[Intent, tuple[str, ...]], tuple[list[Outline], list[float]]]:
    """The outlines that call for each intent and answer, with their cumulative weights."""
    found = defaultdict(list)
    for outline in outline_probabilities("urgency"):
        right = right_decision(outline.facts)
        for answers in ANSWERS[right.intent]:
            if not set(answers).isdisjoint(right.answers):
                found[right.intent, answers].append(outline)
    return {key: (own, list(accumulate(each.weight for each in own))) for key, own in found.items()}
