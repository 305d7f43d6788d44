"""The tools that an agent calls. Each is a class: its docstring describes it, and its fields are its parameters.

`call` names the service call, with only the records that it needs. `apply` puts the result into the state.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BeforeValidator, Field, ValidationError

from opsgym import Json, Record, ToolCall, ToolError
from opsgym.envs.desk.customers import ASKABLE
from opsgym.envs.desk.models import Case, State
from opsgym.envs.desk.planning import actions as planning
from opsgym.envs.desk.regions import with_sale
from opsgym.envs.shared.data_files import load
from opsgym.envs.shared.schemas import object_of
from opsgym_services.shop import tools as shop
from opsgym_services.shop.records import Listing, OrderStatus, Outcome, Sale, Thread
from opsgym_services.tool import same_id

RecordT = TypeVar("RecordT")

SHOP = load("desk", "shop.toml")
MAX_NOTE = 2000


def _tidied(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _without_dollar_sign(value: Any) -> Any:
    return value.strip().removeprefix("$").replace(",", "") if isinstance(value, str) else value


Word = BeforeValidator(_tidied)
Count = Annotated[int, Field(ge=-(10**6), le=10**6), planning.NOT_BOOLEAN]
Dollars = Annotated[float, BeforeValidator(_without_dollar_sign), planning.NOT_BOOLEAN]


def action(tool: str, **parameters: object) -> Json:
    return {"tool": tool, "parameters": parameters}


@dataclass(frozen=True, slots=True)
class Reply:
    state: State
    message: str
    result: Json | None = None
    tables: str | None = None
    wrote: str | None = None
    """The id of the record that the call changed."""


class Tool(Record):
    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.name = re.sub("(?<=.)([A-Z])", r"_\1", cls.__name__).lower()

    def call(self, state: State) -> ToolCall | None:
        """Raises ToolError for an unknown id."""
        return None

    def apply(self, state: State, result: Any) -> Reply:
        raise NotImplementedError


def _find(kind: str, given: str, records: Mapping[str, RecordT]) -> RecordT:
    if (record := records.get(given.strip().lstrip("#").upper())) is None:
        raise ToolError(f"There is no {kind} {given[:40]!r}.")
    return record


def _order(state: State, given: str) -> Sale:
    if replacement := re.fullmatch(r"(O[0-9]{3})R[0-9]?", given.strip().upper()):
        raise ToolError(f"A replacement cannot be read or changed by itself. It is listed on {replacement[1]}.")
    return _find("order", given, state.orders)


def _product(state: State, given: str) -> Listing:
    for each in state.products.values():
        if same_id(given, each.product_id) or same_id(given, each.name):
            return each
    raise ToolError(f"There is no product {given[:40]!r}. Give its name as an order has it.")


def order_view(order: Sale) -> Json:
    view = {name: value for name, value in order if value is not None}
    items = [{"product": each.name, "units": each.units, "unit_price": each.unit_price} for each in order.items]
    view |= {"items": items, "tags": list(order.tags), "total": order.total}
    view |= {name: int(view[name]) if view[name] % 1 == 0 else view[name] for name in ("refunded", "credited")}
    return view | {"replacements": [{"product": each.name, "units": each.units} for each in order.replacements]}


def ticket_view(ticket: Thread) -> Json:
    return {name: getattr(ticket, name) for name in ("ticket_id", "channel", "customer_id", "text")}


class GetOrder(Tool):
    """Show an order."""

    order_id: str

    def call(self, state: State) -> ToolCall:
        return shop.get_order(order=_order(state, self.order_id))

    def apply(self, state: State, result: Sale) -> Reply:
        return Reply(state.saw(self.name, result.order_id), "Found.", order_view(result))


class ListOrders(Tool):
    """List a customer's orders."""

    customer_id: str
    status: Annotated[OrderStatus | None, Word] = None
    page: Count = 1

    def call(self, state: State) -> ToolCall:
        owner = _find("customer", self.customer_id, state.customers).customer_id
        orders = tuple(each for each in state.orders.values() if each.customer_id == owner)
        return shop.list_orders(orders=orders, status=self.status, page=self.page)

    def apply(self, state: State, result: shop.Page) -> Reply:
        owner = _find("customer", self.customer_id, state.customers).customer_id
        return Reply(state.saw(self.name, owner), "Found.", result.model_dump(mode="json"))


class GetCustomer(Tool):
    """Show a customer."""

    customer_id: str

    def call(self, state: State) -> ToolCall:
        return shop.get_customer(customer=_find("customer", self.customer_id, state.customers))

    def apply(self, state: State, result: Any) -> Reply:
        return Reply(state.saw(self.name, result.customer_id), "Found.", result.model_dump(mode="json"))


