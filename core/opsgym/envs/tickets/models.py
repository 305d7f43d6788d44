"""A case: a ticket, its customer, and the hidden facts that both were written from."""

from typing import Literal

from opsgym.envs.tickets.phrase_banks import PROBLEMS, Measure, Problem
from opsgym_services.records import Customer, Department, Record, Ticket, Tier, Urgency

# A stance is what the customer threatens or demands. A ground is a reason to escalate. A remedy is the next step.
Stance = Literal["legal", "manager", "leaving"]
Ground = Literal["safety", "security", "legal", "amount", "repeat", "leaving"]
Remedy = Literal["refund", "review", "engineer", "chase", "unplug", "security", "details"]


class Facts(Record):
    problem_id: str
    figure: float = 0
    """The problem's size: an amount of money, a number of people or a number of days."""
    withheld: bool = False
    """The ticket leaves the figure out."""
    stance: Stance | None = None
    tier: Tier = "standard"
    account_age_days: int = 0
    unresolved: int = 0
    """Earlier tickets about the same problem that are still unresolved."""

    @property
    def problem(self) -> Problem:
        return PROBLEMS[self.problem_id]

    @property
    def missing(self) -> Measure | None:
        return self.problem.measure if self.withheld else None


class Labels(Record):
    """The right answers that the support policy gives for some facts."""

    urgency: Urgency
    department: Department
    grounds: tuple[Ground, ...]
    remedy: Remedy

    @property
    def escalate(self) -> bool:
        return bool(self.grounds)


class Case(Record):
    """An agent may be shown only `ticket` and `customer`."""

    ticket: Ticket
    customer: Customer
    facts: Facts
    wording: int
    follow_up: str | None
    """What the customer says if asked for the missing figure."""
