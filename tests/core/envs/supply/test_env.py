import json

import pytest
from pytest import approx

from opsgym.errors import InvalidInput
from tests.core.envs.supply.worlds import CHARGER, MILK, RICE, answer, built, decide, goods, match, move

LOTS = [("center", RICE, 9), ("center", CHARGER, 4), ("north", RICE, 9), ("south", RICE, 9), ("east", CHARGER, 1)]
ORDERS = [("n1", "north", RICE, 2, 1, 3), ("e1", "east", RICE, 1, 1, 3), ("n2", "north", RICE, 1, 5, 6)]
SIGNALS = move(
    north={"inventory_offers": [goods(RICE, 9)], "inventory_requests": [goods(RICE, 2), goods(CHARGER, 1)]},
    south={"inventory_offers": [goods(RICE, 9)]},
    east={"inventory_requests": [goods(RICE, 8, max_price=6)], "inventory_offers": [goods(CHARGER, 1, ask_price=15)]},
)


def posted():
    return built(LOTS, ORDERS).step(SIGNALS)[0]


def stock(episode, site, sku=RICE):
    return episode.state.network.stock()[site][sku]


def ship(units, to="north", sku=RICE, **rest):
    return goods(sku, units, to_warehouse=to, **rest)


def propose(units, seller="north", buyer="east", **rest):
    return goods(RICE, units, from_warehouse=seller, to_warehouse=buyer, **rest)


@pytest.mark.parametrize(
    ("field", "sound", "wrong", "reason"),
    [
        ("central_procurements", [goods(RICE, 3)], goods(MILK, 3), "left of the buy cap (2)"),
        ("central_procurements", [], goods(RICE, -1), "at least 1"),
        ("central_procurements", [], goods("gold", 1), "no SKU 'gold'"),
        ("central_procurements", [], goods(RICE, 1, max_unit_cost=2), "charges 3"),
        ("central_liquidations", [goods(RICE, 9)], goods(RICE, 1), "depot holds (0)"),
        ("central_replenishments", [ship(4)], ship(2), "left of the ship cap (1)"),
        ("central_replenishments", [ship(1)], ship(1, "east"), "every truck"),
        ("central_replenishments", [], ship(1, sku=MILK), "depot holds (0)"),
        ("central_replenishments", [], ship(1, "center"), "no warehouse 'center'"),
        ("central_replenishments", [], ship(1, unit_price=7.01), "from 3 to 7"),
        ("central_replenishments", [], ship(1, unit_price=2.99), "from 3 to 7"),
        ("inventory_transfer_proposals", [], propose(1, buyer="north"), "with itself"),
        ("inventory_transfer_proposals", [], propose(1, compensation=1e300), "from 3 to 7"),
        ("inventory_transfer_proposals", [propose(1)], propose(1), "repeats"),
        ("inventory_transfer_proposals", [propose(4)], propose(3, "south"), "transfer cap (2)"),
        ("offer_matches", [], match("north", "north", RICE, 1), "with itself"),
        ("offer_matches", [match("north", "east", RICE, 1)], match("south", "east", RICE, 1), "no open request"),
        ("offer_matches", [match("south", "east", RICE, 1)], match("south", "north", RICE, 1), "no open offer"),
        ("offer_matches", [match("north", "east", RICE, 5)], match("south", "north", RICE, 2), "transfer cap (1)"),
        ("offer_matches", [], match("south", "north", RICE, 3), "both signals allow (2)"),
        ("offer_matches", [], match("south", "east", RICE, 1, compensation=6.5), "at most the bid (6)"),
        ("offer_matches", [], match("south", "east", RICE, 1, compensation=4), "at least the ask (5)"),
        ("offer_matches", [], match("east", "north", CHARGER, 1), "at least the ask (15)"),
        ("offer_matches", [], match("east", "east", RICE, 1) | {"offer_signal_id": f"north:request:{RICE}"}, "offer"),
        ("offer_matches", [], match("south", "north", CHARGER, 1) | {"offer_signal_id": f"south:offer:{RICE}"}, "SKUs"),
        ("order_decisions", decide("accept", "n1"), *decide("reject", "n1"), "already accepted"),
        ("order_decisions", [], *decide("accept", "e1"), "you have no open order 'e1'"),
        ("order_decisions", [], *decide("reject", "n2"), "you have no open order 'n2'"),
        ("order_decisions", [], *decide("maybe", "n1"), "accept or reject"),
        ("inventory_offers", [], goods(RICE, 10), "you hold (9)"),
        ("inventory_offers", [], goods(RICE, 1, ask_price=0), "from 3 to 7"),
        ("inventory_requests", [], goods(RICE, 51), "(50)"),
        ("inventory_requests", [], goods(RICE, 1, max_price=8), "from 3 to 7"),
        ("transfer_responses", [], {"proposal_id": "p1", "decision": "accept"}, "no proposal 'p1'"),
        ("local_priority", [], {"sku": "gold", "priority": 1}, "no SKU"),
    ],
)
def test_an_invalid_entry_is_skipped_explained_and_penalised(field, sound, wrong, reason):
    def play(entries):
        of_center = field.startswith(("central", "offer", "inventory_transfer"))
        return posted().step(move({field: entries}) if of_center else move(north={field: entries}))

    (without, clean), (after, info) = play(sound), play([*sound, wrong])
    assert (clean["valid"], info["valid"]) == (True, False)
    assert f"{field} entry {len(sound) + 1}" in info["explanation"] and reason in info["explanation"]
    assert after.state.network == without.state.network
    assert info["reward_breakdown"] == {**clean["reward_breakdown"], "invalid": -3}


