"""The four built-in policies."""

from random import Random

from pydantic_core import to_jsonable_python

from opsgym.environment import Policy, Privileged
from opsgym.envs.office.models import Inbox, Queue, State, Table
from opsgym.envs.office.policies.baseline import baseline
from opsgym.envs.office.policies.moves import correct, decide, idle, open_cells, triage
from opsgym.envs.office.support.decisions import ANSWERS, right_values
from opsgym.envs.office.table.reading import right_value
from opsgym.envs.office.views import own_fields
from opsgym.envs.tickets import example_note
from opsgym.types import Json
from opsgym_services.ticketing import CATEGORIES, FIELDS, PRIORITIES


def reference(state: State, rng: Random) -> Json:
    """Reads the hidden labels of mails and tickets. A table it cleans from what the agent sees."""
    match state.work:
        case Inbox() as inbox:
            item = state.pending[0]
            return triage(item, inbox.answers[item].category, inbox.answers[item].priority)
        case Table():
            return careful_cleaner(to_jsonable_python(own_fields(state)), rng)
        case Queue() as queue:
            case = next(each for each in queue.cases if each.ticket.ticket_id not in queue.handled)
            fields = {name: values[0] for name, values in right_values(case.facts).items()}
            item = case.ticket.ticket_id
            return decide(item, queue.answers[item], **fields, reply=example_note(case.facts))


def careful_cleaner(observation: Json, rng: Random) -> Json:
    for row, column in open_cells(observation):
        if (value := right_value(row, column)) != row[column]:
            return correct(row, column, value)
    return idle()


def random(observation: Json, rng: Random) -> Json:
    """Any answer for any open item. For a cell, that is a value from the same column."""
    if observation["task_id"] == "email_triage":
        return triage(rng.choice(observation["emails"])["email_id"], rng.choice(CATEGORIES), rng.choice(PRIORITIES))
    if observation["task_id"] == "support_escalation":
        ticket, intent = rng.choice(observation["tickets"]), rng.choice(list(ANSWERS))
        values: tuple[str, float] = (rng.choice(rng.choice(ANSWERS[intent])), rng.choice((0, rng.randint(1, 60))))
        return decide(ticket["ticket_id"], intent, **{name: values[index] for index, name in enumerate(FIELDS[intent])})
    row, column = rng.choice(open_cells(observation))
    return correct(row, column, rng.choice(observation["dataset"])[column])


def noop(observation: Json, rng: Random) -> Json:
    return idle()


POLICIES: dict[str, Policy | Privileged] = {
    "reference": Privileged(reference),
    "baseline": baseline,
    "random": random,
    "noop": noop,
}
