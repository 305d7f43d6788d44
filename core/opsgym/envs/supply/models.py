"""The config, actions and hidden state of supply. The observations are in views.py."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from opsgym import Config, Json, Options, Record
from opsgym.envs.shared import Share
from opsgym_services.inventory.network.records import CentralAction, CustomerOrder, Network, WarehouseAction

Role = Literal["joint", "center", "warehouse"]
Amount = Annotated[float, Field(ge=0, le=1000)]


class Costs(Record):
    """The terms of welfare."""

    salvage: Share = 0.5
    shipment: Amount = 2.2
    matched_transfer: Amount = 0.5
    proposed_transfer: Amount = 0.8
    delivery: Amount = 1.0
    depot_holding: Amount = 0.04
    warehouse_holding: Amount = 0.05
    spoilage: Amount = 0.1
    rejected: Amount = 0.4
    missed: Amount = 0.7
    ignored: Amount = 1.0
    leftover: Amount = 0.03
    fairness: Amount = 20
    fairness_cap: Amount = 12
    invalid: Amount = 3

    @model_validator(mode="after")
    def _rejecting_is_cheapest(self) -> Self:
        if not self.rejected <= self.missed <= self.ignored:
            raise ValueError("rejected cannot exceed missed, and missed cannot exceed ignored")
        return self


class Shares(Record):
    """How the center and the warehouses split the welfare. None of these changes it."""

    service: Share = 0.2
    stockouts: Share = 0.5
    broker_fee: Share = 0.2


class SupplyConfig(Config):
    costs: Costs = Costs()
    shares: Shares = Shares()
    success_from: float = Field(0.8, gt=0, le=2)


class SupplyOptions(Options):
    role: Role = Field("joint", description="What the agent plays. The baseline policy plays the rest.")


Terms = dict[str, float]


class Loss(NamedTuple):
    """The reward that one cause has cost so far, and the round in which it cost most."""

    total: float
    worst: float
    worst_round: int


Losses = dict[str, Loss]


class CenterMove(Record):
    central_action: CentralAction | None = Field(CentralAction(), description="Null if its turn could not be parsed.")


class WarehouseMove(Record):
    warehouse_actions: Annotated[dict[str, WarehouseAction | None], Field(max_length=10)] = Field(
        {}, description="By warehouse. One that is left out idles, and null is a turn that could not be parsed."
    )


class JointMove(CenterMove, WarehouseMove):
    pass


Action = CenterMove | WarehouseMove


def without_empty(**lists: list[Json]) -> Json:
    """One party's action, leaving out the lists that are empty."""
    return {name: entries for name, entries in lists.items() if entries}


class Forecast(Record):
    """From round `first` to `last`, orders for `skus` at `warehouses` come `factor` times as often."""

    pattern: str
    first: int
    last: int
    factor: float
    skus: tuple[str, ...]
    warehouses: tuple[str, ...]
    longest_notice: int


class World(Record):
    """Everything that a scenario fixes. The planner's results depend only on it, the config and the role."""

    opening: Network
    orders: tuple[CustomerOrder, ...]
    forecast: Forecast

    @property
    def rounds(self) -> int:
        return self.opening.rounds


class State(Record):
    world: World
    config: SupplyConfig
    role: Role
    network: Network
    totals: dict[str, float] = {}
    delivered: dict[str, int] = {}
    losses: Losses = {}
    last_terms: dict[str, Terms] = {}
    last_notes: dict[str, tuple[str, ...]] = {}
    invalid_entries: int = 0
    unparsed_turns: int = 0

    @property
    def over(self) -> bool:
        return self.network.round > self.world.rounds