def test_names_match_whatever_their_case_or_padding():
    action = move(
        {"central_replenishments": [ship(1, " East", "Rice_Bag_5KG")]},
        north={"order_decisions": decide("Accept", "N1")},
    )
    after, info = posted().step(action)
    assert (info["valid"], stock(after, "east"), stock(after, "north")) == (True, 1, 7)


def test_an_action_for_an_unknown_warehouse_is_an_invalid_entry():
    after, info = posted().step(move(west={}, center={}))
    assert "no warehouse 'west'" in info["explanation"] and after.state.invalid_entries == 1


def test_a_signal_stays_up_for_two_rounds_and_shows_only_what_is_still_there():
    def offers(episode):
        return [
            each["units"]
            for each in episode.observe()["center"]["signals"]
            if each["signal_id"] == f"north:offer:{RICE}"
        ]

    second, _ = posted().step(move(north={"order_decisions": decide("accept", "n1")}))
    assert [offers(each) for each in (posted(), second, second.step({})[0])] == [[9], [7], []]


@pytest.mark.parametrize(
    ("change", "moved"), [(goods(RICE, 1), 1), (goods(RICE, 0), 0), (goods(RICE, 9, ask_price=7), 0)]
)
def test_the_center_is_not_punished_for_a_signal_that_changed_unseen(change, moved):
    action = move({"offer_matches": [match("north", "east", RICE, 3)]}, north={"inventory_offers": [change]})
    after, info = posted().step(action)
    assert (info["valid"], stock(after, "east")) == (True, moved)


@pytest.mark.parametrize(
    ("answers", "moved"),
    [
        ({"north": "accept", "east": "accept"}, 4),
        ({"north": "accept", "east": "reject"}, 0),
        ({"north": "accept"}, 0),
        ({"east": "accept", "south": "accept"}, 0),
    ],
)
def test_a_proposal_needs_both_warehouses_and_lapses_after_a_round(answers, moved):
    asked, _ = built(LOTS).step(move({"inventory_transfer_proposals": [propose(4)]}))
    after, _ = asked.step(move(**{name: answer(each, f"north:east:{RICE}") for name, each in answers.items()}))
    assert (stock(after, "east"), after.state.network.proposals) == (moved, ())


def test_proposals_and_matches_share_the_transfer_cap():
    asked, _ = posted().step(move({"inventory_transfer_proposals": [propose(4)]}))
    both = dict.fromkeys(("north", "east"), answer("accept", f"north:east:{RICE}"))
    after, info = asked.step(move({"offer_matches": [match("south", "east", RICE, 5)]}, **both))
    assert (info["valid"], stock(after, "east")) == (True, 6)


def test_milk_keeps_for_four_more_rounds_and_then_loses_35_percent_rounded_up():
    episode, left = built([("north", MILK, 10)]), []
    assert episode.observe()["warehouses"]["north"]["milk"] == [{"units": 10, "fresh_through": 5}]
    for _ in range(9):
        episode, _ = episode.step({})
        left.append(stock(episode, "north", MILK))
    assert left == [10, 10, 10, 10, 6, 3, 1, 0, 0]


def test_an_unparsed_turn_idles_and_is_counted_while_the_others_go_ahead():
    after, info = posted().step(
        {
            "central_action": None,
            "warehouse_actions": {"east": None, "north": {"order_decisions": decide("accept", "n1")}},
        }
    )
    assert (after.state.unparsed_turns, after.state.invalid_entries, stock(after, "north")) == (2, 0, 7)
    assert info["reward_breakdown"]["invalid"] == approx(-6)
    assert posted().step(None)[0].state.unparsed_turns == 4


@pytest.mark.parametrize(
    ("role", "action"),
    [
        ("center", {"warehouse_actions": {}}),
        ("warehouse", {"central_action": {}}),
        ("joint", move({"central_procurements": [goods(RICE, 1.5)]})),
        ("joint", move({"central_procurements": [goods(RICE, 10**5000)]})),
        ("joint", move({"central_procurements": [goods(RICE, 1)] * 41})),
        ("joint", move(**{str(number): {} for number in range(11)})),
    ],
    ids=range(6),
)
def test_what_is_no_action_of_the_role_is_refused(role, action):
    with pytest.raises(InvalidInput):
        built(LOTS, role=role).step(action)


def test_the_longest_wrong_action_leaves_a_small_state():
    junk = "x" * 20_000
    after, _ = posted().step(move({"central_procurements": [goods(junk, 1)] * 40}, **{junk: {}}))
    assert after.state.invalid_entries == 41
    assert len(after.state.model_dump_json()) < 4000 and len(json.dumps(after.observe())) < 4500
