"""The client's methods. Each is written once, as the request that it makes, and serves both clients."""

import math
import string
import uuid
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args
from urllib.parse import quote

import httpx

from opsgym.api import episodes as wire
from opsgym.api.analytics import Aggregates, Deletion, Failures, Leaderboard
from opsgym.api.envs import EnvDetail, EnvList, EnvSummary
from opsgym.api.evaluations import (
    Caps,
    Evaluation,
    EvaluationFilter,
    EvaluationPage,
    Judging,
    NewEvaluation,
    NewJudging,
)
from opsgym.api.history import DeleteQuery, EpisodePage, ExportQuery, GroupQuery, LeaderboardQuery, PageQuery
from opsgym.api.scores import Comparison
from opsgym.choices import Format
from opsgym.client.downloads import Destination
from opsgym.client.request import Call, Sent, with_query
from opsgym.errors import InvalidInput
from opsgym.types import Json, Split
from opsgym.validation import clean, parse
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


_JSON_LINES = ("jsonl", "sft", "dpo")
_FORMATS = {".jsonl": _JSON_LINES, ".ndjson": _JSON_LINES, ".csv": ("csv",)}  # the first is the default
_NO_FORMAT = (".txt", ".out", ".tmp")


class HistoryCalls:
    @Sent
    def episodes(self, /, **filters: Any) -> Call[EpisodePage]:
        """A page of stored episodes, newest first unless `sort` says otherwise. `walk` goes through all pages."""
        return Call(EpisodePage.model_validate_json, "GET", with_query("/v1/episodes", PageQuery, filters))

    @Sent
    def aggregates(self, /, **filters: Any) -> Call[Aggregates]:
        """Scores for each group of episodes. `by` names what to group by, and defaults to task and agent."""
        path = with_query("/v1/aggregates", GroupQuery, filters)
        return Call(Aggregates.model_validate_json, "GET", path, slow=True)

    @Sent
    def failures(self, /, **filters: Any) -> Call[Failures]:
        """Why each group of episodes lost score. It takes what `aggregates` takes."""
        return Call(Failures.model_validate_json, "GET", with_query("/v1/failures", GroupQuery, filters), slow=True)

    @Sent
    def leaderboard(self, /, **filters: Any) -> Call[Leaderboard]:
        """Evaluated agents, ranked on fixed scenarios. `split`, `task`, `seed` and `episodes` choose those."""
        path = with_query("/v1/leaderboard", LeaderboardQuery, filters)
        return Call(Leaderboard.model_validate_json, "GET", path, slow=True)

    @Sent
    def delete_episodes(self, /, **filters: Any) -> Call[Deletion]:
        """Count the episodes that would go, and with `confirm=True` delete them. No filter needs `all=True`."""
        if unset := [name for name, value in filters.items() if value is None or value in ([], ())]:
            detail = (
                f"{unset[0]} has no value. To leave a filter out would delete more, so that must be done on purpose."
            )
            raise InvalidInput("invalid_query", detail)
        return Call(Deletion.model_validate_json, "DELETE", with_query("/v1/episodes", DeleteQuery, filters), slow=True)

    @Sent
    def export(self, to: Destination, /, **filters: Any) -> Call[None]:
        """Write episodes to a path or a binary file, as `format` "jsonl", "csv", "sft" or "dpo".

        A path gets all of them or none. One that ends in .csv gets CSV, and one that names another format is refused.
        """
        if isinstance(to, str | PathLike):
            filters["format"] = _format_for(Path(to), filters.get("format"))
        path = with_query("/v1/export", ExportQuery, filters | {"end_mark": True})
        return Call(lambda _: None, "GET", path, slow=True, into=to)


def _format_for(path: Path, asked: str | None) -> str | None:
    """A file must hold what its name says. An ending with no letter in it, such as a date, says nothing."""
    suffix = path.suffix.lower()
    if suffix in _NO_FORMAT or not any(map(str.isalpha, suffix)):
        return asked
    if suffix not in _FORMATS:
        detail = f"Exports cannot be written as {suffix[:20]}. Name the file .jsonl, or .csv for a spreadsheet."
        raise InvalidInput("unknown_file_type", detail, list(_FORMATS))
    if asked in get_args(Format) and asked not in _FORMATS[suffix]:
        right = ".csv" if asked == "csv" else ".jsonl"
        raise InvalidInput("wrong_file_type", f"The {asked} format does not go in a {suffix} file. Name it {right}.")
    return asked or _FORMATS[suffix][0]


class JudgingCalls:
    @Sent
    def judge(self, evaluation_id: str, /, model: str, *, rubric: str | None = None, **settings: Any) -> Call[Judging]:
        """Queue a judging, or resume the one with this model and rubric text. `settings` are `sampling` and caps."""
        body = parse(NewJudging, {"model": model, "rubric": rubric, **settings}, "request")
        path = f"/v1/evaluations/{quote(evaluation_id, safe='')}/judge"
        return Call(Judging.model_validate_json, "POST", path, body, sparse=True)

    @Sent
    def judging(self, judging_id: str, /) -> Call[Judging]:
        """A judging's status, counts and mean ratings so far."""
        return Call(Judging.model_validate_json, "GET", _judging_path(judging_id))

    @Sent
    def cancel_judging(self, judging_id: str, /) -> Call[Judging]:
        """Stop a judging. Its verdicts so far stay."""
        return Call(Judging.model_validate_json, "POST", f"{_judging_path(judging_id)}/cancel")

    @Sent
    def resume_judging(self, judging_id: str, /, **caps: float | None) -> Call[Judging]:
        """Ask about the episodes that have no ratings yet. A cap replaces the old one, and None lifts it."""
        body = parse(Caps, caps, "request")
        return Call(Judging.model_validate_json, "POST", f"{_judging_path(judging_id)}/resume", body, sparse=True)


def _judging_path(judging_id: str) -> str:
    return f"/v1/judgings/{quote(judging_id, safe='')}"
