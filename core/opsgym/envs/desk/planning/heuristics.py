"""Planning without a solver: a greedy plan, and the small changes that improve a plan."""

from collections.abc import Iterator
from itertools import combinations

from opsgym_services.dispatch.records import Loading, Region

Change = dict[str, str | None]
"""The new truck of each order that moves, or None where it is unbooked."""


def greedy(region: Region) -> Region:
    """Takes the orders that cost most if left behind first, and gives each the truck where it costs least.

    An order is charged one place's share of the truck's fee.
    """
    loading = Loading(region)
    for order in sorted(region.open_orders(), key=lambda each: -region.order_cost(each, None)):
        costs = {
            truck.truck_id: region.order_cost(order, truck.truck_id) + truck.fee / truck.places
            for truck in region.trucks.values()
            if loading.obstacle(order, truck) is None
        }
        if costs and min(costs.values()) < region.order_cost(order, None):
            loading.add(order, region.trucks[min(costs, key=costs.__getitem__)])
    return region.replace(bookings=loading.bookings)


def improvements(region: Region) -> Iterator[tuple[Change, Region]]:
    """Makes the small change that saves most, again and again until none saves anything. Yields each with its result.

    A small change moves one order, swaps the places of two, or empties a truck.
    """
    while True:
        loading = Loading(region, region.bookings.items())
        savings = [(saving, change) for change in _small_changes(region) if (saving := _saving(region, change)) > 0]
        savings.sort(key=lambda each: -each[0])
        change = next((change for _, change in savings if _fits(loading, change)), None)
        if change is None:
            return
        region = region.replace(bookings=_changed(region.bookings, change))
        yield change, region


def _small_changes(region: Region) -> Iterator[Change]:
    places = {order.order_id: region.bookings.get(order.order_id) for order in region.open_orders()}
    for order_id in places:
        for truck_id in region.trucks:
            yield {order_id: truck_id}
    for (first, first_place), (second, second_place) in combinations(places.items(), 2):
        if first_place != second_place:
            yield {first: second_place, second: first_place}
    for truck_id in region.trucks:
        yield {order_id: None for order_id, place in places.items() if place == truck_id}


def _changed(bookings: dict[str, str], change: Change) -> dict[str, str]:
    return {order_id: truck_id for order_id, truck_id in (bookings | change).items() if truck_id}


def _saving(region: Region, change: Change) -> int:
    """It is 0 if a truck does not serve its new order's zone."""
    saving = 0
    for order_id, truck_id in change.items():
        order = region.orders[order_id]
        if truck_id and order.zone not in region.trucks[truck_id].arrival_days:
            return 0
        saving += region.order_cost(order, region.bookings.get(order_id)) - region.order_cost(order, truck_id)
    if len(change) == 2 and len(set(change.values())) == 2:  # a swap leaves the same trucks in use
        return saving
    return saving + region.fees() - region.replace(bookings=_changed(region.bookings, change)).fees()


def _fits(loading: Loading, change: Change) -> bool:
    """Tries the change on `loading`, and undoes it."""
    orders, trucks = loading.region.orders, loading.region.trucks
    lifted = {order_id: loading.bookings[order_id] for order_id in change if order_id in loading.bookings}
    for order_id in lifted:
        loading.remove(orders[order_id])
    added = []
    for order_id, truck_id in change.items():
        if truck_id and loading.obstacle(orders[order_id], trucks[truck_id]) is None:
            loading.add(orders[order_id], trucks[truck_id])
            added.append(order_id)
    for order_id in added:
        loading.remove(orders[order_id])
    for order_id, truck_id in lifted.items():
        loading.add(orders[order_id], trucks[truck_id])
    return len(added) == sum(map(bool, change.values()))
