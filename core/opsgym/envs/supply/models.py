"""The supply network's actions and hidden state."""

from typing import Annotated, NamedTuple

from pydantic import Field

from opsgym.environment import Environment
from opsgym.envs.supply.config import Role, SupplyConfig, SupplyOptions
from opsgym.types import Json
from opsgym_services.inventory.network.instructions import CentralAction, WarehouseAction
from opsgym_services.inventory.network.records import CustomerOrder, Network
from opsgym_services.records import Record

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
    """One party's action, from the lists that have entries."""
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
    """All that a scenario fixes. The reference results are a function of it, the config and the role."""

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


Setup = Environment[SupplyConfig, State, Action, SupplyOptions]
