"""The gateway as a worker calls it, with the lease of the trial that each request is for."""

from collections.abc import Callable

import httpx

from opsgym.api.episodes import EndEpisode, EndReply, EpisodeRecord, NewStep, StepReply
from opsgym.api.evaluations import OpenTrial
from opsgym.client.request import ReplyT
from opsgym.client.transport import no_answer, read_reply
from opsgym.pool import Pool
from opsgym.settings import Settings
from opsgym.validation import ModelT
from opsgym_services.records import Record
from opsgym_services.request_id import REQUEST_ID
from opsgym_storage.sql.trials import Trial

_TIMEOUT_SECONDS = 30


class Gateway:
    """Each request is safe to repeat after `Unavailable`."""

    def __init__(self, settings: Settings) -> None:
        self._url = settings.require("gateway_url")
        self._credential = {"Authorization": f"Bearer {settings.require('worker_token')}"}
        self._pool = Pool(self._url, _TIMEOUT_SECONDS)

    def open_trial(self, trial: Trial, request: OpenTrial) -> EpisodeRecord:
        return self._send(EpisodeRecord, "PUT", f"/internal/trials/{trial.episode_id}", request, trial)

    def step(self, trial: Trial, request: NewStep) -> StepReply:
        return self._send(StepReply, "POST", f"/v1/episodes/{trial.episode_id}/steps", request, trial)

    def end(self, trial: Trial, request: EndEpisode) -> EndReply:
        return self._send(EndReply, "POST", f"/v1/episodes/{trial.episode_id}/end", request, trial)

    def require_ready(self) -> None:
        """Raises `Unavailable` unless the gateway says that it can keep work."""
        self._request(bytes, "GET", "/ready", None, {})

    def _send(self, reply: type[ModelT], method: str, path: str, body: Record, trial: Trial) -> ModelT:
        headers = self._credential | {"Opsgym-Lease": str(trial.lease), "X-Request-Id": REQUEST_ID.get()}
        headers["Opsgym-Project"] = trial.project  # whose share of the gateway the request takes
        return self._request(reply.model_validate_json, method, path, body.model_dump_json(), headers)

    def _request(
        self, read: Callable[[bytes], ReplyT], method: str, path: str, body: str | None, headers: dict[str, str]
    ) -> ReplyT:
        try:
            response = self._pool.request(method, self._url + path, body, headers)
        except httpx.RequestError as error:
            raise no_answer("the gateway", error) from None
        return read_reply("The gateway", response, read)
