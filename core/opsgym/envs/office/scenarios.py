"""The first state of each task."""

from datetime import UTC, datetime, timedelta
from random import Random

from opsgym.envs.office.countries import COUNTRIES
from opsgym.envs.office.mail import plans, senders, writing
from opsgym.envs.office.models import DIRTY_CELLS, MAILS, ROWS, Inbox, State, Table
from opsgym.envs.office.table import dirt
from opsgym.types import Scenario, Split
from opsgym_services.cells import COLUMNS, Row

_A_MONDAY = datetime(2025, 1, 6, 8, tzinfo=UTC)
# The US is the one country here that puts the month first, so it is drawn often enough to matter.
_HOMES = [*COUNTRIES, "US", "US", "GB"]


def generate(scenario: Scenario) -> State:
    rng = scenario.rng()
    return State(work=_inbox(rng, scenario.split) if scenario.task == "email_triage" else _table(rng))


def _inbox(rng: Random, split: Split) -> Inbox:
    directory = senders.directory(rng)
    received = _A_MONDAY + timedelta(weeks=rng.randrange(104), days=rng.randrange(5))
    number = rng.randrange(1000, 9000)
    emails, answers, used = [], {}, set[str]()
    for _ in range(MAILS):
        number += rng.randint(1, 4)
        received += timedelta(minutes=rng.randint(2, 30))
        plan = plans.draw(rng, used)
        used.add(plan.kind.name)
        emails.append(writing.write(rng, split, plan, directory, f"M-{number}", received))
        answers[f"M-{number}"] = plan.filing
    return Inbox(directory=directory, emails=tuple(emails), answers=answers)


def _table(rng: Random) -> Table:
    ids = [f"R-{number}" for number in sorted(rng.sample(range(100, 1000), ROWS))]
    dirty = rng.sample([f"{row_id}.{column}" for row_id in ids for column in COLUMNS], DIRTY_CELLS)
    rows, answers = [], {}
    for row_id in ids:
        home = rng.choice(_HOMES)
        country = COUNTRIES[home]
        first, last = country.person(rng)
        drawn = (dirt.email(rng, first, last), dirt.phone(rng, country), dirt.day(rng, country))
        shown = {}
        for column, cell in zip(COLUMNS, drawn, strict=True):
            name = f"{row_id}.{column}"
            shown[column] = cell.dirty if name in dirty else cell.right
            if name in dirty:
                answers[name] = cell.right
        rows.append(Row(row_id=row_id, name=f"{first} {last}", country=home, **shown))
    return Table(rows=tuple(rows), answers=answers)
