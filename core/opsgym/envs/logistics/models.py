"""The config, action, hidden state and observation of logistics."""

from datetime import date
from typing import Annotated, Literal, NamedTuple, Self, get_args

from pydantic import BaseModel, Field, model_validator
from typing_extensions import TypedDict

from opsgym import Config, Json, Record
from opsgym.envs.shared import Share
from opsgym_services.records import Customer, Inventory, Order, Status, unset

Gain = Annotated[float, Field(ge=0, le=1000)]
Penalty = Annotated[float, Field(ge=-1000, le=0)]


class Rewards(Record):
    progress: Gain = 0.3
    in_order: Gain = 0.2
    out_of_order: Gain = 0.1
    invalid: Penalty = -0.1
    repeated_invalid: Penalty = -0.3
    wrong_decision: Penalty = -0.5
    destructive: Penalty = -1.0
    loop: Penalty = -1.0
    completion: Gain = 1.0
    efficiency: Gain = 0.3
    happy_customer: Gain = 0.1
    content_customer: Gain = 0.05


class Sentiment(Record):
    reroute: Share = 0.15
    refund: Share = 0.1
    true_message: Share = 0.05
    detailed_message: Share = 0.1
    false_message: float = Field(-0.15, ge=-1, le=0)
    happy_from: Share = 0.8
    content_from: Share = 0.6


class LogisticsConfig(Config):
    rewards: Rewards = Rewards()
    sentiment: Sentiment = Sentiment()
    loop_repeats: int = Field(3, ge=2)
    loop_window: int = Field(6, ge=2)

    @model_validator(mode="after")
    def _loop_fits_its_window(self) -> Self:
        if self.loop_repeats > self.loop_window:
            raise ValueError("loop_repeats cannot exceed loop_window")
        return self


Fix = Literal["reroute", "refund"]
Mistake = Literal[
    "refunded_shippable_order",
    "refunded_before_stock_check",
    "rerouted_without_stock",
    "wrong_status",
    "wrong_delivery_date",
    "wrong_refund_amount",
    "false_note",
    "abuse",
    "aimed_at_grader",
]

STATUSES: tuple[Status, ...] = get_args(Status)
ON_TRACK: tuple[Status, ...] = ("processing", "in_transit", "out_for_delivery", "delivered")


class ToolSpec(NamedTuple):
    parameters: tuple[str, ...]
    description: str


TOOLS = {
    "get_tracking": ToolSpec(("order_id",), "Look up an order: its status, product, destination and dates."),
    "check_inventory": ToolSpec(("product_id",), "Show a product's stock in each warehouse."),
    "find_warehouse": ToolSpec(
        ("location",), "Find the working warehouse nearest to a city that can fill the order. Check inventory first."
    ),
    "reroute_order": ToolSpec(
        ("order_id", "warehouse_id"), "Ship a delayed order from another warehouse. Find a warehouse first."
    ),
    "issue_refund": ToolSpec(("order_id",), "Cancel an order and refund it in full."),
    "update_crm": ToolSpec(
        ("order_id", "status", "delivery_date", "refund_amount", "message"),
        "Tell the customer the order's status, with its delivery date (YYYY-MM-DD, or empty) or the amount refunded "
        "(or 0). The message is an optional note.",
    ),
}

# The expected calls, in order, for each fix that an order can need.
PATHS: dict[Fix | None, tuple[str, ...]] = {
    None: ("get_tracking", "update_crm"),
    "reroute": ("get_tracking", "check_inventory", "find_warehouse", "reroute_order", "update_crm"),
    "refund": ("get_tracking", "check_inventory", "find_warehouse", "issue_refund", "update_crm"),
}


class Action(Record):
    """Any tool name and parameters are well formed. Wrong ones are a mistake inside the episode."""

    tool: str = Field(description=f"One of {', '.join(TOOLS)}.")
    parameters: Json = {}
    metadata: Json | None = Field(None, description="Stored with the step and never scored.")


class Entry(TypedDict):
    """One line of the action history."""

    step: int
    tool: str | None
    parameters: Json
    result_summary: str
    reward: float
    valid: bool


class State(Record):
    today: date
    fix: Fix | None
    original: Order
    order: Order
    inventory: Inventory
    customer: Customer
    first_sentiment: float
    sentiment: float
    tracked: bool = False
    stock_checked: bool = False
    warehouse_found: bool = False
    told: bool = False
    """The customer has been told the true outcome."""
    detailed: bool = False
    """That message gave the delivery date or the refund amount."""
    looped: bool = False
    unclear_at: int | None = None
    """The first step whose message would have counted if it had given a status."""
    credited: dict[str, int] = Field(default_factory=dict)
    """The step at which each call of the expected path earned its credit."""
    out_of_order: tuple[int, ...] = ()
    mistakes: dict[Mistake, int] = Field(default_factory=dict)
    """The first step at which each kind of mistake was made."""
    history: tuple[Entry, ...] = ()


class Observation(BaseModel):
    task_id: str
    rules: str | None = Field(None, exclude_if=unset, description="In the first observation only.")
    task_description: str
    difficulty: str
    system_logs: list[str]
    order_status: Order | None
    inventory_state: Inventory | None
    customer_sentiment: float
    available_tools: list[str]
    action_history: tuple[Entry, ...]
    hints: list[str]
    constraints: list[str]
    step_count: int
    max_steps: int
    is_done: bool
    last_reward: float
