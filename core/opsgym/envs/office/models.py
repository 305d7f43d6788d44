"""The config, action, hidden state and observation of office."""

import math
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, Field, model_validator

from opsgym import Config, Json, Record
from opsgym.envs.shared import Share
from opsgym.envs.tickets.models import Case, Remedy
from opsgym_services.crm import Row
from opsgym_services.records import Customer, Ticket, unset
from opsgym_services.ticketing import Email, Filing, Intent


class Rewards(Record):
    progress: Share = 0.2
    correctness: Share = 0.8

    @model_validator(mode="after")
    def _sum_to_at_most_one(self) -> Self:
        if (total := self.progress + self.correctness) > 1 and not math.isclose(total, 1):
            raise ValueError("progress and correctness cannot add up to more than 1")
        return self


class OfficeConfig(Config):
    rewards: Rewards = Rewards()
    category_weight: Share = Field(0.6, description="The category's share of a mail. The priority has the rest.")
    intent_weight: Share = Field(0.5, description="The intent's share of a ticket. The reply and field have the rest.")
    success_from: float = Field(0.9, gt=0, le=1)


MAILS = 8
ROWS = 8
DIRTY_CELLS = 10
TICKETS = 5

NOTE_FIELDS = ("reply", "requested_info", "resolution_steps", "escalation_reason")


class Action(Record):
    """`type` says which other fields are needed. A missing or wrong one is a mistake inside the episode."""

    type: Literal["triage_email", "correct_cell", "support_decision", "request_status", "noop"]
    email_id: str | None = None
    category: str | None = Field(None, description="billing, technical, spam or other.")
    priority: int | None = Field(None, description="From 0 to 5.")
    row_id: str | None = None
    column: str | None = Field(None, description="email, phone or date.")
    value: str | None = None
    ticket_id: str | None = None
    intent: str | None = Field(None, description="ask_for_information, resolve or escalate.")
    ground: str | None = Field(None, description="To escalate: safety, security, legal, amount, repeat or leaving.")
    missing: str | None = Field(None, description="To ask for information: amount, people or days.")
    next_step: str | None = Field(None, description=f"To resolve: {', '.join(get_args(Remedy))}.")
    figure: float | str | None = Field(None, description="To resolve: the ticket's amount, people or days, or 0.")
    reply: str | None = Field(None, description="An optional note to the customer.")
    requested_info: str | list[str] | None = None
    resolution_steps: str | list[str] | None = None
    escalation_reason: str | list[str] | None = None
    metadata: Json | None = Field(None, description="Stored with the step and never scored.")

    @property
    def notes(self) -> list[str]:
        given = (getattr(self, name) or [] for name in NOTE_FIELDS)
        return [note for each in given for note in ([each] if isinstance(each, str) else each)]


class Directory(Record):
    """Who the company knows, each with their domain."""

    us: str
    domain: str
    key_accounts: dict[str, str]
    suppliers: dict[str, str]


class Inbox(Record):
    job: Literal["email_triage"] = "email_triage"
    directory: Directory
    emails: tuple[Email, ...]
    answers: dict[str, Filing]
    triaged: dict[str, Filing] = {}


class Table(Record):
    job: Literal["data_cleaning"] = "data_cleaning"
    rows: tuple[Row, ...]
    answers: dict[str, str]
    """The right value of each dirty cell, under a name such as "R-104.phone"."""


class Queue(Record):
    job: Literal["support_escalation"] = "support_escalation"
    cases: tuple[Case, ...]
    answers: dict[str, Intent]
    handled: dict[str, Intent] = {}


Work = Inbox | Table | Queue


class Mark(Record):
    """One answer's effect on the score, in items: its credit by part, and its losses by cause code."""

    step: int
    parts: dict[str, float]
    losses: dict[str, float]


class State(Record):
    work: Annotated[Work, Field(discriminator="job")]
    marks: dict[str, Mark] = {}
    """Keyed by the id of the answered item."""
    paid: float = 0
    """The highest total credit so far. Only credit above it is rewarded."""
    last_rewards: dict[str, float] = {}
    last_step: int = 0
    invalid_steps: int = 0
    first_invalid_step: int | None = None

    @property
    def pending(self) -> list[str]:
        return [item for item in self.work.answers if item not in self.marks]


class WaitingTicket(Ticket):
    customer: Customer


class Briefing(BaseModel):
    objective: str
    completion_rule: str
    reward_breakdown: dict[str, float]
    rules: str | None = Field(None, exclude_if=unset, description="In the first observation only.")
    final_score: float | None = Field(None, exclude_if=unset)
    final_breakdown: dict[str, float] | None = Field(None, exclude_if=unset)


class Observation(BaseModel):
    """It has only its own task's fields. An answered mail or ticket leaves its list."""

    task_id: str
    status: str = Field(description='"in_progress", or how the episode ended.')
    max_steps: int
    step_index: int
    directory: Directory | None = Field(None, exclude_if=unset)
    emails: list[Email] | None = Field(None, exclude_if=unset)
    triaged: dict[str, Filing] | None = Field(None, exclude_if=unset)
    dataset: tuple[Row, ...] | None = Field(None, exclude_if=unset)
    cleaned_cells: list[str] | None = Field(None, exclude_if=unset)
    tickets: list[WaitingTicket] | None = Field(None, exclude_if=unset)
    handled_tickets: dict[str, Intent] | None = Field(None, exclude_if=unset)
    info: Briefing
