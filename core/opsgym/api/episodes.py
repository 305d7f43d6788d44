"""The documents of the REST API's episodes. They are stored in the same shapes."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from opsgym.api.verdicts import Verdict
from opsgym.types import DatasetRow, Ending, ErrorCode, Grade, Info, Json, Progress, Seed, Split
from opsgym_services.records import Record, unset

Label = Annotated[str, Field(min_length=1, max_length=200)]
Tags = Annotated[list[Label], Field(max_length=32), AfterValidator(lambda tags: list(dict.fromkeys(tags)))]
Tokens = Annotated[int, Field(ge=0)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]

MOST_TOKENS = 10**9  # keeps sums of tokens within a 64-bit column
MOST_FORKS = 64
MALFORMED_CALL = "malformed_call"  # the `finish_reason` of a turn that the model's server could not parse
TOKEN_KINDS = ("cached_tokens", "cache_write_tokens", "reasoning_tokens")

CostSource = Literal["provider", "user", "genai-prices", "mixed"]


class Usage(BaseModel):
    """What a model turn cost. A count that the endpoint did not give is null, not 0."""

    prompt_tokens: Tokens | None = None
    completion_tokens: Tokens | None = None
    cached_tokens: Tokens | None = Field(None, description="The part of `prompt_tokens` that was read from a cache.")
    cache_write_tokens: Tokens | None = Field(None, description="The part of `prompt_tokens` that was written to one.")
    reasoning_tokens: Tokens | None = Field(None, description="The part of `completion_tokens` that was reasoning.")
    cost: Amount | None = Field(None, description="In the currency of the model's prices.")
    cost_source: CostSource | None = Field(None, description="Whose prices gave the cost.")
    requests: Tokens | None = Field(None, description="How many requests the model answered.")
    seconds: Amount | None = Field(None, description="How long those took, without retries and waits.")

    def counts(self) -> dict[str, float]:
        """The figures that are known."""
        return {name: each for name, each in vars(self).items() if isinstance(each, int | float)}

    @classmethod
    def total(cls, parts: Iterable[Any]) -> Self:
        """The sum of each count. It is null if any part lacks that count, or if there are no parts.

        Servers leave out a kind of token that a turn did not have, so each of those is summed wherever it is given.
        """
        parts = list(parts)
        given = {name: [each for part in parts if (each := getattr(part, name, None)) is not None] for name in _USAGE}
        sources = set(given.pop("cost_source"))
        sums = {
            name: round(sum(each), 9)
            for name, each in given.items()
            if each and (len(each) == len(parts) or name in TOKEN_KINDS)
        }
        if sources and "cost" in sums:
            sums["cost_source"] = "mixed" if len(sources) > 1 else sources.pop()
        return cls(**sums)


_USAGE = tuple(Usage.model_fields)


def check_usage(usage: Usage | None) -> None:
    if usage and any(count > MOST_TOKENS for count in usage.counts().values()):
        raise ValueError(f"no figure of a turn's usage can exceed {MOST_TOKENS:,}")


def _from_text(turn: Any) -> Any:
    return {"content": turn} if isinstance(turn, str) else turn


class Turn(BaseModel):
    """The model's turn behind a step, as an OpenAI-style assistant message. A string is read as its `content`.

    A worker may add `verbatim`, which has the reasoning as it must be sent back, `server_error`, `logprobs`,
    `token_ids`, `prompt_token_ids` and `dropped`.
    """

    # Those fields are not declared, because callers may have stored values of any type under their names.
    model_config = ConfigDict(extra="allow")

    prompt: list[Json] = Field([], description="The messages that the model was sent since its last turn.")
    content: str | None = None
    tool_calls: list[Json] | None = None
    reasoning: str | None = None
    finish_reason: str | None = None
    continued: bool = Field(False, description="This step runs a further tool call of the turn before.")
    error: str | None = Field(None, description="Why no action could be read from the turn.")
    # Any type is accepted, because a caller may keep a value of its own under this name.
    error_code: Any = Field(
        None, description="Set with `error`: `unparsable_turn`, `cut_off_turn`, or the code of the gateway's refusal."
    )
    views: dict[str, Annotated["ViewTurn", BeforeValidator(_from_text)]] | None = Field(
        None, description="A turn for each private view, given in place of the other fields."
    )

    @model_validator(mode="after")
    def _fill_error_code(self) -> Self:
        if self.error and self.error_code is None:
            self.mark_unreadable(self.error)
        return self

    def mark_unreadable(self, error: str) -> None:
        """Record why no action could be read from this turn."""
        self.error = error
        self.error_code = "cut_off_turn" if self.finish_reason == "length" else "unparsable_turn"


class ViewTurn(Turn):
    """A turn for one private view. The model is sent the first step's system message and this `prompt`, no more."""

    agent: str | None = None
    usage: Usage | None = None


