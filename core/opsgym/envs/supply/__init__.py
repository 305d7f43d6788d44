"""The supply environment: a center and its warehouses, each with a private view, serve customers together."""

from collections.abc import Mapping
from random import Random
from typing import Any, Literal

from pydantic import BaseModel

from opsgym.contract import Chance, Environment, Policy, Seat, Task, Transition
from opsgym.envs.supply import grading, replies, rules, scenarios, shortcuts, texts, views
from opsgym.envs.supply.config import Role, SupplyConfig, SupplyOptions
from opsgym.envs.supply.models import Action, CenterMove, JointMove, State, WarehouseMove
from opsgym.envs.supply.observations import CenterObservation, JointObservation, WarehouseObservation
from opsgym.envs.supply.policies import POLICIES
from opsgym.envs.supply.seats import CenterSeat, WarehouseSeat
from opsgym.types import Grade, Info, Json, Progress, Scenario
from opsgym_services.tool import ToolCall

_TYPES: dict[Role, tuple[type[Action], type[BaseModel]]] = {
    "joint": (JointMove, JointObservation),
    "center": (CenterMove, CenterObservation),
    "warehouse": (WarehouseMove, WarehouseObservation),
}
_WHO: dict[Role, str] = {
    "joint": "You play the center and every warehouse.",
    "center": "You are the center.",
    "warehouse": "You play every warehouse.",
}


def _task(name: str, size: scenarios.Size) -> Task:
    levels: dict[int, Literal["easy", "medium", "hard"]] = {3: "easy", 4: "medium", 5: "hard"}
    purpose = ", shortened for training" if "train" in name else ""
    description = f"{size.warehouses} warehouses, {size.orders} orders and {size.rounds} rounds{purpose}."
    return Task(description, levels[size.warehouses], size.rounds)


class Supply(Environment[SupplyConfig, State, Action, SupplyOptions]):
    name = "supply"
    version = 1
    description = "A multi-agent supply network: a center buys, ships and brokers, and warehouses serve and trade."
    tasks = {name: _task(name, size) for name, size in scenarios.SIZES.items()}
    policies = POLICIES
    presets = {"v2": {}, "v2/center": {"role": "center"}, "v2/warehouse": {"role": "warehouse"}}
    slow_grade = True
    reference_is_best = False
    options_type = SupplyOptions
    config_type = SupplyConfig
    state_type = State

    def __init__(self, task: str | None = None, config: Json | None = None, options: Json | None = None) -> None:
        super().__init__(task, config, options)
        self.action_type, self.observation_type = _TYPES[self.options.role]
        self._warehouses = scenarios.WAREHOUSES[: scenarios.SIZES[self.task].warehouses]

    def rules(self) -> str:
        return texts.rules(self.config, self.options.role, self.options.role, _WHO[self.options.role])

    def generate(self, scenario: Scenario) -> State:
        return rules.start(scenarios.generate(scenario), self.config, self.options.role)

    def observe(self, state: State, progress: Progress) -> BaseModel:
        return self.observation_type.model_validate(views.observe(state))

    def service_call(self, state: State, action: Action) -> ToolCall:
        return rules.tool_call(state, action)

    def settle(self, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
        return rules.settle(state, action, result)

    def grade(self, state: State) -> Grade:
        return grading.grade(state)

    def describe(self, observation: Json, info: Info | None) -> str:
        return texts.describe(observation)

    def reply_schema(self) -> Json:
        return replies.reply_schema(self.options.role, self._warehouses)

    def seats(self) -> Mapping[str, Seat]:
        role = self.options.role
        everyone: dict[str, Seat] = {"center": CenterSeat(self.config, role)}
        everyone |= {name: WarehouseSeat(self.config, role, name) for name in self._warehouses}
        return {name: seat for name, seat in everyone.items() if role in ("joint", seat.role)}

    def shortcuts(self) -> Mapping[str, Policy]:
        return shortcuts.SHORTCUTS

    def chance(self) -> Chance:
        """Accepting every order takes no judgement, and the scale is built to put it at this score."""
        return Chance(score=grading.NAIVE_SCORE, success=0)

    def with_other_answers(self, state: State, rng: Random) -> State | None:
        return shortcuts.with_another_future(state, rng)
