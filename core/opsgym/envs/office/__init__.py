"""The office environment: triage an inbox, clean a table of customers, decide support tickets."""

from collections.abc import Mapping
from random import Random
from typing import Any

from opsgym.contract import Chance, Environment, Policy, Task, Transition
from opsgym.envs.office import calls, chance, grading, rules, scenarios, schemas, shortcuts, views
from opsgym.envs.office.config import OfficeConfig
from opsgym.envs.office.models import Action, Observation, State
from opsgym.envs.office.policies import POLICIES
from opsgym.types import Grade, Info, Json, Progress, Scenario
from opsgym_services.decisions import FIELDS
from opsgym_services.tool import ToolCall

TASKS = {
    "email_triage": Task("Give each mail its category and priority.", "easy", 12),
    "data_cleaning": Task("Mend the dirty cells of a customer table, and leave the clean ones.", "medium", 15),
    "support_escalation": Task("Decide each ticket by the policy, and answer its customer.", "hard", 8),
}


class Office(Environment[OfficeConfig, State, Action]):
    name = "office"
    version = 1
    description = "Three desk jobs: triage an inbox, clean a table of customers and decide support tickets."
    tasks = TASKS
    policies = POLICIES
    config_type = OfficeConfig
    state_type = State
    action_type = Action
    observation_type = Observation

    def rules(self) -> str:
        return views.rules(self.task, self.config, self.max_steps)

    def generate(self, scenario: Scenario) -> State:
        return scenarios.generate(scenario)

    def observe(self, state: State, progress: Progress) -> Observation:
        # A client that reads only observations needs the rules, but every observation is stored.
        opening = None if progress.step_count else self.rules()
        return views.observe(self.tasks[self.task].description, opening, self.max_steps, state, progress)

    def service_call(self, state: State, action: Action) -> ToolCall | None:
        call = calls.tool_call(state, action)
        return call if isinstance(call, ToolCall) else None

    def settle(self, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
        return rules.settle(self.config, state, action, result)

    def grade(self, state: State) -> Grade:
        return grading.grade(self.config, state)

    def describe(self, observation: Json, info: Info | None) -> str:
        return views.describe(observation, info)

    def reply_schema(self) -> Json:
        return schemas.REPLIES[self.task]

    def tools(self) -> list[Json]:
        return schemas.TOOLS[self.task]

    def action_from_call(self, name: str, arguments: Json) -> Json:
        return arguments | ({"type": "support_decision", "intent": name} if name in FIELDS else {"type": name})

    def tool_of(self, action: Json) -> str | None:
        return action.get("intent" if action["type"] == "support_decision" else "type")

    def shortcuts(self) -> Mapping[str, Policy]:
        return shortcuts.SHORTCUTS[self.task]

    def chance(self) -> Chance:
        return chance.blind_guess(self.task, self.config)

    def with_other_answers(self, state: State, rng: Random) -> State:
        return shortcuts.with_other_answers(state, rng)
