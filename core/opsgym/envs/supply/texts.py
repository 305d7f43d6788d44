"""The rules and the views as a model reads them. A view's text is complete, so no earlier round need be remembered."""

import math
from collections.abc import Iterable, Mapping

from opsgym.envs.shared.data_files import load
from opsgym.envs.supply.accounts import route_cost
from opsgym.envs.supply.config import Role
from opsgym.envs.supply.models import Setup
from opsgym.envs.supply.observations import CenterView, ForecastView, View, WarehouseView
from opsgym.types import Info, Json
from opsgym_services.inventory.network import records
from opsgym_services.inventory.network.records import CATALOGUE

_RULES = load("supply", "rules.toml")


def rules(env: Setup) -> str:
    return rules_for(env, env.options.role, who=env.options.role)


def describe(env: Setup, observation: Json, info: Info | None) -> str:
    return told(observation)


def rules_for(env: Setup, acting: Role, who: str) -> str:
    """With the lists that `acting` fills in, for the reader that the rules' file has under `who`."""
    config = env.config
    lists = ("center", "warehouse") if acting == "joint" else (acting,)
    parts = [_RULES[name] for name in ("network", *lists, "money")]
    parts.append(f"{_RULES['who'][who]} {_RULES[f'goal_{env.options.role}']} {_RULES['scale']}")
    return "\n\n".join(parts).format(
        **dict(config),
        catalogue="\n".join(f"{sku}: {_joined(map(str, product[:4]))}" for sku, product in CATALOGUE.items()),
        fresh_rounds=records.FRESH_ROUNDS,
        spoiled_percent=records.SPOILED_PERCENT,
        signal_rounds=records.SIGNAL_ROUNDS,
        largest_signal=records.LARGEST_SIGNAL,
        least_freight=config.costs.proposed_transfer * route_cost("north", "central"),
        most_freight=config.costs.proposed_transfer * route_cost("north", "south"),
        center_stockout=config.shares.stockouts * config.costs.rejected,
    )


def told(observation: Json) -> str:
    """What is public once, and then each view in the observation."""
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


def _forecast(news: ForecastView) -> str:
    window = f"in rounds {news['first']} to {news['last']}"
    if news["factor"] == 1:
        return f"{window}, new orders are due within {news['longest_notice']} rounds"
    goods = "every SKU" if len(news["skus"]) == len(CATALOGUE) else _joined(news["skus"])
    where = "everywhere" if len(news["warehouses"]) > 1 else f"at {news['warehouses'][0]}"
    return f"{window}, {news['factor']:g} times the orders for {goods} {where}"


def _center(view: CenterView) -> str:
    limits = {name.replace("_", " "): most for name, most in view["limits"].items()}
    return _lines(
        f"Center: {_counts(limits)}.",
        *_books(view, "Depot"),
        ("Arriving", _joined(f"{lot['units']} {lot['sku']} in round {lot['arrives']}" for lot in view["inbound"])),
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
        *_books(view, "Stock"),
        ("Of which on consignment", _counts(view["consigned"])),
        ("Orders", _listed(orders) or "none"),
        *_market(view),
    )


def _books(view: View, store: str) -> list[tuple[str, str]]:
    reward = f"{math.fsum(view['last_reward'].values()):.1f} last round, {view['total_reward']:.1f} in all"
    return [
        ("Reward", reward if view["round"] > 1 else ""),
        ("Skipped last round", _listed(view["skipped"])),
        (store, _counts(view["stock"]) or "empty"),
        ("Milk", _joined(f"{lot['units']} fresh through round {lot['fresh_through']}" for lot in view["milk"])),
    ]


def _market(view: View) -> list[tuple[str, str]]:
    signals = (f"{each['signal_id']} {each['units']} at {each['price']:g}" for each in view["signals"])
    proposals = (f"{each['proposal_id']} {each['units']} at {each['price']:g}" for each in view["proposals"])
    return [("Signals", _listed(signals)), ("Proposals, with ids seller:buyer:sku", _listed(proposals))]


def _lines(heading: str, *fields: tuple[str, str]) -> str:
    return "\n".join((heading, *(f"{name}: {text}".replace(": \n", ":\n") for name, text in fields if text)))


def _counts(amounts: Mapping[str, float]) -> str:
    return _joined(f"{name} {amount:g}" for name, amount in amounts.items() if amount)


def _joined(parts: Iterable[str]) -> str:
    return ", ".join(parts)


def _listed(parts: Iterable[str]) -> str:
    return "".join(f"\n- {part}" for part in parts)
