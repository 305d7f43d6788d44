"""Every tunable number of the triage rules."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from opsgym.environment import Config, Options
from opsgym.envs.shared import Share
from opsgym_services.records import Record

Penalty = Annotated[float, Field(ge=-1, le=0)]


class Rewards(Record):
    urgency: Share = 1.0
    early_classification: Share = 0.2
    routing: Share = 1.0
    escalation: Share = 1.0
    wrong_escalation: Penalty = -0.3
    reply: Share = 1.0
    efficiency: Share = 0.2
    invalid: Penalty = -0.1
    wasted: Penalty = -0.05
    near_limit: Penalty = -0.1
    success: Share = 0.3
    failure: Penalty = -0.2


class Weights(Record):
    """The parts of a ticket's score in `full_triage`."""

    urgency: Share = 0.2
    routing: Share = 0.25
    escalation: Share = 0.25
    reply: Share = 0.3

    @model_validator(mode="after")
    def _sum_to_one(self) -> Self:
        if not math.isclose(math.fsum(vars(self).values()), 1):
            raise ValueError("the weights must sum to 1")
        return self


class TriageConfig(Config):
    rewards: Rewards = Rewards()
    weights: Weights = Weights()
    one_level_off: Share = 0.5
    two_levels_off: Share = 0.2
    success_from: float = Field(0.9, gt=0, le=1)
    failure_under: Share = 0.4
    near_limit_from: Share = Field(0.8, description="The share of the budget after which a wasted step costs more.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.two_levels_off > self.one_level_off:
            raise ValueError("two_levels_off cannot exceed one_level_off")
        if self.failure_under > self.success_from:
            raise ValueError("failure_under cannot exceed success_from")
        return self


class TriageOptions(Options):
    repeat_policy: bool = Field(False, description="Put the policy in every observation, and not only the first.")
