"""The REST client that the command line and the worker share. It repeats only what is safe to repeat."""

import uuid
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError
from tenacity import Retrying, retry_if_exception_type, stop_before_delay, wait_random_exponential

from opsgym.errors import BY_STATUS, OpsgymError, Unavailable
from opsgym.http import client_for
from opsgym.wire.episodes import (
    EndEpisode,
    EndReply,
    EpisodeFilter,
    EpisodePage,
    EpisodeRecord,
    NewEpisode,
    NewStep,
    StartReply,
    StepReply,
)
from opsgym.wire.evaluations import Evaluation, NewEvaluation, OpenTrial

ReplyT = TypeVar("ReplyT", bound=BaseModel)


class Client:
    """`patience` is how many seconds a request is repeated for while the server is unavailable."""

    def __init__(self, url: str, *, token: str | None = None, patience: float = 5) -> None:
        self._place = str(httpx.URL(url).copy_with(userinfo=b""))
        self._patience = patience
        self._http = client_for(
            url,
            base_url=url,
            headers={"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {}),
            timeout=30,
        )

    def close(self) -> None:
        self._http.close()

    def start(self, request: NewEpisode) -> StartReply:
        return self._send(StartReply, "POST", "/v1/episodes", request, {"Idempotency-Key": uuid.uuid4().hex})

    def open_trial(self, episode_id: str, request: OpenTrial, lease: int) -> EpisodeRecord:
        return self._send(EpisodeRecord, "PUT", f"/internal/trials/{episode_id}", request, _lease(lease))

    def step(self, episode_id: str, request: NewStep, lease: int | None = None) -> StepReply:
        path = f"/v1/episodes/{episode_id}/steps"
        return self._send(StepReply, "POST", path, request, _lease(lease), repeat=request.step is not None)

    def end(self, episode_id: str, request: EndEpisode, lease: int | None = None) -> EndReply:
        return self._send(EndReply, "POST", f"/v1/episodes/{episode_id}/end", request, _lease(lease))

    def episode(self, episode_id: str) -> EpisodeRecord:
        return self._send(EpisodeRecord, "GET", f"/v1/episodes/{_segment(episode_id)}")

    def episodes(self, query: EpisodeFilter) -> EpisodePage:
        return self._send(EpisodePage, "GET", f"/v1/episodes?{httpx.QueryParams(query.model_dump(exclude_none=True))}")

    def submit(self, request: NewEvaluation) -> Evaluation:
        return self._send(Evaluation, "POST", "/v1/evaluations", request, repeat=False)

    def evaluation(self, evaluation_id: str) -> Evaluation:
        return self._send(Evaluation, "GET", f"/v1/evaluations/{_segment(evaluation_id)}")

    def _send(
        self,
        reply: type[ReplyT],
        method: str,
        path: str,
        body: BaseModel | None = None,
        headers: dict[str, str] | None = None,
        *,
        repeat: bool = True,
    ) -> ReplyT:
        content = body.model_dump_json() if body else None

        def once() -> ReplyT:
            try:
                response = self._http.request(method, path, content=content, headers=headers)
            except httpx.RequestError as error:
                raise Unavailable("no_server", f"No answer from {self._place}: {error}") from None
            try:
                if response.is_success:
                    return reply.model_validate_json(response.content)
                problem: Any = response.json()
                fields = problem["code"], problem["detail"], problem.get("choices")
            except (ValidationError, ValueError, KeyError, TypeError):
                fields = ("bad_reply", f"{self._place} answered {response.status_code}, and not as opsgym does.", None)
            status = 503 if response.status_code in (502, 504) else response.status_code
            raise BY_STATUS.get(status, OpsgymError)(*fields)

        return Retrying(
            retry=retry_if_exception_type(Unavailable),
            stop=stop_before_delay(self._patience if repeat else 0),
            wait=wait_random_exponential(0.05, max=2),
            reraise=True,
        )(once)


def _lease(lease: int | None) -> dict[str, str]:
    return {} if lease is None else {"Opsgym-Lease": str(lease)}


def _segment(text: str) -> str:
    return quote(text, safe="")
