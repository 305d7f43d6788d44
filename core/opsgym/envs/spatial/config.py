"""Every tunable number of the spatial rules. A step is a question, so `max_steps` sets how many are asked."""

from typing import Self

from pydantic import Field, model_validator

from opsgym.environment import Config


class SpatialConfig(Config):
    min_items: int = Field(4, ge=3, le=20)
    max_items: int = Field(8, ge=3, le=20)
    reward: float = Field(1.0, ge=0, le=1000, description="For a right answer, shared equally among its parts.")
    success_from: float = Field(0.9, gt=0, le=1, description="The lowest score that is a success.")

    @model_validator(mode="after")
    def _items_are_a_range(self) -> Self:
        if self.min_items > self.max_items:
            raise ValueError("min_items cannot exceed max_items")
        return self
