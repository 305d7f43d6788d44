"""The center's seat and each warehouse's. A seat's text is made from its own view and nothing else."""

from opsgym.contract import Seat
from opsgym.envs.supply import replies, texts
from opsgym.envs.supply.config import Role, SupplyConfig
from opsgym.types import Info, Json
from opsgym_services.network.instructions import CentralAction, WarehouseAction


class CenterSeat(Seat):
    role = "center"
    path = ("central_action",)
    action_type = CentralAction

    def __init__(self, config: SupplyConfig, scored: Role) -> None:
        self._rules = texts.rules(config, scored, "center", "You are the center.")

    def rules(self) -> str:
        return self._rules

    def describe(self, observation: Json, info: Info | None) -> str:
        return texts.describe({"center": observation["center"]})

    def reply_schema(self) -> Json:
        return replies.CENTER_SCHEMA


class WarehouseSeat(Seat):
    role = "warehouse"
    action_type = WarehouseAction

    def __init__(self, config: SupplyConfig, scored: Role, name: str) -> None:
        self.path = ("warehouse_actions", name)
        self._name = name
        self._rules = texts.rules(config, scored, "warehouse", "You are one of the warehouses.")

    def rules(self) -> str:
        return self._rules

    def describe(self, observation: Json, info: Info | None) -> str:
        return texts.describe({"warehouses": {self._name: observation["warehouses"][self._name]}})

    def reply_schema(self) -> Json:
        return replies.WAREHOUSE_SCHEMA
