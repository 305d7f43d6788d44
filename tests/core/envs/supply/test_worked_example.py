"""Three rounds worked out from the rules, before the code was run on them."""

from pytest import approx

from tests.core.envs.supply.worlds import CHARGER, INSULIN, MILK, RICE, answer, built, decide, goods, match, move

LOTS = [
    ("center", RICE, 6),
    ("center", INSULIN, 2),
    ("north", MILK, 3, -2),  # born in round -2, so it starts to spoil at the end of round 2
    ("north", INSULIN, 1),
    ("south", CHARGER, 3),
    ("south", RICE, 2),
]
ORDERS = [  # id, warehouse, SKU, units, placed, due
    ("n1", "north", INSULIN, 3, 1, 2),
    ("n2", "north", CHARGER, 1, 1, 3),
    ("s1", "south", RICE, 2, 1, 1),
    ("s2", "south", MILK, 1, 2, 3),
    ("s3", "south", INSULIN, 1, 2, 2),
    ("n3", "north", RICE, 1, 3, 3),
    ("s4", "south", CHARGER, 1, 3, 3),
]

FIRST = move(
    {
        "central_procurements": [goods(RICE, 2)],
        "central_liquidations": [goods(RICE, 1)],
        "central_replenishments": [
            goods(INSULIN, 2, to_warehouse="north", unit_price=13),  # requested, so paid for now
            goods(RICE, 2, to_warehouse="north", unit_price=7),  # not requested, so consigned at the fair 5
        ],
        "inventory_transfer_proposals": [goods(MILK, 1, from_warehouse="north", to_warehouse="south")],
    },
    north={"inventory_requests": [goods(INSULIN, 2, max_price=13), goods(CHARGER, 1)]},
    south={"inventory_offers": [goods(CHARGER, 2)], "order_decisions": decide("accept", "s1", "s9")},
)
FIRST_WELFARE = {
    "fulfilled": 2 * 10,
    "procurement": -2 * 3 + 0.5 * 3,
    "shipment": -4 * 2.2,
    "delivery": -2,
    "holding": -3 * 0.04 - (4 + 3) * 0.05,
    "invalid": -3,  # there is no s9
}
FIRST_REWARDS = {
    "center": -4.5 - 8.8 - 0.12 + 2 * 13 + 0.2 * 20,  # 16.58
    "north": -2 * 13 - 0.2,  # -26.2
    "south": 20 - 2 - 0.2 * 20 - 0.15 - 3,  # 10.85
}

# North has one driver, who takes n1 as the first due.
SECOND = move(
    {"offer_matches": [match("south", "north", CHARGER, 1)]},
    north={"order_decisions": decide("accept", "n2", "n1"), **answer("accept", f"north:south:{MILK}")},
    south={
        "order_decisions": decide("accept", "s2") + decide("reject", "s3"),
        **answer("accept", f"north:south:{MILK}"),
    },
)
SECOND_WELFARE = {
    "fulfilled": 3 * 22 + 12,
    "delivery": -4,
    "transfer": -0.5 - 0.8 * 3.0,
    "stockout": -0.4 * 22,
    "holding": -5 * 0.04 - (5 + 2) * 0.05,
    "spoilage": -0.1 * 4,  # 35% of 2 units, rounded up
}
SECOND_REWARDS = {
    "center": 0.2 * 78 + 0.2 * (14 + 6) - 0.5 * 8.8 - 0.2,  # 15.0
    "north": 66 - 3 - 0.2 * 66 + 6 - 14 - 0.5 - 0.2 * 14 - 0.25 - 0.4,  # 37.85
    "south": 12 - 1 - 0.2 * 12 - 6 + 14 - 2.4 - 0.2 * 6 - 0.5 * 8.8 - 0.1,  # 8.5
}

# The priority sends north's driver out with the rice, so n2 is missed. South never answers s4.
THIRD = move(
    {"central_liquidations": [goods(RICE, 3)]},
    north={"order_decisions": decide("accept", "n3"), "local_priority": [{"sku": RICE, "priority": 1}]},
)
THIRD_WELFARE = {
    "fulfilled": 10,
    "delivery": -1,
    "procurement": 0.5 * 3 * 3,
    "stockout": -0.7 * 24 - 1.0 * 24,
    "holding": -2 * 0.04 - (3 + 2) * 0.05,
    "spoilage": -0.1 * 4,
    "leftover": -0.03 * (2 * 3 + 3 + 9 + 2 * 9),
    "fairness": -20 * 0.1,  # north served 4 units of 5, and south 3 of 5
}
THIRD_REWARDS = {
    "center": 4.5 + 0.2 * 10 + 5 - 2 * 0.2 * 24 - 0.08 - 0.18,  # 1.64
    "north": 10 - 1 - 0.2 * 10 - 5 - (0.7 - 0.2) * 24 - 0.15 - 0.4 - 0.36,  # -10.91
    "south": -(1 - 0.2) * 24 - 0.1 - 0.54,  # -19.84
}


def test_three_rounds_match_the_arithmetic_term_by_term():
    episode = built(LOTS, ORDERS, rounds=3, sites=[("north", 1), ("south", 2)])
    for action, welfare, rewards, total in (
        (FIRST, FIRST_WELFARE, FIRST_REWARDS, 1.23),
        (SECOND, SECOND_WELFARE, SECOND_REWARDS, 61.35),
        (THIRD, THIRD_WELFARE, THIRD_REWARDS, -31.11),
    ):
        episode, info = episode.step(action)
        views = {"center": episode.observe()["center"], **episode.observe()["warehouses"]}
        assert info["reward_breakdown"] == approx(welfare)
        assert episode.progress.last_reward == approx(total)
        assert {name: sum(view["last_reward"].values()) for name, view in views.items()} == approx(rewards)
    expected = {"welfare": 31.47, "center_reward": 33.22, "warehouse_reward": 0.25, "invalid_entries": 1}
    assert {name: episode.progress.grade["breakdown"][name] for name in expected} == approx(expected)
    assert episode.progress.ending == "completed"
