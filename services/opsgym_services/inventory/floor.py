"""The inventory service: the positions of items on the warehouse floor."""

from opsgym_services.records import Record
from opsgym_services.tool import Hidden, ToolError, same_id, tool

AISLES = "ABCD"  # west to east
ROWS = 10  # north to south

Cell = tuple[int, int]
"""An aisle and a row, both counted from 1."""


class Item(Record):
    item_id: str
    name: str
    cell: Cell


class Moved(Record):
    floor: tuple[Item, ...]
    cleared: str | None


def destination(start: Cell, east: int, south: int) -> Cell:
    """The cell that a move ends in. It stops at a wall."""
    return min(max(start[0] + east, 1), len(AISLES)), min(max(start[1] + south, 1), ROWS)


@tool("inventory", quick=True)
def move_item(*, floor: Hidden[tuple[Item, ...]], item_id: str, east: int, south: int) -> Moved:
    """Move an item. If another item is at the destination, the two swap cells."""
    mover = next((each for each in floor if same_id(item_id, each.item_id)), None)
    if mover is None:
        raise ToolError(f"There is no item {item_id[:40]!r} on the floor.")
    target = destination(mover.cell, east, south)
    cleared = next((each.item_id for each in floor if each.cell == target and each is not mover), None)
    cells = {mover.item_id: target, cleared: mover.cell}
    after = [each.replace(cell=cells[each.item_id]) if each.item_id in cells else each for each in floor]
    return Moved(floor=tuple(after), cleared=cleared)
