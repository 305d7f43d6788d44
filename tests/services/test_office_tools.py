import pytest

from opsgym.envs.office import Office
from opsgym.episode import Episode
from opsgym_services import crm, ticketing
from opsgym_services.tool import ToolError

WORK = {task: Episode.start(Office(task), "train", 0).state.work for task in Office.tasks}
EMAIL = WORK["email_triage"].emails[0]
ROW = WORK["data_cleaning"].rows[0]
TICKET = WORK["support_escalation"].cases[0].ticket


def decide(intent, ground=None):
    return ticketing.decide_ticket(ticket=TICKET, intent=intent, message="Hello.", ground=ground).run().ticket


def test_a_mail_is_filed_once():
    filing = ticketing.triage_email(email=EMAIL, filed=None, category=" Spam", priority=0).run().filing
    assert filing == ticketing.Filing(category="spam", priority=0)
    assert isinstance(ticketing.triage_email(email=EMAIL, filed=filing, category="other", priority=1).run(), ToolError)


def test_a_correction_changes_one_cell():
    assert crm.correct_cell(row=ROW, column="Phone", value=" +1 ").run().row == ROW.replace(phone="+1")


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [("country", "US", "cannot be"), ("date", " ", "1 to 254"), ("date", "x" * 255, "254")],
)
def test_a_correction_needs_a_column_that_may_change_and_a_value_that_fits(column, value, cause):
    assert cause in str(crm.correct_cell(row=ROW, column=column, value=value).run())


def test_a_decision_is_recorded_on_the_ticket():
    assert decide("resolve") == TICKET.replace(reply="Hello.", status="resolved")
    assert decide("escalate", "legal") == TICKET.replace(reply="Hello.", escalation_reason="legal")
    assert decide(ticketing.read_intent("Ask for information")) == TICKET.replace(reply="Hello.")
