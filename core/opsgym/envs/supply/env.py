"""The supply environment: a center and its warehouses, each with a private view, serve customers together."""

from pathlib import Path
from random import Random
from typing import Any

from pydantic import BaseModel

from opsgym import Chance, Environment, Grade, Info, Json, Policy, Progress, Scenario, Seat, Transition
from opsgym.envs.supply import audit, grading, models, prompts, rounds, scenarios, views
from opsgym.envs.supply.models import Action, Role, State, SupplyConfig, SupplyOptions
from opsgym.envs.supply.policies import POLICIES
from opsgym.envs.supply.rewards import plays, reward_terms
from opsgym.envs.supply.views import CenterObservation, JointObservation, WarehouseObservation

_TYPES: dict[Role, tuple[type[Action], type[BaseModel]]] = {
    "joint": (models.JointMove, JointObservation),
    "center": (models.CenterMove, CenterObservation),
    "warehouse": (models.WarehouseMove, WarehouseObservation),
}


class Supply(Environment[SupplyConfig, State, Action, SupplyOptions]):
    name = "supply"
    version = 2
    description = "A multi-agent supply network: a center buys, ships and brokers, and warehouses serve and trade."
    tasks = scenarios.TASKS
    policies = POLICIES
    presets = {"v2": {}, "v2/center": {"role": "center"}, "v2/warehouse": {"role": "warehouse"}}
    slow_grade = True
    reference_is_best = False
    checkpoint_steps = 16
    config_type = SupplyConfig
    options_type = SupplyOptions
    state_type = State
    web_view = Path(__file__).with_name("web")

    service_call = staticmethod(rounds.round_call)
    grade = staticmethod(grading.grade)

    def __init__(self, task: str | None = None, config: Json | None = None, options: Json | None = None) -> None:
        super().__init__(task, config, options)
        self.action_type, self.observation_type = _TYPES[self.options.role]

    def generate(self, scenario: Scenario) -> State:
        return scenarios.initial_state(scenarios.draw_world(scenario), self.config, self.options.role)

    def observe(self, state: State, progress: Progress) -> BaseModel:
        rules = None if progress.step_count else self.rules()
        return self.observation_type.model_validate({**views.visible(state), "rules": rules})

    def settle(self, state: State, action: Action | None, result: Any, step: int) -> Transition[State]:
        outcome = result or rounds.run(state, action)
        after = rounds.advance(state, action, outcome)
        notes = [
            f"{party}: {note}" for party, own in after.last_notes.items() if plays(state.role, party) for note in own
        ]
        return Transition(
            after,
            reward_terms(state.role, after.last_terms),
            " ".join((f"Round {state.network.round} of {state.world.rounds} is played.", *notes)),
            tool_result={"moved": views.moved(outcome)},
            valid=not notes,
            ending="completed" if after.over else None,
        )

    def final_return(self, state: State, grade: Grade) -> float:
        """The role's reward over all rounds, including unplayed ones. The score never falls as this rises."""
        return grade["breakdown"]["welfare" if state.role == "joint" else f"{state.role}_reward"]

    def rules(self) -> str:
        role = self.options.role
        return prompts.rules(self.config, role, acting=role, reader=role)

    def describe(self, observation: Json, info: Info | None) -> str:
        return prompts.describe(observation)

    def reply_schema(self) -> Json:
        return prompts.reply_schema(self.task, self.options.role)

    def seats(self) -> dict[str, Seat]:
        return prompts.seats(self.task, self.config, self.options.role)

    def shortcuts(self) -> dict[str, Policy]:
        return audit.SHORTCUTS

    def chance(self) -> Chance:
        """Accepting every order needs no judgement, and the scale is defined to give that play this score."""
        return Chance(score=grading.NAIVE_SCORE, success_rate=0)

    def with_other_answers(self, state: State, rng: Random) -> State | None:
        return audit.with_other_answers(state, rng)