class NewEpisode(Record):
    env: str
    task: str | None = Field(None, description="The environment's first task if omitted.")
    seed: Seed | None = Field(
        None, description="If omitted, 0 at first and then the next, for each key, task and split."
    )
    split: Split = "train"
    dataset: Label | None = Field(None, description="Play the row that `seed` picks from this dataset.")
    options: Json = {}
    config: Json = {}
    agent: Label | None = None
    tags: Tags = []


class NewStep(Record):
    action: Json | None
    step: int | None = Field(None, ge=1, description="The number this action will have. It makes a retry safe.")
    turn: Annotated[Turn | None, BeforeValidator(_from_text, json_schema_input_type=Turn | str | None)] = None
    usage: Usage | None = None
    by: Literal["baseline"] | None = Field(None, description="Set if the baseline chose this action for the agent.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_usage(self.usage)
        if self.action is None and self.turn is None:
            raise ValueError("action may be null only beside the turn that could not be parsed")
        return self


class NewForks(Record):
    step: int | None = Field(None, ge=0, description="How many of the parent's steps to keep. All if omitted.")
    count: int = Field(1, ge=1, le=MOST_FORKS)
    agent: Label | None = Field(None, description="The parent's if omitted, as are the tags.")
    tags: Tags | None = None


class EndEpisode(Record):
    reason: Literal["ended_by_caller", "context_overflow", "errored"] = "ended_by_caller"
    error: str | None = Field(None, description="What went wrong, kept with the episode.")
    error_code: ErrorCode = Field("endpoint", description="For workers. Anyone else's error has the code `caller`.")


class StartReply(BaseModel):
    id: str
    step: int = 0
    observation: Json
    reward: None = None
    done: bool = False


class Forks(BaseModel):
    items: list[StartReply]


class StepReply(BaseModel):
    id: str
    step: int
    observation: Json
    reward: float
    done: bool
    info: Info
    grade: Grade | None
    ending: Ending | None


class EndReply(BaseModel):
    id: str
    step: int
    reward: float = Field(0, description="What the ending added to the return. 0 if a step ended the episode.")
    total_reward: float | None = Field(None, description="The episode's return.")
    done: bool = True
    grade: Grade | None
    ending: Ending | None


class ServiceCall(BaseModel):
    """A call that the environment made to a tool service during a step."""

    service: str
    tool: str
    arguments: Json = Field(description="Without the hidden ones, which the environment took from its state.")
    result: Any = Field(None, description="What the tool returned. Null if it refused the call.")
    error: str | None = Field(None, description="Why the tool refused the call.")


class Step(BaseModel):
    step: int
    action: Json | None
    observation: Json
    reward: float
    done: bool
    info: Info
    turn: Turn | None = None
    usage: Usage | None = None
    by: str | None = None
    service_calls: list[ServiceCall] | None = Field(
        None, description="Null while the episode is live, since results hold hidden state, or if none were recorded."
    )


class EpisodeMetadata(Record):
    """What is fixed when an episode starts."""

    id: str
    project: str
    env: str
    task: str
    split: Split
    seed: int | None = Field(description="Null while the episode is live, since it gives the answers away.")
    version: int
    config: Json
    options: Json
    agent: str | None
    tags: list[str]
    evaluation: str | None = None
    trial: int | None = Field(None, description="Which repeat of this scenario in the evaluation, from 0.")
    label: str | None = Field(None, description="The `episode_id` that an OpenEnv caller gave it.")
    parent: str | None = Field(None, description="The episode that this one is a fork of.")
    parent_step: int | None = Field(None, description="How many of its first steps are the parent's.")
    scenario_key: str | None = Field(None, description="Generates a private scenario. Null while live.")
    dataset_row: DatasetRow | None = Field(None, exclude_if=unset, description="With its labels. Absent while live.")
    secret_id: str | None = Field(None, description="In the private split, the id of the secret that generated it.")
    player: str | None = Field(None, description="The id of the play-only key that started it.")
    created_at: datetime


class EpisodeSummary(Progress, EpisodeMetadata):
    ended_at: datetime | None
    invalid_steps: int
    usage: Usage


class EpisodeRecord(EpisodeSummary):
    first_observation: Json
    steps: list[Step]
    state: Json | None = Field(description="The hidden state at the end. Null while the episode is live.")
    verdicts: list[Verdict] = Field([], description="What judges have said about its prose.")

    def redacted(self) -> Self:
        """The record as a caller may read it. Until the episode ends, that excludes all that gives its answers away."""
        if self.done:
            return self
        steps = [step.model_copy(update={"service_calls": None}) for step in self.steps]
        return self.replace(seed=None, scenario_key=None, dataset_row=None, state=None, steps=steps)
