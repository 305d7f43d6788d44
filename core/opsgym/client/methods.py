"""The client's methods. Each describes its request, so the sync and async clients share it."""

import math
import string
import uuid
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args
from urllib.parse import quote

from opsgym.api import episodes as api
from opsgym.api.analytics import Aggregates, Deletion, Failures, Leaderboard
from opsgym.api.batches import StartReplies, StepReplies
from opsgym.api.envs import EnvDetail, EnvList, EnvSummary
from opsgym.api.evaluations import (
    Caps,
    Evaluation,
    EvaluationFilter,
    EvaluationPage,
    Judging,
    NewEvaluation,
    NewJudging,
    StopReason,
)
from opsgym.api.history import DeleteQuery, EpisodePage, ExportQuery, GroupQuery, LeaderboardQuery, PageQuery
from opsgym.api.scores import CompareQuery, Comparison
from opsgym.choices import Format
from opsgym.client.batches import Batch
from opsgym.client.datasets import DatasetCalls
from opsgym.client.downloads import Destination
from opsgym.client.request import Call, MultiCall, RequestMethod, with_query
from opsgym.errors import InvalidInput, OpsgymError
from opsgym.types import Json, Split
from opsgym.validation import clean, parse
from opsgym_services.records import Record

Position = api.StartReply | api.StepReply
Episode = str | Position | api.EpisodeSummary


_JSON_LINES = ("jsonl", "atif", "sft", "dpo")
# The formats that each suffix allows. The first is its default.
_FORMATS = {".jsonl": _JSON_LINES, ".ndjson": _JSON_LINES, ".csv": ("csv", "rows"), ".parquet": ("parquet",)}
_NO_FORMAT = (".txt", ".out", ".tmp")


