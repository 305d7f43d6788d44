"""What several environments need alike."""

from random import Random
from typing import Annotated

from pydantic import Field

from opsgym.types import Json

Share = Annotated[float, Field(ge=0, le=1)]


def end_at_once(observation: Json, rng: Random) -> None:
    """The `noop` policy where there is no idle action."""