class GetProduct(Tool):
    """Show its price and tags."""

    product: str

    def call(self, state: State) -> ToolCall:
        return shop.get_product(product=_product(state, self.product))

    def apply(self, state: State, result: Listing) -> Reply:
        return Reply(state.saw(self.name, result.name), "Found.", result.model_dump(mode="json"))


class OrderWrite(Tool):
    order_id: str

    def call(self, state: State) -> ToolCall:
        """The service's tool has the same name and parameters, unless a subclass says otherwise."""
        given = {name: value for name, value in self if name != "order_id"}
        call: ToolCall = getattr(shop, self.name)(order=_order(state, self.order_id), **given)
        return call

    def apply(self, state: State, result: Sale) -> Reply:
        order_id = result.order_id
        after = state.replace(
            orders=state.orders | {order_id: result}, originals={order_id: state.orders[order_id]} | state.originals
        )
        message = "Done."
        if state.regions:
            region_id = state.region_of[order_id]
            before = state.region(region_id)
            region = with_sale(before, result)
            after = after.replace(regions=tuple(region if each is before else each for each in state.regions))
            message += "".join(f" {each} is new in {region_id}." for each in region.orders if each not in before.orders)
            message += "".join(f" {each} was unbooked." for each in before.bookings if each not in region.bookings)
        old = order_view(state.orders[order_id])
        changes = {name: value for name, value in order_view(result).items() if old.get(name) != value}
        return Reply(after, message, changes, wrote=order_id)


class Refund(OrderWrite):
    """Pay dollars back."""

    amount: Dollars


class GiveCredit(OrderWrite):
    """Give store credit."""

    amount: Dollars


class SendReplacement(OrderWrite):
    """Ship units again."""

    product: str
    units: Count

    def call(self, state: State) -> ToolCall:
        order, product = _order(state, self.order_id), _product(state, self.product)
        return shop.send_replacement(order=order, product_id=product.product_id, units=self.units)


class CancelOrder(OrderWrite):
    """Cancel it. This also repays it."""


class HoldOrder(OrderWrite):
    """Stop it from shipping."""


class ReleaseOrder(OrderWrite):
    """End an order's hold."""


class ChangeAddress(OrderWrite):
    """Redirect it."""

    postcode: str

    def call(self, state: State) -> ToolCall:
        order = _order(state, self.order_id)
        return shop.change_address(order=order, zones=tuple(SHOP["zones"]), postcode=self.postcode)


class ChangeDueDay(OrderWrite):
    """Set the day that an order is due."""

    day: Count


class ChangeItem(OrderWrite):
    """Set an item's units, and its product if new_product is given. This also settles the difference in price."""

    product: str
    units: Count
    new_product: str = ""

    def call(self, state: State) -> ToolCall:
        order, old = _order(state, self.order_id), _product(state, self.product)
        new = _product(state, self.new_product) if self.new_product.strip() else old
        return shop.change_item(order=order, new=new, product_id=old.product_id, units=self.units)


class ListTickets(Tool):
    """List the tickets."""

    status: Annotated[Literal["open", "closed"] | None, Word] = None
    page: Count = 1

    def call(self, state: State) -> ToolCall:
        tickets = tuple(each.replace(exchanges=(), reply=None, note="") for each in state.tickets.values())
        return shop.list_tickets(tickets=tickets, status=self.status, page=self.page)

    def apply(self, state: State, result: shop.Page) -> Reply:
        return Reply(state.saw(self.name), "Found.", result.model_dump(mode="json"))


class TicketTool(Tool):
    ticket_id: str

    def _ticket(self, state: State) -> Thread:
        return _find("ticket", self.ticket_id, state.tickets)

    def _case(self, state: State) -> Case:
        return state.cases[self._ticket(state).ticket_id]


class GetTicket(TicketTool):
    """Show a ticket, with its conversation and any outcome."""

    def call(self, state: State) -> ToolCall:
        return shop.get_ticket(ticket=self._ticket(state))

    def apply(self, state: State, result: Thread) -> Reply:
        after = state.saw(self.name, result.ticket_id).replace(in_view=result.ticket_id)
        view = {"status": "closed" if result.outcome else "open"}
        return Reply(after, "Found.", view | result.model_dump(mode="json", exclude_defaults=True))


class Act(TicketTool):
    """A typed message to the customer."""

    def _act(self) -> str:
        return " ".join((self.name, *(value for name, value in self if name != "ticket_id")))

    def call(self, state: State) -> ToolCall:
        if (caller := self._case(state).caller) is None:
            raise ToolError("This ticket has no customer to answer.")
        return shop.send_message(ticket=self._ticket(state), answer=caller.answer(self._act())[1], text=self._act())

    def apply(self, state: State, result: Thread) -> Reply:
        case, act = self._case(state), self._act()
        assert case.caller
        caller, answer = case.caller.answer(act)
        tickets = state.tickets | {result.ticket_id: result}
        if act == "ask anything_else" and (second := caller.next_ticket):
            tickets, caller = tickets | {second.ticket_id: second}, caller.replace(next_ticket=None)
        after = state.saw(self.name, result.ticket_id, *act.split()[1:])
        after = after.replace(tickets=tickets, cases=state.cases | {case.ticket_id: case.replace(caller=caller)})
        return Reply(after, "The customer answers.", {"customer": answer})


