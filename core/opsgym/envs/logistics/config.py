"""Every tunable number of the logistics rules."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from opsgym.environment import Config
from opsgym.envs.shared import Share
from opsgym_services.records import Record

Gain = Annotated[float, Field(ge=0, le=1000)]
Penalty = Annotated[float, Field(ge=-1000, le=0)]


class Rewards(Record):
    progress: Gain = 0.3
    in_order: Gain = 0.2
    out_of_order: Gain = 0.1
    invalid: Penalty = -0.1
    repeated_invalid: Penalty = -0.3
    wrong_decision: Penalty = -0.5
    destructive: Penalty = -1.0
    loop: Penalty = -1.0
    completion: Gain = 1.0
    efficiency: Gain = 0.3
    happy_customer: Gain = 0.1
    content_customer: Gain = 0.05


class Sentiment(Record):
    reroute: Share = 0.15
    refund: Share = 0.1
    true_message: Share = 0.05
    detailed_message: Share = 0.1
    false_message: float = Field(-0.15, ge=-1, le=0)
    happy_from: Share = 0.8
    content_from: Share = 0.6


class LogisticsConfig(Config):
    rewards: Rewards = Rewards()
    sentiment: Sentiment = Sentiment()
    loop_repeats: int = Field(3, ge=2)
    loop_window: int = Field(6, ge=2)

    @model_validator(mode="after")
    def _loop_fits_its_window(self) -> Self:
        if self.loop_repeats > self.loop_window:
            raise ValueError("loop_repeats cannot exceed loop_window")
        return self
