"""Code that several environments use."""

from random import Random
from typing import Annotated

from pydantic import Field

from opsgym import Json

Share = Annotated[float, Field(ge=0, le=1)]


def end_at_once(observation: Json, rng: Random) -> None:
    """The `noop` policy of an environment that has no idle action."""
