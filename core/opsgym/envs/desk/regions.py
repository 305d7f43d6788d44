"""Carries a shift's changes into its regions: writes to orders, and the news."""

from opsgym.envs.desk.models import News, State
from opsgym_services.dispatch.records import Region, Shipment
from opsgym_services.shop.records import Sale

REPLACEMENT_DUE_DAY = 2
REPLACEMENT_LATE_COST = 5  # dollars for each unit and day


def with_sale(region: Region, sale: Sale) -> Region:
    """The region with the order as it now stands, and a new order for each of its replacements."""
    if shipment := region.orders.get(sale.order_id):
        lines = dict(sorted((item.product_id, item.units) for item in sale.items))
        region = region.with_order(
            shipment.replace(zone=sale.zone, lines=lines, due_day=sale.due_day, status=sale.status)
        )
    for number, item in enumerate(sale.replacements, 1):
        order_id = f"{sale.order_id}R{number if number > 1 else ''}"
        if order_id not in region.orders:
            replacement = Shipment(
                order_id=order_id,
                zone=sale.zone,
                lines={item.product_id: item.units},
                due_day=REPLACEMENT_DUE_DAY,
                late_cost=REPLACEMENT_LATE_COST * item.units,
            )
            region = region.with_order(replacement)
    return region


def with_news(region: Region, news: News) -> Region:
    if news.rush:
        return region.with_order(news.rush[0])
    return region.with_truck(region.trucks[str(news.truck_id)].replace(withdrawn=True))


def announce(state: State, closing: bool) -> tuple[State, list[str]]:
    """A region's news comes once half of its open orders are booked, or when the agent tries to close the shift."""
    regions, orders, waiting, messages = {each.region_id: each for each in state.regions}, state.orders, [], []
    for news in state.news:
        region = regions[news.region_id]
        if not closing and 2 * len(region.bookings) < max(1, len(region.open_orders())):
            waiting.append(news)
            continue
        regions[news.region_id] = with_news(region, news)
        if news.rush:
            orders = orders | {news.rush[1].order_id: news.rush[1]}
            messages.append(f"News from {news.region_id}: the rush order {news.rush[1].order_id} has arrived.")
        else:
            messages.append(
                f"News from {news.region_id}: {news.truck_id} is withdrawn, and any orders on it are unbooked."
            )
    if not messages:
        return state, []
    return state.replace(regions=tuple(regions.values()), orders=orders, news=tuple(waiting)), messages
