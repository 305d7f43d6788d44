"""The triage environment: work a queue of support tickets by the desk's written policy."""

from functools import cached_property
from random import Random
from typing import Any

from opsgym.contract import Chance, Environment, Policy, Task, Transition
from opsgym.envs.triage import calls, chance, grading, rules, scenarios, shortcuts, views
from opsgym.envs.triage.config import TriageConfig, TriageOptions
from opsgym.envs.triage.models import JOBS, Action, Job, Observation, State
from opsgym.envs.triage.policies import POLICIES
from opsgym.types import Grade, Info, Json, Progress, Scenario
from opsgym_services.tool import ToolCall

TASKS = {
    "urgency_classification": Task("Give each of 5 tickets its urgency.", "easy", 10),
    "department_routing": Task("Send each of 6 tickets to its department.", "medium", 18),
    "full_triage": Task("Classify, route, escalate, answer and resolve 5 tickets.", "hard", 40),
}


class Triage(Environment[TriageConfig, State, Action, TriageOptions]):
    name = "triage"
    version = 1
    description = "A support desk: classify, route, escalate and answer tickets by a written policy."
    tasks = TASKS
    policies = POLICIES
    config_type = TriageConfig
    options_type = TriageOptions
    state_type = State
    action_type = Action
    observation_type = Observation

    @property
    def job(self) -> Job:
        return JOBS[self.task]

    @cached_property
    def _rules(self) -> str:
        return views.rules(self.task, self.config, self.max_steps)

    def rules(self) -> str:
        return self._rules

    def generate(self, scenario: Scenario) -> State:
        return scenarios.generate(scenario)

    def observe(self, state: State, progress: Progress) -> Observation:
        # Every observation is stored, and the policy is several times the size of the rest.
        policy = self._rules if self.options.repeat_policy or not progress.step_count else None
        return views.observe(self.max_steps, policy, state, progress)

    def service_call(self, state: State, action: Action) -> ToolCall | None:
        return calls.tool_call(state, action)

    def settle(self, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
        return rules.settle(self.config, self.max_steps, state, action, result, step)

    def grade(self, state: State) -> Grade:
        return grading.grade(self.config, state)

    def describe(self, observation: Json, info: Info | None) -> str:
        return views.describe(observation, info)

    def reply_schema(self) -> Json:
        return views.reply_schema(self.job)

    def tools(self) -> list[Json]:
        return views.tools(self.job)

    def action_from_call(self, name: str, arguments: Json) -> Json:
        return {**arguments, "action_type": name}

    def tool_of(self, action: Json) -> str:
        return Action.model_validate(action).name

    def shortcuts(self) -> dict[str, Policy]:
        return shortcuts.shortcuts(self.job)

    def chance(self) -> Chance:
        return chance.chance(self.config, self.job)

    def with_other_answers(self, state: State, rng: Random) -> State | None:
        return scenarios.with_other_answers(state, rng)
