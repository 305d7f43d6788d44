"""The spatial environment: read a warehouse floor plan in prose, and answer questions on it."""

from collections.abc import Mapping
from random import Random
from typing import Any

from opsgym.contract import Chance, Environment, Policy, Task, Transition
from opsgym.envs.spatial import grading, rules, scenarios, shortcuts, views
from opsgym.envs.spatial.config import SpatialConfig
from opsgym.envs.spatial.models import REPLY_SCHEMA, Action, Observation, State
from opsgym.envs.spatial.policies import POLICIES
from opsgym.types import Grade, Info, Json, Progress, Scenario
from opsgym_services.tool import ToolCall

TASKS = {
    "object_location": Task("Answer one question on where an item stands.", "easy", 1),
    "multi_constraint_query": Task("Give one item's zone and another's nearest item, three times.", "medium", 3),
    "movement_prediction": Task("Follow five moves, and name what stands where each one ends.", "hard", 5),
}


class Spatial(Environment[SpatialConfig, State, Action]):
    name = "spatial"
    version = 1
    description = "A warehouse floor plan in prose: directions, zones, distances and moves."
    tasks = TASKS
    policies = POLICIES
    config_type = SpatialConfig
    state_type = State
    action_type = Action
    observation_type = Observation

    def rules(self) -> str:
        return views.rules(self.config, self.task, self.max_steps)

    def generate(self, scenario: Scenario) -> State:
        return scenarios.generate(self.config, self.task, self.max_steps, scenario.rng())

    def observe(self, state: State, progress: Progress) -> Observation:
        return views.observe(self.task, state, progress)

    def service_call(self, state: State, action: Action) -> ToolCall | None:
        return rules.tool_call(state)

    def settle(self, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
        return rules.settle(self.config, state, action, result)

    def grade(self, state: State) -> Grade:
        return grading.grade(self.config, state)

    def describe(self, observation: Json, info: Info | None) -> str:
        return views.describe(observation, info)

    def reply_schema(self) -> Json:
        return REPLY_SCHEMA

    def tools(self) -> list[Json]:
        parameters = {key: value for key, value in REPLY_SCHEMA.items() if key != "examples"}
        return [{"name": "answer", "description": "Answer the question that was just asked.", "parameters": parameters}]

    def shortcuts(self) -> Mapping[str, Policy]:
        return shortcuts.for_task(self.task)

    def chance(self) -> Chance:
        return shortcuts.chance(self.config, self.task, self.max_steps)

    def with_other_answers(self, state: State, rng: Random) -> State | None:
        return shortcuts.with_other_answers(state, scenarios.generate(self.config, self.task, self.max_steps, rng))
