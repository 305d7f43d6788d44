import json

import pytest

from opsgym.envs.supply import Supply
from opsgym.episode import Episode
from opsgym_services.inventory.network.records import Lot, Proposal, Signal
from tests.core.envs.supply.worlds import CHARGER, MILK, RICE, decide, move, start, steps


def midway(role):
    return list(steps(start("medium", 3, role), "random"))[9][0]


def shown(episode, **network):
    """All that the role is given, with these parts of the network changed."""
    state = episode.state.replace(network=episode.state.network.replace(**network))
    observation = Episode(episode.env, state, episode.progress).observe()
    return observation, episode.env.describe(observation, None)


def test_the_center_sees_how_many_orders_are_open_and_nothing_else_of_them():
    episode = midway("center")
    orders = episode.state.network.orders
    others = tuple(each._replace(id="x", sku=CHARGER, units=9, due=99, accepted=True) for each in orders)
    assert orders and shown(episode, orders=others) == shown(episode)
    assert shown(episode, orders=orders[1:]) != shown(episode)
    assert list(episode.observe()) == ["center"]


@pytest.mark.parametrize("role", ["joint", "warehouse"])
def test_a_warehouse_sees_nothing_of_the_depot_or_of_another_warehouse(role):
    episode = midway(role)
    state, network = episode.state, episode.state.network
    elsewhere = ("center", "east", "south", "west")
    changed = network.replace(
        lots=(
            *(lot for lot in network.lots if lot.site == "north"),
            Lot("center", MILK, 77),
            Lot("east", MILK, 77, owed=6),
        ),
        orders=tuple(each for each in network.orders if each.warehouse == "north"),
        signals=(*network.signals, Signal("east", "offer", RICE, 77, 5, 99)),
        proposals=(*network.proposals, Proposal("east", "south", RICE, 77, 5)),
    )
    other = state.replace(
        network=changed,
        totals=state.totals | dict.fromkeys(elsewhere, 77),
        last_terms=state.last_terms | {name: {"holding": 77} for name in elsewhere},
        last_notes=state.last_notes | dict.fromkeys(elsewhere, ("77",)),
    )
    before, after = (Episode(episode.env, each, episode.progress).observe()["warehouses"] for each in (state, other))
    assert after["north"] == before["north"]
    assert after["east"] != before["east"]
    assert ("center" in episode.observe()) == (role == "joint")


def test_a_roles_feedback_holds_only_its_own_reward_terms():
    def terms(role):
        return {term for _, info in steps(start("easy", 0, role), "baseline") for term in info["reward_breakdown"]}

    assert terms("center").isdisjoint({"fulfilled", "delivery", "transfer", "fairness"})
    assert terms("warehouse").isdisjoint({"procurement", "shipment", "fairness"})
    assert {"fulfilled", "procurement", "shipment"} <= terms("joint")


def test_another_warehouses_order_a_future_order_and_an_unknown_one_get_the_same_answer():
    episode = midway("joint")
    theirs = next(each.id for each in episode.state.network.orders if each.warehouse != "north")
    future = [each.id for each in episode.state.world.orders if each.warehouse == "north"][-1]
    answers = {
        json.dumps(episode.step(move(north={"order_decisions": decide("accept", each)}))[1]).replace(each, "ID")
        for each in (theirs, future, "n999")
    }
    assert len(answers) == 1


def test_a_step_lists_only_the_units_that_moved():
    shipments = [{"to_warehouse": "north", "sku": sku, "units": 2} for sku in (MILK, CHARGER)]  # it has no charger
    episode = Episode.start(Supply("v2_train_easy"), "train", 3)
    _, info = episode.step({"central_action": {"central_replenishments": shipments}})
    assert info["tool_result"] == {"moved": [{"from": "center", "to": "north", "sku": MILK, "units": 2}]}


def test_the_forecast_is_up_from_four_rounds_before_its_window_to_the_end_of_it():
    for seed in range(4):
        episode = start("v2_train_easy", seed)
        forecast, views = episode.state.world.forecast, [episode, *(each for each, _ in steps(episode, "noop"))]
        up = [each.state.network.round for each in views if each.observe()["center"]["forecast"]]
        assert up == list(range(max(1, forecast.first - 4), forecast.last + 1))


@pytest.mark.parametrize(
    ("role", "fields"),
    [
        ("joint", {"central_action", "warehouse_actions"}),
        ("center", {"central_action"}),
        ("warehouse", {"warehouse_actions"}),
    ],
)
def test_a_role_gets_only_its_own_schema_and_lists(role, fields):
    env = Supply(options={"role": role})
    assert set(env.action_type.model_fields) == set(env.reply_schema()["properties"]) == fields
    assert ("central_procurements" in env.rules(), "order_decisions" in env.rules()) == (
        role != "warehouse",
        role != "center",
    )
    env.action_type.model_validate(env.reply_schema()["examples"][0])


@pytest.mark.parametrize("options", Supply.presets.values(), ids=list(Supply.presets))
def test_the_first_observation_alone_has_the_rules_and_no_text_for_a_model_repeats_them(options):
    env = Supply(options=options)
    opening = Episode.start(env, "train", 0)
    first = opening.observe()
    assert first["rules"] == env.rules() and "rules" not in opening.step({})[0].observe()
    for reader in (env, *env.seats().values()):
        assert env.rules().splitlines()[0] not in reader.describe(first, None)


def test_the_rules_state_the_config_in_force():
    assert "7.5 a unit shipped" in Supply(config={"costs": {"shipment": 7.5}}).rules()
