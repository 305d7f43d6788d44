from random import Random

import pytest
from pydantic import ValidationError

from opsgym.envs.desk.planning import PlanningConfig, all_shippable, generate_regions, new_order


@pytest.mark.parametrize("orders", [6, 15, 33, PlanningConfig().orders])
def test_every_order_can_be_shipped_alone_to_any_zone(orders):
    for seed in range(5):
        for region in generate_regions(Random(seed), 2, orders):
            assert len(region.orders) == orders
            for order in region.orders.values():
                assert all(region.trucks_for(order.replace(zone=zone)) for zone in region.zones)


def test_regions_share_their_products_and_no_id():
    regions = generate_regions(Random(0), 6, 48)
    ids = [each for region in regions for each in (region.region_id, *region.orders, *region.trucks, *region.stock)]
    assert len(set(ids)) == len(ids) == 6 * (1 + 48 + 10 + 5)
    assert all(region.products == regions[0].products for region in regions)


def test_the_seed_alone_decides_the_regions():
    first, again, other = (generate_regions(Random(seed), 2, 8) for seed in (1, 1, 2))
    assert first == again != other


def test_a_new_order_can_be_shipped_with_what_is_left(region):
    scarce = region.with_truck(region.trucks["T1"].replace(withdrawn=True)).with_stock("W2", "P3", 1)
    assert not all_shippable(scarce)
    assert all(scarce.trucks_for(new_order(Random(seed), scarce, "O9")) for seed in range(20))
    with pytest.raises(ValueError, match="north"):
        new_order(Random(0), region.replace(trucks={}), "O9")


@pytest.mark.parametrize("sizes", [{"orders": 5}, {"orders": 49}, {"regions": 0}, {"regions": 7}])
def test_sizes_outside_the_bounds_are_refused(sizes):
    with pytest.raises(ValidationError):
        PlanningConfig(**sizes)
