"""The config, action, hidden state and observation of triage."""

import math
from datetime import datetime
from typing import Annotated, Literal, NamedTuple, Self, get_args

from pydantic import BaseModel, Field, model_validator

from opsgym import Config, Options, Record
from opsgym.envs.shared import Share
from opsgym.envs.tickets.models import Case, Labels, Remedy
from opsgym.envs.tickets.support_policy import DEPARTMENTS, URGENCIES
from opsgym.types import Split
from opsgym_services.records import PastTicket, Tier, unset

VERSION = 2

Penalty = Annotated[float, Field(ge=-1, le=0)]


class Rewards(Record):
    urgency: Share = 1.0
    early_classification: Share = 0.2
    routing: Share = 1.0
    escalation: Share = 1.0
    wrong_escalation: Penalty = -0.3
    reply: Share = 1.0
    efficiency: Share = 0.2
    invalid: Penalty = -0.1
    wasted: Penalty = -0.05
    near_limit: Penalty = -0.1
    success: Share = 0.3
    failure: Penalty = -0.2


class Weights(Record):
    """The parts of a ticket's score in `full_triage`."""

    urgency: Share = 0.2
    routing: Share = 0.25
    escalation: Share = 0.25
    reply: Share = 0.3

    @model_validator(mode="after")
    def _sum_to_one(self) -> Self:
        if not math.isclose(math.fsum(vars(self).values()), 1):
            raise ValueError("the weights must sum to 1")
        return self


class TriageConfig(Config):
    rewards: Rewards = Rewards()
    weights: Weights = Weights()
    one_level_off: Share = 0.5
    two_levels_off: Share = 0.2
    success_from: float = Field(0.9, gt=0, le=1)
    failure_under: Share = 0.4
    near_limit_from: Share = Field(0.8, description="The share of the budget after which a wasted step costs more.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.two_levels_off > self.one_level_off:
            raise ValueError("two_levels_off cannot exceed one_level_off")
        if self.failure_under > self.success_from:
            raise ValueError("failure_under cannot exceed success_from")
        return self


class TriageOptions(Options):
    repeat_policy: bool = Field(False, description="Put the policy in every observation, and not only the first.")


Part = Literal["urgency", "routing", "escalation", "reply"]

REPLY_FIELDS = ("next_step", "figure", "update_within_hours")


class ActionSpec(NamedTuple):
    description: str
    fields: tuple[str, ...] = ()
    note: str | None = None
    """The field for optional prose."""


ACTIONS = {
    "request_info": ActionSpec("Ask the customer for the figure that the ticket leaves out."),
    "classify": ActionSpec("Set the ticket's urgency.", ("urgency",)),
    "route": ActionSpec("Send the ticket to a department.", ("department",)),
    "escalate": ActionSpec("Escalate the ticket. The reason is not scored.", note="escalate_reason"),
    "draft_response": ActionSpec(
        "Reply to the customer. response_draft is an optional note.", REPLY_FIELDS, note="response_draft"
    ),
    "resolve": ActionSpec("Close a ticket that has an urgency, a department and a reply."),
}


class Job(NamedTuple):
    """What a task requires for each ticket. The last of its actions closes the ticket."""

    tickets: int
    actions: tuple[str, ...]
    parts: tuple[Part, ...]


JOBS = {
    "urgency_classification": Job(5, ("request_info", "classify"), ("urgency",)),
    "department_routing": Job(6, ("request_info", "classify", "route"), ("routing",)),
    "full_triage": Job(5, tuple(ACTIONS), ("urgency", "routing", "escalation", "reply")),
}


class Action(Record):
    """Any words are well formed. Wrong or missing ones are a mistake inside the episode."""

    action_type: str = Field(description=f"One of {', '.join(ACTIONS)}.")
    urgency: str | None = Field(None, description=f"For classify: {', '.join(URGENCIES)}.")
    department: str | None = Field(None, description=f"For route: {', '.join(DEPARTMENTS)}.")
    next_step: str | None = Field(None, description=f"For draft_response: {', '.join(get_args(Remedy))}.")
    figure: float | str | None = Field(None, description="For draft_response: the amount, people or days, or 0.")
    update_within_hours: float | str | None = Field(None, description="For draft_response: 1, 4, 24, 48.")
    response_draft: str | None = Field(None, description="For draft_response: an optional note to the customer.")
    escalate_reason: str | None = Field(None, description="For escalate: optional and never scored.")
    reasoning: str | None = Field(None, description="Stored with the step and never scored.")

    @property
    def name(self) -> str:
        return self.action_type.strip().lower()


class Mark(Record):
    """The credit for one part of a ticket. A wrong answer also records its cause's code and its step."""

    credit: float
    cause: str | None = Field(default=None, exclude_if=unset)
    step: int | None = Field(default=None, exclude_if=unset)


Marks = dict[Part, Mark]


class Closed(Record):
    labels: Labels
    marks: Marks


class Draft(Record):
    """A reply's verdict and the credit paid for it so far. The verdict is hidden until the ticket closes."""

    verdict: str
    paid: float


class State(Record):
    task: str
    split: Split
    queue: tuple[Case, ...]
    """The tickets that are still open, the current one first."""
    closed: tuple[Closed, ...] = ()
    last_step: int = 0
    first_invalid_step: int | None = None
    marks: Marks = {}
    """This field and the next four are about the current ticket."""
    draft: Draft | None = None
    taken: tuple[str, ...] = ()
    steps: int = 0
    dawdled: bool = False
    """A step was invalid or wasted, which loses the efficiency bonus."""
    feedback: str | None = None
    error: str | None = None

    @property
    def job(self) -> Job:
        return JOBS[self.task]


class TicketView(BaseModel):
    ticket_id: str
    subject: str
    body: str
    product: str
    channel: str
    created_at: datetime
    follow_up: str | None


class CustomerView(BaseModel):
    name: str
    email: str
    tier: Tier
    account_age_days: int
    total_tickets: int
    previous_tickets: tuple[PastTicket, ...]


class Observation(BaseModel):
    task_name: str
    policy: str | None
    current_ticket: TicketView | None
    customer: CustomerView | None
    queue_position: int
    total_in_queue: int
    available_actions: list[str]
    steps_on_ticket: int
    step_count: int
    max_steps: int
    episode_reward: float
    done: bool
    last_action_feedback: str | None
    last_action_error: str | None
