"""The requests and responses by which an external agent claims an evaluation's trials and plays them."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from opsgym.api.episodes import NewStep, Step, StepReply, Usage, check_usage
from opsgym.api.evaluations import Status
from opsgym.types import Json
from opsgym_services.records import Record

MOST_CLAIMS = 64
MOST_IDS = 1000

Seconds = Annotated[
    float | None, Field(gt=0, le=3600, description="How long each claim lasts. The server's lease time if omitted.")
]


class NewClaims(Record):
    evaluation: str
    count: int = Field(1, ge=1, le=MOST_CLAIMS, description="The most trials to claim.")
    seconds: Seconds = None


class Claim(BaseModel):
    """One trial, as far as its agent may see it."""

    id: str
    env: str
    task: str
    version: int
    config: Json
    options: Json
    rules: str
    tools: list[Json] = Field(description="Each as `{name, description, parameters}`.")
    prompt: str = Field(description="The task as text for a model, with the steps played so far.")
    first_observation: Json
    steps: list[Step] = Field(description="What earlier claims on this trial played. The agent goes on after these.")
    seconds: float = Field(description="The trial can go to another claim after this long with no step or renewal.")


class Claims(BaseModel):
    items: list[Claim]
    status: Status = Field(description="The evaluation's. While it is `running`, more trials may become free.")


class ClaimIds(Record):
    claims: list[str] = Field(max_length=MOST_IDS)


class Renewal(ClaimIds):
    seconds: Seconds = None


class Held(BaseModel):
    claims: list[str] = Field(description="The claims that go on. Stop playing the others.")


class Call(Record):
    name: str
    arguments: Json | str = Field({}, description="An object, or JSON text as the model wrote it.")


class ClaimStep(NewStep):
    """It has an `action` or a `call`. With neither, it records a `turn` that could not be read."""

    action: Json | None = None
    call: Call | None = Field(None, description="A call of one of the tools. A malformed one is an invalid step.")
    by: None = Field(None, description="Always null, since it would move the episode to another agent's name.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_usage(self.usage)
        if (self.action is None) == (self.call is None) and (self.call or self.turn is None):
            raise ValueError("give an action or a call, or else only the turn that could not be parsed")
        return self


class ClaimStepReply(StepReply):
    text: str = Field(description="The result as text for a model.")
    status: Status = Field(description="The evaluation's. Unless it is `running`, the claim is over.")


class EndClaim(Record):
    reason: Literal["ended_by_caller", "context_overflow", "errored"] = "ended_by_caller"
    error: str | None = Field(None, description="What went wrong, kept with the episode.")
    error_code: Literal["caller", "endpoint", "environment", "worker"] = "caller"
    usage: Usage | None = Field(None, description="What was spent since the last step. It counts against the caps.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_usage(self.usage)
        return self
