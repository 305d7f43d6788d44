"""The center's seat and each warehouse's. A seat's text is made from its own view and nothing else."""

from opsgym.environment import Seat
from opsgym.envs.supply import schemas, texts
from opsgym.envs.supply.models import Setup
from opsgym.envs.supply.scenarios import SIZES
from opsgym.types import Info, Json
from opsgym_services.inventory.network.instructions import CentralAction, WarehouseAction


def seats(env: Setup) -> dict[str, Seat]:
    everyone: dict[str, Seat] = {"center": _CenterSeat(env)}
    everyone |= {name: _WarehouseSeat(env, name) for name in SIZES[env.task].names}
    return {name: seat for name, seat in everyone.items() if env.options.role in ("joint", seat.role)}


class _CenterSeat(Seat):
    role = "center"
    path = ("central_action",)
    action_type = CentralAction

    def __init__(self, env: Setup) -> None:
        self._rules = texts.rules_for(env, "center", who="center")

    def rules(self) -> str:
        return self._rules

    def describe(self, observation: Json, info: Info | None) -> str:
        return texts.told({"center": observation["center"]})

    def reply_schema(self) -> Json:
        return schemas.CENTER_SCHEMA


class _WarehouseSeat(Seat):
    role = "warehouse"
    action_type = WarehouseAction

    def __init__(self, env: Setup, name: str) -> None:
        self.path = ("warehouse_actions", name)
        self._name = name
        self._rules = texts.rules_for(env, "warehouse", who="one_warehouse")

    def rules(self) -> str:
        return self._rules

    def describe(self, observation: Json, info: Info | None) -> str:
        return texts.told({"warehouses": {self._name: observation["warehouses"][self._name]}})

    def reply_schema(self) -> Json:
        return schemas.WAREHOUSE_SCHEMA
