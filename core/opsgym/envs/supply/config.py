"""Every tunable number of the supply rules, and the role that an agent plays."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from opsgym.environment import Config, Options
from opsgym.envs.shared import Share
from opsgym_services.records import Record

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
    def _an_honest_no_is_cheapest(self) -> Self:
        if not self.rejected <= self.missed <= self.ignored:
            raise ValueError("rejected cannot exceed missed, nor missed ignored")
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