class Calls(DatasetCalls):
    @RequestMethod
    def environments(self) -> Call[list[EnvSummary]]:
        """The server's environments, with their tasks."""
        return Call(lambda body: EnvList.model_validate_json(body).items, "GET", "/v1/envs")

    @RequestMethod
    def environment(self, env: str) -> Call[EnvDetail]:
        """One environment's rules, tools, default config and schemas."""
        return Call(EnvDetail.model_validate_json, "GET", _path("envs", env))

    @RequestMethod
    def start(
        self,
        env: str,
        task: str | None = None,
        *,
        seed: int | None = None,
        split: Split = "train",
        dataset: str | None = None,
        config: Json | None = None,
        options: Json | None = None,
        agent: str | None = None,
        tags: Sequence[str] = (),
    ) -> Call[api.StartReply]:
        """Start an episode. Without a seed, the server uses 0 and then counts up."""
        fields = {"env": env, "task": task, "seed": seed, "split": split, "config": config, "options": options}
        body = _body(api.NewEpisode, **fields, dataset=dataset, agent=agent, tags=tags)
        return Call(api.StartReply.model_validate_json, "POST", "/v1/episodes", body, _idempotency_header())

    @RequestMethod
    def step(
        self,
        after: Position | api.EpisodeSummary,
        /,
        action: Json | None,
        *,
        turn: Json | str | None = None,
        usage: Json | None = None,
    ) -> Call[api.StepReply]:
        """Play the action that follows `after`, the episode's last reply. That numbers the step, so retries are safe.

        None plays an invalid step. `turn` and `usage` store what the model wrote and what that cost.
        """
        body = parse(api.NewStep, clean(_step_fields(after, action, turn, usage), max_text=math.inf), "request")
        return Call(api.StepReply.model_validate_json, "POST", f"{_path('episodes', after)}/steps", body)

    @RequestMethod
    def start_many(
        self, /, env: str, task: str | None = None, *, seeds: Iterable[int | None], **settings: Any
    ) -> MultiCall[list[api.StartReply | OpsgymError]]:
        """`start` for each seed, with the same `settings`. One that fails has its error in place of a reply."""
        shared = _body(api.NewEpisode, env=env, task=task, **settings).model_dump(mode="json", exclude_unset=True)
        key = uuid.uuid4().hex
        items = (shared | {"seed": seed, "idempotency_key": f"{key} {index}"} for index, seed in enumerate(seeds))
        return Batch("/v1/starts", items, lambda body: StartReplies.model_validate_json(body).items)

    @RequestMethod
    def step_many(
        self,
        after: Sequence[Position | api.EpisodeSummary | OpsgymError],
        /,
        actions: Sequence[Json | None],
        *,
        turns: Sequence[Json | str | None] | None = None,
        usages: Sequence[Json | None] | None = None,
    ) -> MultiCall[list[api.StepReply | OpsgymError]]:
        """`step` in each of many episodes. One that fails, now or in `after`, has its error in place of a reply."""
        unset = [None] * len(after)
        columns = {"actions": actions, "turns": turns or unset, "usages": usages or unset}
        for name, column in columns.items():
            if len(column) != len(after):
                raise InvalidInput("invalid_request", f"There are {len(after)} episodes, but {len(column)} {name}.")
        items = (
            last if isinstance(last, OpsgymError) else _step_fields(last, *rest) | {"id": last.id}
            for last, *rest in zip(after, *columns.values(), strict=True)
        )
        return Batch("/v1/steps", items, lambda body: StepReplies.model_validate_json(body).items)

    @RequestMethod
    def end(
        self,
        episode: Episode,
        /,
        *,
        reason: Literal["ended_by_caller", "context_overflow", "errored"] = "ended_by_caller",
        error: str | None = None,
    ) -> Call[api.EndReply]:
        """End an episode unless it is over, and get its grade."""
        body = _body(api.EndEpisode, reason=reason, error=error)
        return Call(api.EndReply.model_validate_json, "POST", f"{_path('episodes', episode)}/end", body)

    @RequestMethod
    def fork(
        self,
        episode: Episode,
        /,
        *,
        step: int | None = None,
        count: int = 1,
        agent: str | None = None,
        tags: Sequence[str] | None = None,
    ) -> Call[list[api.StartReply]]:
        """New live episodes that keep the first `step` steps: by default those up to the reply given, or all."""
        step = episode.step if step is None and isinstance(episode, Position) else step
        body = _body(api.NewForks, step=step, count=count, agent=agent, tags=tags)
        path = f"{_path('episodes', episode)}/forks"
        return Call(lambda text: api.Forks.model_validate_json(text).items, "POST", path, body, _idempotency_header())

    @RequestMethod
    def episode(self, episode: Episode, /) -> Call[api.EpisodeRecord]:
        """An episode with its steps, live or stored."""
        return Call(api.EpisodeRecord.model_validate_json, "GET", _path("episodes", episode))

    @RequestMethod
    def evaluate(
        self,
        /,
        env: str | list[str],
        agent: str | dict[str, str],
        *,
        idempotency_key: str | None = None,
        **settings: Any,
    ) -> Call[Evaluation]:
        """Queue an evaluation of an agent, or of one for each role. `settings` are the request's other fields."""
        body = _body(NewEvaluation, env=env, agent=agent, **settings)
        headers = _idempotency_header(idempotency_key)
        return Call(Evaluation.model_validate_json, "POST", "/v1/evaluations", body, headers, sparse=True)

    @RequestMethod
    def evaluation(self, evaluation_id: str, /) -> Call[Evaluation]:
        """An evaluation's status, counts and scores so far."""
        return Call(Evaluation.model_validate_json, "GET", _path("evaluations", evaluation_id))

    @RequestMethod
    def evaluations(self, /, **filters: Any) -> Call[EvaluationPage]:
        """A page of evaluations, newest first, by `agent`, `status`, `limit` and `cursor`."""
        return Call(EvaluationPage.model_validate_json, "GET", with_query("/v1/evaluations", EvaluationFilter, filters))

    @RequestMethod
    def cancel(
        self, evaluation_id: str, /, error: str | None = None, error_code: str | None = None
    ) -> Call[Evaluation]:
        """Stop an evaluation. Its results are kept, and so is an `error` that says why."""
        body = _body(StopReason, error=error, error_code=error_code)
        return Call(Evaluation.model_validate_json, "POST", f"{_path('evaluations', evaluation_id)}/cancel", body)

    @RequestMethod
    def resume(self, evaluation_id: str, /, **caps: float | None) -> Call[Evaluation]:
        """Run the missing and errored trials. A `token_cap` or `cost_cap` replaces the old one; None removes it."""
        path = f"{_path('evaluations', evaluation_id)}/resume"
        return Call(Evaluation.model_validate_json, "POST", path, parse(Caps, caps, "request"), sparse=True)

    @RequestMethod
    def compare(self, a: str, b: str, *, margin: float | None = None) -> Call[Comparison]:
        """How B differs from A. Each is an evaluation's id, or an agent's name for its newest evaluation.

        With a `margin`, the reply's `gate` says whether B is clearly worse by more than that.
        """
        path = with_query("/v1/compare", CompareQuery, {"a": a, "b": b, "margin": margin})
        return Call(Comparison.model_validate_json, "GET", path)

    @RequestMethod
    def episodes(self, /, **filters: Any) -> Call[EpisodePage]:
        """A page of stored episodes, newest first unless `sort` says otherwise. `walk` goes through all pages."""
        return Call(EpisodePage.model_validate_json, "GET", with_query("/v1/episodes", PageQuery, filters))

    @RequestMethod
    def aggregates(self, /, **filters: Any) -> Call[Aggregates]:
        """Scores for each group of episodes. `by` names what to group by, and defaults to task and agent."""
        path = with_query("/v1/aggregates", GroupQuery, filters)
        return Call(Aggregates.model_validate_json, "GET", path, slow=True)

    @RequestMethod
    def failures(self, /, **filters: Any) -> Call[Failures]:
        """Why each group of episodes lost score. It takes what `aggregates` takes."""
        return Call(Failures.model_validate_json, "GET", with_query("/v1/failures", GroupQuery, filters), slow=True)

    @RequestMethod
    def leaderboard(self, /, **filters: Any) -> Call[Leaderboard]:
        """Evaluated agents, ranked on fixed scenarios. `split`, `task`, `seed` and `episodes` choose those."""
        path = with_query("/v1/leaderboard", LeaderboardQuery, filters)
        return Call(Leaderboard.model_validate_json, "GET", path, slow=True)

    @RequestMethod
    def delete_episodes(self, /, **filters: Any) -> Call[Deletion]:
        """Count the matching episodes, and with `confirm=True` delete them. With no filter, pass `all=True`."""
        if unset := [name for name, value in filters.items() if value is None or value in ([], ())]:
            detail = f"{unset[0]} has no value. Ignoring it would delete more, so give a value or leave it out."
            raise InvalidInput("invalid_query", detail)
        return Call(Deletion.model_validate_json, "DELETE", with_query("/v1/episodes", DeleteQuery, filters), slow=True)

    @RequestMethod
    def export(self, to: Destination, /, **filters: Any) -> Call[None]:
        """Write episodes to a path or a binary file, as `format` "jsonl", "csv", "parquet", "atif", "sft" or "dpo".

        A path gets all of them or none. Its suffix chooses the format, and is refused if it names another.
        """
        if isinstance(to, str | PathLike):
            filters["format"] = _format_for(Path(to), filters.get("format"))
        path = with_query("/v1/export", ExportQuery, filters | {"end_mark": True})
        return Call(lambda _: None, "GET", path, slow=True, into=to)

    @RequestMethod
    def judge(self, evaluation_id: str, /, model: str, *, rubric: str | None = None, **settings: Any) -> Call[Judging]:
        """Queue a judging, or resume the one with this model and rubric text. `settings` are `sampling` and caps."""
        body = parse(NewJudging, {"model": model, "rubric": rubric, **settings}, "request")
        path = f"{_path('evaluations', evaluation_id)}/judge"
        return Call(Judging.model_validate_json, "POST", path, body, sparse=True)

    @RequestMethod
    def judging(self, judging_id: str, /) -> Call[Judging]:
        """A judging's status, counts and mean ratings so far."""
        return Call(Judging.model_validate_json, "GET", _path("judgings", judging_id))

    @RequestMethod
    def cancel_judging(self, judging_id: str, /) -> Call[Judging]:
        """Stop a judging. Its verdicts are kept."""
        return Call(Judging.model_validate_json, "POST", f"{_path('judgings', judging_id)}/cancel")

    @RequestMethod
    def resume_judging(self, judging_id: str, /, **caps: float | None) -> Call[Judging]:
        """Rate the episodes that have no ratings yet. A cap replaces the old one; None removes it."""
        body = parse(Caps, caps, "request")
        return Call(Judging.model_validate_json, "POST", f"{_path('judgings', judging_id)}/resume", body, sparse=True)