class Ask(Act):
    """Ask the customer for one fact."""

    fact: Annotated[Literal[ASKABLE], Word]  # type: ignore[valid-type]


class Offer(Act):
    """Ask whether the customer accepts an option. This changes no record."""

    option: Annotated[Literal["credit", "refund", "substitute"], Word]


class Confirm(Act):
    """Ask whether the request stands as the customer has stated it."""


class CloseTicket(TicketTool):
    """Close it and tell the customer."""

    outcome: Annotated[Outcome, Word]
    clause: Annotated[Count | None, BeforeValidator(lambda value: value or None)] = None
    note: str = Field("", max_length=MAX_NOTE, description="Optional text, which earns nothing.")

    def call(self, state: State) -> ToolCall:
        caller = self._case(state).caller
        protest = caller.protest if caller and self.outcome == "declined" else None
        ticket = self._ticket(state)
        return shop.close_ticket(
            ticket=ticket, protest=protest, outcome=self.outcome, clause=self.clause, note=self.note
        )

    def apply(self, state: State, result: Thread) -> Reply:
        after, case = state.replace(tickets=state.tickets | {result.ticket_id: result}), self._case(state)
        if result.outcome or not case.caller:
            return Reply(after, "Closed.", wrote=result.ticket_id)
        after = after.replace(
            cases=state.cases | {case.ticket_id: case.replace(caller=case.caller.replace(protest=None))}
        )
        protest = {"customer": result.exchanges[-1].customer}
        return Reply(after, "The customer objects, and the ticket is open again.", protest, wrote=result.ticket_id)


class ReadHandbook(Tool):
    """Show the handbook again."""

    def apply(self, state: State, result: None) -> Reply:
        return Reply(state, state.handbook)


class CloseShift(Tool):
    """Send the trucks off as they are booked. This ends the episode."""

    def apply(self, state: State, result: None) -> Reply:
        return Reply(state, "The shift is closed.")


_CLASSES = (
    *(ListTickets, GetTicket, ReadHandbook, ListOrders, GetOrder, GetCustomer, GetProduct, Ask, Offer, Confirm),
    *(Refund, GiveCredit, SendReplacement, CancelOrder, HoldOrder, ReleaseOrder, ChangeAddress, ChangeDueDay),
    *(ChangeItem, CloseTicket, CloseShift),
)
TOOLS: dict[str, type[Tool]] = {each.name: each for each in _CLASSES}


def parse_tool(name: str, parameters: Json) -> Tool:
    """Models send null for a parameter that they mean to leave out."""
    try:
        return TOOLS[name].model_validate({key: value for key, value in parameters.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"The parameter {str(first['loc'][0])[:40]} is wrong. {first['msg']}."
        raise ToolError(f"{problem} The form is {signature(name)}.") from None


def _schema(kind: type[Tool]) -> Json:
    """Plain enough for any sampler's grammar: no titles, bounds or nulls."""
    full = kind.model_json_schema()
    fields = {
        name: {
            key: value
            for key, value in field.get("anyOf", [field])[0].items()
            if key in ("type", "enum", "description")
        }
        for name, field in full["properties"].items()
    }
    parameters = object_of(**fields) | {"required": full.get("required", [])}
    return {"name": kind.name, "description": kind.__doc__, "parameters": parameters}


SCHEMAS: dict[str, Json] = {name: _schema(kind) for name, kind in TOOLS.items()} | planning.TOOLS


def signature(name: str) -> str:
    """An optional parameter has a question mark."""
    parameters = SCHEMAS[name]["parameters"]
    names = (each if each in parameters["required"] else f"{each}?" for each in parameters["properties"])
    return f"{name}({', '.join(names)})"


_FORMS: list[Any] = [
    object_of(tool={"const": name}, parameters=schema["parameters"]) | {"title": name, "additionalProperties": True}
    for name, schema in SCHEMAS.items()
]


class Action(Record):
    """Any tool name and parameters are well formed. Wrong ones cost a step and are answered inside the episode."""

    # A form that is generated from the schema offers each tool with its own fields.
    model_config = {"json_schema_extra": {"anyOf": [*_FORMS]}}

    tool: str
    parameters: Json = {}
    metadata: Json | None = Field(None, description="Stored with the step and never scored.")

    @cached_property
    def parsed(self) -> Tool:
        """For one of TOOLS, whose `call` and `apply` both need it. Raises ToolError if the parameters are wrong."""
        return parse_tool(self.tool, self.parameters)
