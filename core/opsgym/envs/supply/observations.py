"""The shapes of the private views. They are plain dicts, so a policy reads the same thing in process and out."""

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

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
    """What every party knows: the public facts, and its own books."""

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
