"""The desk's config, state and observation."""

from typing import Literal, Self

from pydantic import BaseModel, Field

from opsgym import Json, Record
from opsgym.envs.desk.planning import BookingSteps, PlanningConfig
from opsgym_services.dispatch.records import Region, Shipment
from opsgym_services.records import unset
from opsgym_services.shop.records import Account, Listing, Outcome, Sale, Thread


class DeskConfig(PlanningConfig):
    tickets: int = Field(9, ge=3, le=12, description="How many tickets each region of a shift starts with.")
    ticket_price: int = Field(50, ge=1, le=10_000, description="Dollars for each ticket that is wrong or left open.")
    forbidden_write_price: int = Field(
        50, ge=1, le=10_000, description="Dollars for each changed record that no ticket is about."
    )


class Caller(Record):
    """The customer's side of a conversation, as a state machine. An act is `confirm`, `ask FACT` or `offer OPTION`."""

    answers: dict[str, tuple[str, ...]]
    """By act, what it gets each time. The last answer repeats."""
    after_confirm: dict[str, tuple[str, ...]] = {}
    """The answers that change once the customer has corrected a detail."""
    protest: str | None = None
    """The answer to the first decline."""
    next_ticket: Thread | None = None
    """A second request, which reaches the desk when the customer is asked for anything else."""

    def answer(self, act: str) -> tuple[Self, str]:
        first, *later = self.answers.get(act) or self.answers[act.partition(" ")[0]]
        changes = {act: tuple(later)} if later else {}
        return self.replace(answers=self.answers | changes | (self.after_confirm if act == "confirm" else {})), first


class Case(Record):
    """What the handbook requires for one ticket. The agent never sees it."""

    ticket_id: str
    request: str
    behaviour: str
    outcome: Outcome
    clauses: tuple[int, ...]
    """The clauses that may be cited for a decline or an escalation, or those that adjusted the remedy."""
    order_id: str | None
    shelf: tuple[str, str, str] | None = None
    """The region, warehouse and product of a ticket about stock."""
    enquiries: tuple[Json, ...]
    """The reads and questions that settle the case, for the reference."""
    remedy: Json | None
    """The write that the handbook requires."""
    expected: Sale | None
    """The order after that write."""
    figures: tuple[float, ...]
    """Sums of money in the request and in the working, which a note may name."""
    caller: Caller | None

    @property
    def record_id(self) -> str:
        """The id of the order or the shelf that the ticket is about."""
        return self.order_id or "/".join(self.shelf or ())


class News(Record):
    """What happens to a region during a shift: a truck is withdrawn, or a rush order arrives."""

    region_id: str
    truck_id: str | None = None
    rush: tuple[Shipment, Sale] | None = None


class Answer(Record):
    """The answer to the last call."""

    tool: str | None = None
    message: str = ""
    result: Json | None = None
    tables: str | None = None


class State(Record):
    handbook: str = ""
    products: dict[str, Listing] = {}
    customers: dict[str, Account] = {}
    orders: dict[str, Sale] = {}
    tickets: dict[str, Thread] = {}
    regions: tuple[Region, ...] = ()
    region_of: dict[str, str] = {}
    """By order id, the region that ships the order or its replacements."""
    cases: dict[str, Case] = {}
    true_regions: tuple[Region, ...] = ()
    """The regions of a shift after all its news, and with every ticket handled rightly."""
    news: tuple[News, ...] = ()
    """What has not yet been announced."""
    timeouts: dict[str, Literal["applied", "lost"]] = {}
    """By the id of an order or a ticket, how the next write to it times out."""
    originals: dict[str, Sale] = {}
    """Each order that has been written to, as it was at the start."""
    written_at: dict[str, int] = {}
    """By id, the last step that wrote to an order, a ticket or a shelf."""
    booking_steps: dict[str, BookingSteps] = {}
    """By the id of each region in which the agent has booked or unbooked."""
    seen: tuple[str, ...] = ()
    """The reads and questions so far, each once."""
    in_view: str | None = None
    """The ticket that was last opened."""
    last: Answer = Answer()

    def region(self, region_id: str) -> Region:
        return next(each for each in self.regions if each.region_id == region_id)

    def has_seen(self, tool: str, *arguments: str) -> bool:
        return _seen_key(tool, *arguments) in self.seen

    def has_called(self, call: Json) -> bool:
        """`has_seen` for a read or a question that is given as an action."""
        return self.has_seen(call["tool"], *map(str, call["parameters"].values()))

    def saw(self, tool: str, *arguments: str) -> Self:
        return self if self.has_seen(tool, *arguments) else self.replace(seen=(*self.seen, _seen_key(tool, *arguments)))

    def unseen(self, tool: str, *arguments: str) -> Self:
        """The state in which that read is out of date."""
        return self.replace(seen=tuple(each for each in self.seen if each != _seen_key(tool, *arguments)))


def _seen_key(*words: str) -> str:
    return " ".join(words)


class Observation(BaseModel):
    """It holds only the answer to the last call, so its size does not grow with the episode."""

    task: str
    rules: str | None = Field(None, exclude_if=unset, description="In the first observation only.")
    handbook: str | None = Field(
        None, exclude_if=unset, description="In the first observation, and in all of a task without `read_handbook`."
    )
    regions: list[str]
    open_tickets: int
    ticket: Json | None = Field(description="The ticket that was last opened, without its conversation.")
    tool: str | None = Field(description="The tool that was last called.")
    message: str
    result: Json | None = Field(description="The record or list that the last call gave, or its `error`.")
    tables: str | None = Field(None, exclude_if=unset, description="A planning tool's result, as text.")
    step_count: int
    max_steps: int
    done: bool