def _body(model: type[Record], **fields: Any) -> Record:
    """Text length is not checked here, because the server's limit may be higher than the default."""
    given = {name: value for name, value in fields.items() if value is not None}
    return parse(model, clean(given, max_text=math.inf), "request")


def _step_fields(
    after: Position | api.EpisodeSummary, action: Json | None, turn: Json | str | None, usage: Json | None
) -> Json:
    if not isinstance(after, Position | api.EpisodeSummary):
        detail = (
            f"step takes the episode's last reply, from start, step or fork, and not a {type(after).__name__}. "
            "With only an id, pass client.episode(id)."
        )
        raise InvalidInput("invalid_request", detail)
    fields: Json = {"action": action, "step": 1 + (after.step if isinstance(after, Position) else after.step_count)}
    if turn is not None or action is None:
        fields["turn"] = {} if turn is None else turn
    if usage is not None:
        fields["usage"] = usage
    return fields


def _path(collection: str, item: Episode) -> str:
    return f"/v1/{collection}/{quote(item if isinstance(item, str) else item.id, safe='')}"


def _idempotency_header(key: str | None = None) -> dict[str, str]:
    return {"Idempotency-Key": quote(key or uuid.uuid4().hex, safe=string.punctuation)}


def _format_for(path: Path, asked: str | None) -> str | None:
    """The format must match the file's suffix. A suffix with no letter, such as a date, allows any format."""
    suffix = path.suffix.lower()
    if suffix in _NO_FORMAT or not any(map(str.isalpha, suffix)):
        return asked
    if suffix not in _FORMATS:
        detail = f"Exports cannot be written as {suffix[:20]}. Name the file .jsonl, .parquet, or .csv for Excel."
        raise InvalidInput("unknown_file_type", detail, list(_FORMATS))
    if asked in get_args(Format) and asked not in _FORMATS[suffix]:
        right = next(each for each, formats in _FORMATS.items() if asked in formats)
        raise InvalidInput("wrong_file_type", f"The {asked} format does not go in a {suffix} file. Name it {right}.")
    return asked or _FORMATS[suffix][0]
