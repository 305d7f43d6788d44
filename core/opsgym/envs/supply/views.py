"""Each party's private view of the state. Policies and prompts read only these, so hidden state cannot leak.

Views are plain dicts, so a policy reads the same data in process as through a server.
"""

from typing import cast

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from opsgym import Json
from opsgym.envs.supply.models import State
from opsgym.envs.supply.scenarios import DEMAND_PERCENT, MEAN_ORDER
from opsgym_services.inventory.network.records import CATALOGUE, CENTER, FRESH_ROUNDS, RoundResult
from opsgym_services.records import unset


class ForecastView(TypedDict):
    pattern: str
    first: int
    last: int
    factor: float
    skus: list[str]
    warehouses: list[str]
    longest_notice: int


class MilkView(TypedDict):
    units: int
    fresh_through: int


class InboundView(TypedDict):
    sku: str
    units: int
    arrives: int


class OrderView(TypedDict):
    order_id: str
    sku: str
    units: int
    due: int
    accepted: bool


class SignalView(TypedDict):
    signal_id: str
    warehouse: str
    kind: str
    sku: str
    units: int
    price: float


class ProposalView(TypedDict):
    proposal_id: str
    seller: str
    buyer: str
    sku: str
    units: int
    price: float


class SiteView(TypedDict):
    stock: dict[str, int]
    open_orders: int


class View(TypedDict):
    """What every party sees: the public facts, and its own stock and rewards."""

    name: str
    round: int
    rounds: int
    usual_demand: dict[str, float]
    forecast: ForecastView | None
    stock: dict[str, int]
    milk: list[MilkView]
    signals: list[SignalView]
    proposals: list[ProposalView]
    last_reward: dict[str, float]
    total_reward: float
    skipped: list[str]


class CenterView(View):
    limits: dict[str, int]
    inbound: list[InboundView]
    warehouses: dict[str, SiteView]


class WarehouseView(View):
    drivers: int
    consigned: dict[str, int]
    orders: list[OrderView]


class _Observation(BaseModel):
    rules: str | None = Field(None, exclude_if=unset, description="In the first observation only.")


class CenterObservation(_Observation):
    center: CenterView


class WarehouseObservation(_Observation):
    warehouses: dict[str, WarehouseView]


class JointObservation(WarehouseObservation, CenterObservation):
    pass


FORECAST_ROUNDS = 4


def visible(state: State) -> Json:
    """The views that the role may see."""
    center: Json = {} if state.role == "warehouse" else {"center": center_view(state)}
    return center | ({} if state.role == "center" else {"warehouses": warehouse_views(state)})


def moved(outcome: RoundResult) -> list[Json]:
    """The round's shipments and transfers. Both roles take part in each, so either may see them."""
    return [
        {"from": each.seller or CENTER, "to": each.site, "sku": each.sku, "units": each.units}
        for each in outcome.movements
        if each.kind in ("shipped", "matched", "proposed")
    ]


def center_view(state: State) -> CenterView:
    network, stock = state.network, state.network.stock()
    inbound = [lot for lot in network.lots if lot.ready > network.round]
    return {
        **_view(state, CENTER, stock[CENTER], _usual_demand(state)),
        "limits": network.limits._asdict(),
        "inbound": [InboundView(sku=lot.sku, units=lot.units, arrives=lot.ready) for lot in inbound],
        "warehouses": {
            name: SiteView(stock=stock[name], open_orders=sum(order.warehouse == name for order in network.orders))
            for name, _ in network.warehouses
        },
    }


def warehouse_views(state: State) -> dict[str, WarehouseView]:
    network, stock, usual = state.network, state.network.stock(), _usual_demand(state)
    views: dict[str, WarehouseView] = {
        name: {**_view(state, name, stock[name], usual), "drivers": drivers, "consigned": {}, "orders": []}
        for name, drivers in network.warehouses
    }
    for lot in network.lots:
        if lot.owed:
            consigned = views[lot.site]["consigned"]
            consigned[lot.sku] = consigned.get(lot.sku, 0) + lot.units
    for order_id, name, sku, units, _, due, accepted in network.orders:
        views[name]["orders"].append(OrderView(order_id=order_id, sku=sku, units=units, due=due, accepted=accepted))
    return views


def _view(state: State, name: str, stock: dict[str, int], usual_demand: dict[str, float]) -> View:
    network = state.network
    return View(
        name=name,
        round=network.round,
        rounds=state.world.rounds,
        usual_demand=usual_demand,
        forecast=_forecast(state),
        stock=stock,
        milk=_milk(state, name),
        signals=[
            SignalView(
                signal_id=each.id,
                warehouse=each.warehouse,
                kind=each.kind,
                sku=each.sku,
                units=each.units,
                price=each.price,
            )
            for each in network.signals
            if name in (CENTER, each.warehouse)
        ],
        proposals=[
            ProposalView(
                proposal_id=each.id,
                seller=each.seller,
                buyer=each.buyer,
                sku=each.sku,
                units=each.units,
                price=each.price,
            )
            for each in network.proposals
            if name in (CENTER, each.seller, each.buyer)
        ],
        last_reward=state.last_terms.get(name, {}),
        total_reward=state.totals.get(name, 0.0),
        skipped=list(state.last_notes.get(name, ())),
    )


def _usual_demand(state: State) -> dict[str, float]:
    """The mean units ordered at one warehouse in one round. It depends only on the task's size."""
    world = state.world
    units = len(world.orders) * MEAN_ORDER / world.rounds / len(world.opening.warehouses)
    return {sku: round(units * percent) / 100 for sku, percent in DEMAND_PERCENT.items()}


def _forecast(state: State) -> ForecastView | None:
    forecast = state.world.forecast
    if not forecast.first - FORECAST_ROUNDS <= state.network.round <= forecast.last:
        return None
    return cast(ForecastView, {**vars(forecast), "skus": list(forecast.skus), "warehouses": list(forecast.warehouses)})


def _milk(state: State, name: str) -> list[MilkView]:
    """Milk grouped by the last round in which it is sure to be fresh. Milk that is already spoiling is one lot."""
    now = state.network.round
    units: dict[int, int] = {}
    for lot in state.network.lots:
        if lot.site == name and lot.ready <= now and CATALOGUE[lot.sku].spoils:
            through = max(lot.born + FRESH_ROUNDS, now)
            units[through] = units.get(through, 0) + lot.units
    return [MilkView(units=units[through], fresh_through=through) for through in sorted(units)]
