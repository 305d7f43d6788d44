"""The text and the schemas that an agent is given, for a whole role or for one seat.

A view's text is complete, so a model does not need to remember earlier rounds.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from opsgym import Info, Json, Seat
from opsgym.envs.shared.data_files import load
from opsgym.envs.supply.models import Role, SupplyConfig
from opsgym.envs.supply.rewards import route_cost
from opsgym.envs.supply.scenarios import SIZES
from opsgym.envs.supply.views import CenterView, ForecastView, View, WarehouseView
from opsgym_services.inventory.network import records
from opsgym_services.inventory.network.records import CATALOGUE, CentralAction, WarehouseAction

_RULES = load("supply", "rules.toml")


def rules(config: SupplyConfig, role: Role, acting: Role, reader: str) -> str:
    """The rules for an episode played in `role`. They describe the action lists of `acting`.

    `reader` names an entry under [who] in data/rules.toml.
    """
    lists = ("center", "warehouse") if acting == "joint" else (acting,)
    parts = [_RULES[name] for name in ("network", *lists, "money")]
    parts.append(f"{_RULES['who'][reader]} {_RULES[f'goal_{role}']} {_RULES['scale']}")
    return "\n\n".join(parts).format(
        **dict(config),
        catalogue="\n".join(f"{sku}: {', '.join(map(str, product[:4]))}" for sku, product in CATALOGUE.items()),
        fresh_rounds=records.FRESH_ROUNDS,
        spoiled_percent=records.SPOILED_PERCENT,
        signal_rounds=records.SIGNAL_ROUNDS,
        largest_signal=records.LARGEST_SIGNAL,
        least_freight=config.costs.proposed_transfer * route_cost("north", "central"),
        most_freight=config.costs.proposed_transfer * route_cost("north", "south"),
        center_stockout=config.shares.stockouts * config.costs.rejected,
    )


def describe(observation: Json) -> str:
    """The public facts once, and then each view in the observation."""
    center, warehouses = observation.get("center"), list(observation.get("warehouses", {}).values())
    parts = [_public(center or warehouses[0]), *([_center(center)] if center else []), *map(_warehouse, warehouses)]
    return "\n\n".join(parts)


def _public(view: View) -> str:
    if view["round"] > view["rounds"]:
        return f"All {view['rounds']} rounds are played."
    return _lines(
        f"Round {view['round']} of {view['rounds']}.",
        ("Usual units a round at each warehouse", _counts(view["usual_demand"])),
        ("Forecast", _forecast(view["forecast"]) if view["forecast"] else ""),
    )


def _forecast(forecast: ForecastView) -> str:
    window = f"in rounds {forecast['first']} to {forecast['last']}"
    if forecast["factor"] == 1:
        return f"{window}, new orders are due within {forecast['longest_notice']} rounds"
    goods = "every SKU" if len(forecast["skus"]) == len(CATALOGUE) else ", ".join(forecast["skus"])
    where = "everywhere" if len(forecast["warehouses"]) > 1 else f"at {forecast['warehouses'][0]}"
    return f"{window}, {forecast['factor']:g} times the orders for {goods} {where}"


def _center(view: CenterView) -> str:
    limits = {name.replace("_", " "): most for name, most in view["limits"].items()}
    return _lines(
        f"Center: {_counts(limits)}.",
        *_own_records(view, "Depot"),
        ("Arriving", ", ".join(f"{lot['units']} {lot['sku']} in round {lot['arrives']}" for lot in view["inbound"])),
        *(
            (f"{name} (open orders: {site['open_orders']})", _counts(site["stock"]) or "no stock")
            for name, site in view["warehouses"].items()
        ),
        *_market(view),
    )


def _warehouse(view: WarehouseView) -> str:
    orders = (
        f"{each['order_id']}: {each['units']} {each['sku']}, due {each['due']}{', accepted' * each['accepted']}"
        for each in view["orders"]
    )
    return _lines(
        f"Warehouse {view['name']}: drivers {view['drivers']}.",
        *_own_records(view, "Stock"),
        ("Of which on consignment", _counts(view["consigned"])),
        ("Orders", _listed(orders) or "none"),
        *_market(view),
    )


def _own_records(view: View, store: str) -> list[tuple[str, str]]:
    reward = f"{math.fsum(view['last_reward'].values()):.1f} last round, {view['total_reward']:.1f} in all"
    return [
        ("Reward", reward if view["round"] > 1 else ""),
        ("Skipped last round", _listed(view["skipped"])),
        (store, _counts(view["stock"]) or "empty"),
        ("Milk", ", ".join(f"{lot['units']} fresh through round {lot['fresh_through']}" for lot in view["milk"])),
    ]


def _market(view: View) -> list[tuple[str, str]]:
    signals = (f"{each['signal_id']} {each['units']} at {each['price']:g}" for each in view["signals"])
    proposals = (f"{each['proposal_id']} {each['units']} at {each['price']:g}" for each in view["proposals"])
    return [("Signals", _listed(signals)), ("Proposals, with ids seller:buyer:sku", _listed(proposals))]


def _lines(heading: str, *fields: tuple[str, str]) -> str:
    return "\n".join((heading, *(f"{name}: {text}".replace(": \n", ":\n") for name, text in fields if text)))


def _counts(amounts: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {amount:g}" for name, amount in amounts.items() if amount)


def _listed(parts: Iterable[str]) -> str:
    return "".join(f"\n- {part}" for part in parts)


def _plain(node: Any, definitions: Json) -> Any:
    """The schema without references, titles or defaults, so that any constrained decoder accepts it."""
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _plain(definitions[node["$ref"].rpartition("/")[2]], definitions)
    # A constrained decoder unrolls maxItems, which makes its grammar too large to compile.
    dropped = ("$defs", "title", "default", "maxItems")
    return {key: _plain(value, definitions) for key, value in node.items() if key not in dropped}


def _schema(generated: Json, example: Json) -> Json:
    return {**_plain(generated, generated["$defs"]), "examples": [example]}


def _object(properties: Json) -> Json:
    bare = {name: {key: value for key, value in each.items() if key != "examples"} for name, each in properties.items()}
    return {"type": "object", "properties": bare, "additionalProperties": False}


CENTER_SCHEMA = _schema(
    CentralAction.model_json_schema(),
    {
        "central_procurements": [{"sku": "insulin_pack", "units": 2}],
        "central_replenishments": [{"to_warehouse": "east", "sku": "rice_bag_5kg", "units": 3}],
    },
)
WAREHOUSE_SCHEMA = _schema(
    WarehouseAction.model_json_schema(),
    {
        "order_decisions": [{"order_id": "n0", "decision": "accept"}],
        "inventory_requests": [{"sku": "fresh_milk", "units": 2}],
    },
)


def reply_schema(task: str, role: Role) -> Json:
    warehouses = SIZES[task].names
    parts, example = {}, {}
    if role != "warehouse":
        parts["central_action"], example["central_action"] = CENTER_SCHEMA, CENTER_SCHEMA["examples"][0]
    if role != "center":
        parts["warehouse_actions"] = _object(dict.fromkeys(warehouses, WAREHOUSE_SCHEMA))
        example["warehouse_actions"] = {warehouses[0]: WAREHOUSE_SCHEMA["examples"][0]}
    return {**_object(parts), "examples": [example]}


def seats(task: str, config: SupplyConfig, role: Role) -> dict[str, Seat]:
    everyone: dict[str, Seat] = {name: _PartySeat(config, role, name) for name in (records.CENTER, *SIZES[task].names)}
    return {name: seat for name, seat in everyone.items() if role in ("joint", seat.role)}


class _PartySeat(Seat):
    """The center's seat, or one warehouse's. Its text is made only from its own view."""

    def __init__(self, config: SupplyConfig, role: Role, name: str) -> None:
        self._name = name
        if name == records.CENTER:
            self.role, self.path, self.action_type = "center", ("central_action",), CentralAction
            self._rules = rules(config, role, "center", reader="center")
        else:
            self.role, self.path, self.action_type = "warehouse", ("warehouse_actions", name), WarehouseAction
            self._rules = rules(config, role, "warehouse", reader="one_warehouse")

    def rules(self) -> str:
        return self._rules

    def describe(self, observation: Json, info: Info | None) -> str:
        if self.role == "center":
            return describe({"center": observation["center"]})
        return describe({"warehouses": {self._name: observation["warehouses"][self._name]}})

    def reply_schema(self) -> Json:
        return CENTER_SCHEMA if self.role == "center" else WAREHOUSE_SCHEMA
