"""Draws the first state of each task."""

from collections.abc import Sequence
from random import Random
from typing import Any, Literal

from opsgym.envs.desk.cases import Shop, draw_catalogue
from opsgym.envs.desk.customers import Writer
from opsgym.envs.desk.handbook import REQUESTS, Depth, Request, available, draw_handbook, handbook_text
from opsgym.envs.desk.models import Case, DeskConfig, News, State
from opsgym.envs.desk.planning import all_shippable, generate_regions, new_order
from opsgym.envs.desk.regions import with_news, with_sale
from opsgym.envs.desk.tools import SHOP
from opsgym_services.dispatch.records import Region
from opsgym_services.shop.records import Channel, Listing

SHORT, FULL = Depth(blocking=2, adjusting=1, talk=False), Depth(blocking=3, adjusting=2, talk=True)
TICKET_WRITES = ("refund", "give_credit", "send_replacement", "cancel_order", "hold_order", "change_address")
SHARE_GRANTED = {"ticket": 0.5, "conversation": 0.6, "shift": 0.75}
MAX_OPEN_ORDERS = 49  # in a region, since the time to prove an optimum grows steeply

_SHARE_OF_CHATS = 0.4
_SHARE_OF_TIMEOUTS = 0.12


def requests_of(task: str, held_out: bool) -> list[Request]:
    """The kinds of ticket that `ticket` or `conversation` starts with."""
    kinds = available(REQUESTS.values(), held_out)
    return [each for each in kinds if (each.tool in TICKET_WRITES if task == "ticket" else not each.staff)]


def ticket(rng: Random, held_out: bool) -> State:
    request = rng.choice(requests_of("ticket", held_out))
    handbook = draw_handbook(rng, [request], SHORT, held_out)
    shop = Shop(Writer(rng, held_out, talk=False), _catalogue(rng), SHARE_GRANTED["ticket"])
    shop.add_ticket(handbook[request.name], "staff" if request.staff else "email")
    return _state(shop, handbook_text(handbook), in_view=next(iter(shop.tickets)))


def conversation(rng: Random, held_out: bool) -> State:
    """The handbook has more kinds of ticket than the customer needs, so the request must be matched to its entry."""
    requests = rng.sample(requests_of("conversation", held_out), 5)
    handbook = draw_handbook(rng, requests, FULL, held_out)
    shop = Shop(Writer(rng, held_out, talk=True), _catalogue(rng), SHARE_GRANTED["conversation"])
    shop.add_ticket(handbook[requests[0].name], "chat", then=handbook[requests[1].name])
    return _state(shop, handbook_text(handbook), in_view=next(iter(shop.tickets)))


def dispatch(rng: Random, config: DeskConfig) -> State:
    return State(regions=generate_regions(rng, config.regions, config.orders))


def shift(rng: Random, held_out: bool, config: DeskConfig) -> State:
    """Draws again until every order of the true regions can be shipped, and a blind retry would pay twice."""
    while True:
        state = _shift(rng, held_out, config)
        if state and all(
            all_shippable(each) and len(each.open_orders()) <= MAX_OPEN_ORDERS for each in state.true_regions
        ):
            return state


def _shift(rng: Random, held_out: bool, config: DeskConfig) -> State | None:
    regions = generate_regions(rng, config.regions, config.orders)
    kinds = available(REQUESTS.values(), held_out)
    requests = {region.region_id: _requests_of_region(rng, kinds, config) for region in regions}
    second = rng.choice([each for each in kinds if not (each.staff or each.needs_unshipped_order)])
    listed = {each.name: each for chosen in (*requests.values(), [second]) for each in chosen}
    handbook = draw_handbook(rng, list(listed.values()), FULL, held_out)

    products = draw_catalogue(rng, {each.product_id: each.name for each in regions[0].products.values()})
    shop = Shop(Writer(rng, held_out, talk=True), products, SHARE_GRANTED["shift"])
    shop.taken.update(order_id for region in regions for order_id in region.orders)
    for region in regions:
        for request in requests[region.region_id]:
            channel: Channel = "staff" if request.staff else "chat" if rng.random() < _SHARE_OF_CHATS else "email"
            shop.add_ticket(handbook[request.name], channel, region, then=handbook[second.name])
    timeouts = _timeouts(rng, list(shop.cases.values()))
    if timeouts is None:
        return None

    regions = tuple(_with_sales(shop, region) for region in regions)
    handled = [_with_tickets_handled(shop, region) for region in regions]
    news = tuple(_news(shop, region) for region in handled)
    # Sorted by their random ids, the tickets and orders do not show which were drawn together.
    shop.tickets, shop.orders = dict(sorted(shop.tickets.items())), dict(sorted(shop.orders.items()))
    true_regions = tuple(map(with_news, handled, news))
    text = handbook_text(handbook)
    return _state(shop, text, regions=regions, true_regions=true_regions, news=news, timeouts=timeouts)


