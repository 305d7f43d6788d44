"""A shop's records. Prices are whole dollars, and days are counted from today, which is day 0."""

from typing import Literal

from opsgym_services.records import Record

OrderStatus = Literal["open", "held", "cancelled", "shipped", "delivered"]
Outcome = Literal["resolved", "declined", "escalated", "withdrawn"]
Channel = Literal["email", "chat", "staff"]


class Listing(Record):
    """A product as the shop sells it today."""

    product_id: str
    name: str
    price: int
    tags: tuple[str, ...] = ()


class Item(Record):
    product_id: str
    name: str
    units: int
    unit_price: int


class Sale(Record):
    """An order, with its payments and what has been done about it."""

    order_id: str
    customer_id: str
    status: OrderStatus
    items: tuple[Item, ...]
    shipping: int
    paid: int
    postcode: str
    """Its first letter is the zone."""
    risk: int
    tags: tuple[str, ...] = ()
    due_day: int | None = None
    hours_since_placed: int | None = None
    days_since_delivery: int | None = None
    days_late: int | None = None
    refunded: float = 0.0
    credited: float = 0.0
    replacements: tuple[Item, ...] = ()

    @property
    def total(self) -> int:
        return self.shipping + sum(item.units * item.unit_price for item in self.items)

    @property
    def zone(self) -> str:
        return self.postcode[0]


class Account(Record):
    customer_id: str
    name: str
    phone: str
    tier: Literal["standard", "silver", "gold"]
    account_months: int
    refunds_last_year: int
    tags: tuple[str, ...] = ()


class Exchange(Record):
    """What the agent said, and the customer's answer."""

    agent: str
    customer: str


class Thread(Record):
    """A ticket and its conversation."""

    ticket_id: str
    channel: Channel
    customer_id: str | None
    text: str
    exchanges: tuple[Exchange, ...] = ()
    outcome: Outcome | None = None
    """None while the ticket is open."""
    clause: int | None = None
    reply: str | None = None
    """What the customer is told. It is written from the outcome, and `note` follows it."""
    note: str = ""
