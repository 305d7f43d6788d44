"""The supply environment: a center and its warehouses, each with a private view, serve customers together."""

from pydantic import BaseModel

from opsgym.envs.supply import (
    calls,
    grading,
    hidden,
    policies,
    rules,
    scenarios,
    schemas,
    seats,
    shortcuts,
    texts,
    views,
)
from opsgym.envs.supply.config import Role, SupplyConfig, SupplyOptions
from opsgym.envs.supply.models import Action, CenterMove, JointMove, Setup, State, WarehouseMove
from opsgym.envs.supply.observations import CenterObservation, JointObservation, WarehouseObservation
from opsgym.types import Json

_TYPES: dict[Role, tuple[type[Action], type[BaseModel]]] = {
    "joint": (JointMove, JointObservation),
    "center": (CenterMove, CenterObservation),
    "warehouse": (WarehouseMove, WarehouseObservation),
}


class Supply(Setup):
    name = "supply"
    version = 2
    description = "A multi-agent supply network: a center buys, ships and brokers, and warehouses serve and trade."
    tasks = scenarios.TASKS
    policies = policies.POLICIES
    presets = {"v2": {}, "v2/center": {"role": "center"}, "v2/warehouse": {"role": "warehouse"}}
    slow_grade = True
    reference_is_best = False
    config_type = SupplyConfig
    options_type = SupplyOptions
    state_type = State

    generate = scenarios.generate
    observe = views.observe
    service_call = calls.service_call
    settle = rules.settle
    grade = grading.grade
    final_return = grading.final_return
    rules = texts.rules
    describe = texts.describe
    reply_schema = schemas.reply_schema
    seats = seats.seats
    shortcuts = shortcuts.shortcuts
    chance = hidden.chance
    with_other_answers = hidden.with_other_answers

    def __init__(self, task: str | None = None, config: Json | None = None, options: Json | None = None) -> None:
        super().__init__(task, config, options)
        self.action_type, self.observation_type = _TYPES[self.options.role]