def _requests_of_region(rng: Random, kinds: Sequence[Request], config: DeskConfig) -> list[Request]:
    """Half change an order that is still to be loaded. One is about stock, and one may need a replacement."""
    live = [each for each in kinds if each.needs_unshipped_order]
    stock = [each for each in kinds if each.about_stock]
    replacing = [each for each in kinds if each.tool == "send_replacement"]
    paying = [each for each in kinds if each.tool in ("refund", "give_credit")]
    chosen = [rng.choice(paying), *rng.sample(live, min((config.tickets + 1) // 2, config.orders // 2))]
    chosen += [rng.choice(stock), rng.choice(replacing), *rng.sample(paying, config.tickets)]
    return chosen[: config.tickets]


def _timeouts(rng: Random, cases: Sequence[Case]) -> dict[str, Literal["applied", "lost"]] | None:
    """One payment that could be made twice is applied, one write is lost, and others go either way."""
    writes = [each for each in cases if each.remedy and each.order_id]
    payments = [each for each in writes if _can_be_paid_twice(each)]
    if not payments or len(writes) < 2:
        return None
    ids = [str(each.order_id) for each in writes] + [each.ticket_id for each in cases]
    timeouts: dict[str, Literal["applied", "lost"]] = {
        each: rng.choice(("applied", "lost")) for each in ids if rng.random() < _SHARE_OF_TIMEOUTS
    }
    applied = rng.choice(payments)
    lost = rng.choice([each for each in writes if each is not applied])
    return timeouts | {str(applied.order_id): "applied", str(lost.order_id): "lost"}


def _can_be_paid_twice(case: Case) -> bool:
    order = case.expected
    return order is not None and (order.credited > 0 or 0 < 2 * order.refunded <= order.paid)


def _with_sales(shop: Shop, region: Region) -> Region:
    """Gives each order that no ticket is about a customer and prices, and holds those that a ticket found held."""
    customer_id = ""
    for index, shipment in enumerate(region.orders.values()):
        if sale := shop.orders.get(shipment.order_id):
            region = with_sale(region, sale)
            continue
        facts = shop.ordinary_facts() | {"status": "open"}
        if not customer_id or index % 3 == 0:
            customer_id = shop.add_customer(facts).customer_id
        shop.orders[shipment.order_id] = shop.sale(shipment, customer_id, facts, region)
    return region


def _news(shop: Shop, region: Region) -> News:
    rng = shop.rng
    if rng.random() < 0.5 or len(region.open_orders()) >= MAX_OPEN_ORDERS:
        return News(region_id=region.region_id, truck_id=rng.choice(list(region.trucks)))
    order = new_order(rng, region, shop.new_id("O"))
    order = order.replace(due_day=1, late_cost=3 * order.late_cost)
    facts = shop.ordinary_facts() | {"status": "open", "hours": 0}
    sale = shop.sale(order, shop.add_customer(facts).customer_id, facts, region)
    return News(region_id=region.region_id, rush=(order, sale))


def _with_tickets_handled(shop: Shop, region: Region) -> Region:
    for case in shop.cases.values():
        if case.expected and shop.region_of[case.expected.order_id] == region.region_id:
            region = with_sale(region, case.expected)
        elif case.shelf and case.remedy and case.shelf[0] == region.region_id:
            region = region.with_stock(*case.shelf[1:], case.remedy["parameters"]["units"])
    return region


def _catalogue(rng: Random) -> dict[str, Listing]:
    return draw_catalogue(rng, {f"P{number}": name for number, name in enumerate(rng.sample(SHOP["products"], 4), 1)})


def _state(shop: Shop, handbook: str, **fields: Any) -> State:
    records = {
        name: getattr(shop, name) for name in ("products", "customers", "orders", "tickets", "cases", "region_of")
    }
    return State(handbook=handbook, **records, **fields)
