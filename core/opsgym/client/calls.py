"""The client's methods. Each is written once, as the call that it makes, and serves both clients."""

import math
import string
import uuid
from collections.abc import Sequence
from typing import Any, Literal
from urllib.parse import quote

import httpx

from opsgym.client.call import Call, Sent, with_query
from opsgym.errors import InvalidInput
from opsgym.types import Json, Split
from opsgym.validation import clean, parse
from opsgym.wire import episodes as wire
from opsgym.wire.envs import EnvDetail, EnvList, EnvSummary
from opsgym.wire.evaluations import Caps, Evaluation, EvaluationFilter, EvaluationPage, NewEvaluation
from opsgym.wire.scores import Comparison
from opsgym_services.records import Record

Position = wire.StartReply | wire.StepReply
Episode = str | Position | wire.EpisodeSummary


class Calls:
    @Sent
    def environments(self) -> Call[list[EnvSummary]]:
        """The server's environments, with their tasks."""
        return Call(lambda body: EnvList.model_validate_json(body).items, "GET", "/v1/envs")

    @Sent
    def environment(self, env: str) -> Call[EnvDetail]:
        """One environment's rules, tools, default config and schemas."""
        return Call(EnvDetail.model_validate_json, "GET", f"/v1/envs/{quote(env, safe='')}")

    @Sent
    def start(
        self,
        env: str,
        task: str | None = None,
        *,
        seed: int | None = None,
        split: Split = "train",
        config: Json | None = None,
        options: Json | None = None,
        agent: str | None = None,
        tags: Sequence[str] = (),
    ) -> Call[wire.StartReply]:
        """Start an episode. With no seed: 0 at first, then the next one."""
        fields = {"env": env, "task": task, "seed": seed, "split": split, "config": config, "options": options}
        body = _body(wire.NewEpisode, **fields, agent=agent, tags=tags)
        return Call(wire.StartReply.model_validate_json, "POST", "/v1/episodes", body, _once())

    @Sent
    def step(
        self,
        after: Position | wire.EpisodeSummary,
        /,
        action: Json | None,
        *,
        turn: Json | str | None = None,
        usage: Json | None = None,
    ) -> Call[wire.StepReply]:
        """Play the action that follows `after`, the episode's last reply. That numbers it, so it applies once.

        None plays an invalid step. `turn` and `usage` store what the model wrote and what that cost.
        """
        if not isinstance(after, Position | wire.EpisodeSummary):
            detail = (
                f"step takes the episode's last reply, from start, step or fork, and not a {type(after).__name__}. "
                "With only an id, pass client.episode(id)."
            )
            raise InvalidInput("invalid_request", detail)
        number = 1 + (after.step_count if isinstance(after, wire.EpisodeSummary) else after.step)
        turn = {} if action is None and turn is None else turn
        fields = {"action": action, "step": number, "turn": turn, "usage": usage}
        body = parse(wire.NewStep, clean(fields, max_text=math.inf), "request")
        return Call(wire.StepReply.model_validate_json, "POST", f"{_path(after)}/steps", body)

    @Sent
    def end(
        self,
        episode: Episode,
        /,
        *,
        reason: Literal["ended_by_caller", "context_overflow", "errored"] = "ended_by_caller",
        error: str | None = None,
    ) -> Call[wire.EndReply]:
        """End an episode unless it is over, and get its grade."""
        body = _body(wire.EndEpisode, reason=reason, error=error)
        return Call(wire.EndReply.model_validate_json, "POST", f"{_path(episode)}/end", body)

    @Sent
    def fork(
        self,
        episode: Episode,
        /,
        *,
        step: int | None = None,
        count: int = 1,
        agent: str | None = None,
        tags: Sequence[str] | None = None,
    ) -> Call[list[wire.StartReply]]:
        """New live episodes that keep the first `step` steps: by default those up to the reply given, or all."""
        step = episode.step if step is None and isinstance(episode, Position) else step
        body = _body(wire.NewForks, step=step, count=count, agent=agent, tags=tags)
        return Call(
            lambda text: wire.Forks.model_validate_json(text).items, "POST", f"{_path(episode)}/forks", body, _once()
        )

    @Sent
    def episode(self, episode: Episode, /) -> Call[wire.EpisodeRecord]:
        """An episode with its steps, live or stored."""
        return Call(wire.EpisodeRecord.model_validate_json, "GET", _path(episode))

    @Sent
    def evaluate(
        self,
        /,
        env: str | list[str],
        agent: str | dict[str, str],
        *,
        idempotency_key: str | None = None,
        **settings: Any,
    ) -> Call[Evaluation]:
        """Queue an evaluation of an agent, or of one for each role. `settings` are POST /v1/evaluations' others."""
        body = _body(NewEvaluation, env=env, agent=agent, **settings)
        return Call(Evaluation.model_validate_json, "POST", "/v1/evaluations", body, _once(idempotency_key))

    @Sent
    def evaluation(self, evaluation_id: str, /) -> Call[Evaluation]:
        """An evaluation's status, counts and scores so far."""
        return Call(Evaluation.model_validate_json, "GET", _evaluation_path(evaluation_id))

    @Sent
    def evaluations(self, /, **filters: Any) -> Call[EvaluationPage]:
        """A page of evaluations, newest first, by `agent`, `status`, `limit` and `cursor`."""
        return Call(EvaluationPage.model_validate_json, "GET", with_query("/v1/evaluations", EvaluationFilter, filters))

    @Sent
    def cancel(self, evaluation_id: str, /) -> Call[Evaluation]:
        """Stop an evaluation. Its results so far stay."""
        return Call(Evaluation.model_validate_json, "POST", f"{_evaluation_path(evaluation_id)}/cancel")

    @Sent
    def resume(self, evaluation_id: str, /, **caps: float | None) -> Call[Evaluation]:
        """Run its missing and errored trials. A `token_cap` or `cost_cap` replaces the old one, and None lifts it."""
        path = f"{_evaluation_path(evaluation_id)}/resume"
        return Call(Evaluation.model_validate_json, "POST", path, parse(Caps, caps, "request"), sparse=True)

    @Sent
    def compare(self, a: str, b: str) -> Call[Comparison]:
        """How B differs from A. Each is an evaluation's id, or an agent for its newest evaluation."""
        return Call(Comparison.model_validate_json, "GET", f"/v1/compare?{httpx.QueryParams(a=a, b=b)}")


def _body(model: type[Record], **fields: Any) -> Record:
    """The server holds text to its own limit, which may be higher than the default."""
    given = {name: value for name, value in fields.items() if value is not None}
    return parse(model, clean(given, max_text=math.inf), "request")


def _path(episode: Episode) -> str:
    return f"/v1/episodes/{quote(episode if isinstance(episode, str) else episode.id, safe='')}"


def _evaluation_path(evaluation_id: str) -> str:
    return f"/v1/evaluations/{quote(evaluation_id, safe='')}"


def _once(key: str | None = None) -> dict[str, str]:
    return {"Idempotency-Key": quote(key or uuid.uuid4().hex, safe=string.punctuation)}
