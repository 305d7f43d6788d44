"""Zones, directions and distances on the floor."""

from collections.abc import Callable, Sequence

from opsgym_services.inventory.floor import AISLES, ROWS, Cell

ZONES = ("RECEIVING", "SHIPPING", "BULK_STORAGE_WEST", "BULK_STORAGE_EAST")
CELLS: list[Cell] = [(aisle, row) for aisle in range(1, len(AISLES) + 1) for row in range(1, ROWS + 1)]


def zone(cell: Cell) -> str:
    aisle, row = cell
    if row <= 2:
        return "RECEIVING"
    if row >= 9:
        return "SHIPPING"
    return "BULK_STORAGE_WEST" if aisle <= 2 else "BULK_STORAGE_EAST"


def nearest(cell: Cell, others: Sequence[Cell]) -> int | None:
    """The index of the nearest of `others`, or None on a tie."""
    distances = [abs(cell[0] - aisle) + abs(cell[1] - row) for aisle, row in others]
    least = min(distances)
    return distances.index(least) if distances.count(least) == 1 else None


RELATIONS: dict[str, Callable[[Cell, Cell], bool]] = {
    "west_of": lambda one, other: one[0] < other[0],
    "north_of": lambda one, other: one[1] < other[1],
    "same_zone": lambda one, other: zone(one) == zone(other),
}
