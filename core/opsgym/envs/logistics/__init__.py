"""The logistics environment: find out what happened to an order, put it right, tell the customer."""

from collections.abc import Mapping
from random import Random
from typing import Any

from opsgym.contract import Chance, Environment, Policy, Task, Transition
from opsgym.envs.logistics import calls, grading, rules, scenarios, shortcuts, views
from opsgym.envs.logistics.config import LogisticsConfig
from opsgym.envs.logistics.models import REPLY_SCHEMA, TOOLS, Action, Observation, State
from opsgym.envs.logistics.policies import POLICIES
from opsgym.types import Grade, Info, Json, Progress, Scenario
from opsgym_services.tool import ToolCall

TASKS = {
    "order_tracking": Task("Find an order and tell the customer where it stands.", "easy", 8),
    "shipment_rerouting": Task("Send a delayed order from another warehouse.", "medium", 15),
    "stockout_crisis": Task("Settle a delayed order for an angry customer.", "hard", 20),
    "order_exception": Task("Any of the other three, with near misses. Only the tools tell which.", "hard", 20),
}


class Logistics(Environment[LogisticsConfig, State, Action]):
    name = "logistics"
    version = 1
    description = "An e-commerce operations desk: track an order, put it right and tell the customer."
    tasks = TASKS
    policies = POLICIES
    config_type = LogisticsConfig
    state_type = State
    action_type = Action
    observation_type = Observation

    def rules(self) -> str:
        return views.rules(self.config)

    def generate(self, scenario: Scenario) -> State:
        return scenarios.generate(scenario)

    def observe(self, state: State, progress: Progress) -> Observation:
        return views.observe(self.task, self.tasks[self.task], self.max_steps, state, progress)

    def service_call(self, state: State, action: Action) -> ToolCall | None:
        return calls.tool_call(state, action)

    def settle(self, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
        return rules.settle(self.config, self.max_steps, state, action, result, step)

    def grade(self, state: State) -> Grade:
        return grading.grade(self.config, self.max_steps, state)

    def describe(self, observation: Json, info: Info | None) -> str:
        return views.describe(observation, info)

    def reply_schema(self) -> Json:
        return REPLY_SCHEMA

    def tools(self) -> list[Json]:
        return [
            {"name": name, "description": spec.description, "parameters": spec.schema()} for name, spec in TOOLS.items()
        ]

    def action_from_call(self, name: str, arguments: Json) -> Json:
        return {"tool": name, "parameters": arguments}

    def shortcuts(self) -> Mapping[str, Policy]:
        return shortcuts.SHORTCUTS

    def chance(self) -> Chance:
        return shortcuts.chance(self.task)

    def with_other_answers(self, state: State, rng: Random) -> State | None:
        return shortcuts.with_other_answers(state, rng)
