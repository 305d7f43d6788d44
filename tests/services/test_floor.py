import pytest

from opsgym_services.inventory.floor import Item, move_item
from opsgym_services.tool import ToolError

FLOOR = (Item(item_id="ITM-100", name="forklift", cell=(2, 5)), Item(item_id="ITM-200", name="sweeper", cell=(4, 5)))


@pytest.mark.parametrize(
    ("east", "south", "cells", "cleared"),
    [
        (1, -2, [(3, 3), (4, 5)], None),
        (2, 0, [(4, 5), (2, 5)], "ITM-200"),
        (9, 0, [(4, 5), (2, 5)], "ITM-200"),
        (-9, 9, [(1, 10), (4, 5)], None),
        (0, 0, [(2, 5), (4, 5)], None),
    ],
)
def test_a_move_stops_at_the_wall_and_swaps_with_what_stands_there(east, south, cells, cleared):
    moved = move_item(floor=FLOOR, item_id="itm-100", east=east, south=south).run()
    assert ([each.cell for each in moved.floor], moved.cleared) == (cells, cleared)


def test_an_unknown_item_is_refused():
    assert isinstance(move_item(floor=FLOOR, item_id="ITM-300", east=1, south=0).run(), ToolError)
