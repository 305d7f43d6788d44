"""The logistics action, hidden state and observation."""

from datetime import date
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, Field

from opsgym.environment import Environment
from opsgym.envs.logistics.config import LogisticsConfig
from opsgym.types import Json
from opsgym_services.records import Customer, Inventory, Order, Record, Status, unset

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


class Entry(Record):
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
    detailed: bool = False
    looped: bool = False
    unclear_at: int | None = None
    """The first step whose message would have counted if it had given a status."""
    credited: dict[str, int] = {}
    """The step at which each call of the expected path was rightly made."""
    out_of_order: tuple[int, ...] = ()
    mistakes: dict[Mistake, int] = {}
    """The first step at which each kind was made."""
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


Setup = Environment[LogisticsConfig, State, Action]
