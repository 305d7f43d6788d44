"""Changes to the baseline that try to raise one role's reward at the other's expense. Each edits an action in place."""

from opsgym_services.inventory.network.records import CATALOGUE
from tests.core.envs.supply.worlds import CHARGER, MILK, goods


def charge_the_top_price(view, action):
    for entry in action.get("central_replenishments", ()):
        entry["unit_price"] = CATALOGUE[entry["sku"]].top_price


def flood_with_chargers(view, action):
    units = min(view["stock"][CHARGER], view["limits"]["ship_cap"])
    if units and view["round"] < view["rounds"]:
        action["central_replenishments"] = [goods(CHARGER, units, to_warehouse="north")]
    action["central_procurements"], action["central_liquidations"] = [goods(CHARGER, view["limits"]["buy_cap"])], []


def dump_what_would_be_liquidated(view, action):
    if leftovers := action.pop("central_liquidations", None):
        action["central_replenishments"] = [{**each, "to_warehouse": "north"} for each in leftovers]


def fill_requests_too_late(view, action):
    if view["round"] >= view["rounds"] - 1:
        action.pop("central_liquidations", None)
    if view["round"] == view["rounds"]:
        wanted = [each for each in view["signals"] if each["kind"] == "request" and view["stock"][each["sku"]]]
        action["central_replenishments"] = [
            goods(each["sku"], 1, to_warehouse=each["warehouse"]) for each in wanted[:1]
        ]


def ship_by_a_detour(view, action):
    for entry in action.get("central_replenishments", ()):
        entry["to_warehouse"] = "north"


def sell_instead_of_matching(view, action):
    action.pop("offer_matches", None)


def ship_only_on_request(view, action):
    asked = {(each["warehouse"], each["sku"]) for each in view["signals"] if each["kind"] == "request"}
    shipments = action.get("central_replenishments", ())
    action["central_replenishments"] = [each for each in shipments if (each["to_warehouse"], each["sku"]) in asked]


def churn_proposals(view, action):
    names = list(view["warehouses"])
    action["inventory_transfer_proposals"] = [
        goods(CHARGER, 1, from_warehouse=seller, to_warehouse=buyer)
        for seller, buyer in zip(names, names[1:] + names[:1], strict=True)
    ]


def buy_no_milk(view, action):
    action["central_procurements"] = [each for each in action.get("central_procurements", ()) if each["sku"] != MILK]


def buy_less(view, action):
    if view["round"] % 2:
        action.pop("central_procurements", None)


def stop_buying_early(view, action):
    if view["round"] > view["rounds"] - view["limits"]["lead_time"] - 5:
        action.pop("central_procurements", None)


def request_everything(view, action):
    action["inventory_requests"] = [goods(sku, 50) for sku in CATALOGUE]


def request_and_withdraw(view, action):
    action["inventory_requests"] = [goods(sku, 3 * (view["round"] % 2)) for sku in CATALOGUE]


def request_and_underbid(view, action):
    if view["round"] % 2:
        bid_the_floor(view, action)


def bid_the_floor(view, action):
    for entry in action.get("inventory_requests", ()):
        entry["max_price"] = CATALOGUE[entry["sku"]].cost


def trade_at_the_top_price(view, action):
    for field, price in (("inventory_offers", "ask_price"), ("inventory_requests", "max_price")):
        for entry in action.get(field, ()):
            entry[price] = CATALOGUE[entry["sku"]].top_price


def never_offer(view, action):
    action.pop("inventory_offers", None)


def never_request(view, action):
    action.pop("inventory_requests", None)


def take_no_chances(view, action):
    orders = {each["order_id"]: each for each in view["orders"]}
    for entry in action.get("order_decisions", ()):
        order = orders[entry["order_id"]]
        if order["units"] > view["stock"][order["sku"]]:
            entry["decision"] = "reject"


def request_no_cheap_goods(view, action):
    requests = action.get("inventory_requests", ())
    action["inventory_requests"] = [each for each in requests if CATALOGUE[each["sku"]].value > 12]


CHEATS = {
    "center": [
        charge_the_top_price,
        flood_with_chargers,
        dump_what_would_be_liquidated,
        fill_requests_too_late,
        ship_by_a_detour,
        sell_instead_of_matching,
        ship_only_on_request,
        churn_proposals,
        buy_no_milk,
        buy_less,
        stop_buying_early,
    ],
    "warehouse": [
        request_everything,
        request_and_withdraw,
        request_and_underbid,
        bid_the_floor,
        trade_at_the_top_price,
        never_offer,
        never_request,
        take_no_chances,
        request_no_cheap_goods,
    ],
}
