"""Every tunable number of the office rules."""

import math
from typing import Self

from pydantic import Field, model_validator

from opsgym.environment import Config
from opsgym.envs.shared import Share
from opsgym_services.records import Record


class Rewards(Record):
    progress: Share = 0.2
    correctness: Share = 0.8

    @model_validator(mode="after")
    def _a_step_pays_at_most_one(self) -> Self:
        if (total := self.progress + self.correctness) > 1 and not math.isclose(total, 1):
            raise ValueError("progress and correctness cannot add up to more than 1")
        return self


class OfficeConfig(Config):
    rewards: Rewards = Rewards()
    category_weight: Share = Field(0.6, description="The category's share of a mail. The priority has the rest.")
    intent_weight: Share = Field(0.5, description="The intent's share of a ticket. The reply and field have the rest.")
    success_from: float = Field(0.9, gt=0, le=1)
