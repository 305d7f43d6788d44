"""The planning tools as an agent meets them: their schemas, the service call for each, and the answer in text."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from opsgym import Json, Record
from opsgym.envs.desk.planning.generator import DATA, UNBOOKED_DAY
from opsgym.envs.desk.planning.grading import GREEDY_SCORE, TOLERANCE_PERCENT
from opsgym.envs.shared.schemas import TEXT, function, object_of
from opsgym_services.dispatch import tools
from opsgym_services.dispatch.records import Region
from opsgym_services.tool import ToolCall, ToolError, same_id

RULES: str = DATA["rules"].format(unbooked_day=UNBOOKED_DAY, greedy_score=GREEDY_SCORE, tolerance=TOLERANCE_PERCENT)
MAX_ORDER_IDS = 100  # in one call

_IDS: Json = {"type": "array", "items": TEXT}
_SCHEMAS: dict[str, Json] = {
    "view_region": {},
    "get_stock": {},
    "book_orders": {"loads": {"type": "array", "items": object_of(truck_id=TEXT, order_ids=_IDS)}},
    "unbook_orders": {"order_ids": _IDS},
    "correct_stock": {"warehouse_id": TEXT, "product_id": TEXT, "units": {"type": "integer"}},
}
TOOLS = {name: function(name, DATA["tools"][name], region_id=TEXT, **fields) for name, fields in _SCHEMAS.items()}
DISPATCH_TOOLS = ("view_region", "get_stock", "book_orders", "unbook_orders")
"""All but `correct_stock`, which only a task with recounts may offer."""


def _unless_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    return value


NOT_BOOLEAN = BeforeValidator(_unless_boolean)
"""A number may come as text, as it does from `opsgym play`, but true is not 1."""


class _InRegion(Record):
    region_id: str


class _Booking(_InRegion):
    loads: tuple[tools.Load, ...]


class _Unbooking(_InRegion):
    order_ids: tuple[str, ...]


class _Count(_InRegion):
    warehouse_id: str
    product_id: str
    units: Annotated[int, Field(le=10_000), NOT_BOOLEAN]


_PARAMETERS: dict[str, type[_InRegion]] = {
    "book_orders": _Booking,
    "unbook_orders": _Unbooking,
    "correct_stock": _Count,
}


def service_call(regions: Sequence[Region], name: str, parameters: Json) -> ToolCall:
    """The call for one of TOOLS. Raises ToolError if the parameters are wrong or name no region."""
    try:
        given = dict(_PARAMETERS.get(name, _InRegion).model_validate(parameters))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))[:80]
        raise ToolError(f"The parameter {where} of {name} is wrong. {first['msg']}.") from None
    count = len(given.get("order_ids", ())) + sum(len(load.order_ids) or 1 for load in given.get("loads", ()))
    if count > MAX_ORDER_IDS:
        raise ToolError(f"One call takes at most {MAX_ORDER_IDS} orders, and this one has {count}.")
    region_id = given.pop("region_id")
    region = next((each for each in regions if same_id(region_id, each.region_id)), None)
    if region is None:
        known = ", ".join(each.region_id for each in regions)
        raise ToolError(f"There is no region {region_id[:40]!r}. The regions are {known}.")
    call: ToolCall = getattr(tools, name)(region=region, **given)
    return call


def apply(regions: Sequence[Region], name: str, result: Any) -> tuple[tuple[Region, ...], str, Json]:
    """The regions after a call that its service accepted, and the answer, as text and as the same facts in JSON."""
    if isinstance(result, tools.Stock):
        return tuple(regions), _stock_table(result.free), result.model_dump(mode="json")
    changes = {"bookings": result.bookings} | ({"stock": result.stock} if name == "correct_stock" else {})
    after = tuple(each.replace(**changes) if each.region_id == result.region_id else each for each in regions)
    text, facts = _status(result), result.model_dump(mode="json", exclude={"bookings", "stock"})
    if name == "view_region":
        region = next(each for each in after if each.region_id == result.region_id)
        text, facts = f"{_region_tables(region)}\n\n{text}", facts | {"region": region.model_dump(mode="json")}
    return after, text, facts


def _region_tables(region: Region) -> str:
    products = [(each.product_id, each.name, each.goods) for each in region.products.values()]
    orders = [
        (
            order.order_id if order.status == "open" else f"{order.order_id} ({order.status})",
            order.zone,
            " + ".join(f"{order.lines[each]} {each}" for each in region.products if each in order.lines),
            " and ".join(sorted(region.goods(order))) or "general",
            order.due_day,
            order.late_cost,
            " ".join(str(order.handling.get(each, 0)) for each in region.stock),
        )
        for order in region.orders.values()
    ]
    trucks = [
        (
            f"{truck.truck_id} (withdrawn)" if truck.withdrawn else truck.truck_id,
            truck.warehouse_id,
            truck.places,
            truck.fee,
            ", ".join(f"{zone}: {day}" for zone, day in truck.arrival_days.items()),
        )
        for truck in region.trucks.values()
    ]
    handling = f"handling $ at {' '.join(region.stock)}"
    tables = (
        f"Region {region.region_id}. An unbooked order arrives on day {region.unbooked_day}.",
        _table(("product", "name", "goods"), products),
        _table(("order", "zone", "lines", "goods", "due day", "$ a day late", handling), orders),
        _table(("truck", "warehouse", "places", "fee $", "arrival day by zone"), trucks),
    )
    return "\n\n".join(tables)


def _status(plan: tools.Plan) -> str:
    loads = [
        (load.truck_id, load.free_places, load.goods, " ".join(load.order_ids))
        if load.order_ids
        else (load.truck_id, load.free_places, "-", "empty")
        for load in plan.loads
    ]
    parts = (
        "\n".join(f"Refused {each.order_id}: {each.reason}" for each in plan.refused),
        _table(("truck", "free places", "goods", "booked"), loads),
        _stock_table(plan.free_stock),
        f"Unbooked: {' '.join(plan.unbooked) or 'none'}.\nThe cost of {plan.region_id} is now ${plan.cost}: "
        f"${plan.fees} in fees and ${plan.cost - plan.fees} for lateness and handling.",
    )
    return "\n\n".join(filter(None, parts))


def _stock_table(stock: dict[str, dict[str, int]]) -> str:
    products = list(next(iter(stock.values())))
    rows = [(warehouse_id, *(units[each] for each in products)) for warehouse_id, units in stock.items()]
    return _table(("free stock", *products), rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(" | ".join(map(str, row)) for row in (header, *rows))
