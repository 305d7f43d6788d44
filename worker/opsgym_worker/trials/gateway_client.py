"""The worker's client for the gateway, and the check that the gateway can store a model's reply."""

import logging
import math
import threading
import time
from collections.abc import Callable

import httpx

from opsgym.api.episodes import EndEpisode, EndReply, EpisodeRecord, NewStep, StepReply
from opsgym.api.evaluations import OpenTrial
from opsgym.client.request import ReplyT
from opsgym.client.transport import no_answer, read_reply
from opsgym.errors import OpsgymError
from opsgym.pool import Pool
from opsgym.settings import Settings
from opsgym.validation import ModelT
from opsgym_services.records import Record
from opsgym_services.request_id import REQUEST_ID
from opsgym_storage.sql.trials import Trial
from opsgym_worker.trials.leases import Lease

_TIMEOUT_SECONDS = 30


class GatewayClient:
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
        """Raises `Unavailable` unless the gateway can store steps."""
        self._request(bytes, "GET", "/ready", None, {})

    def _send(self, reply: type[ModelT], method: str, path: str, body: Record, trial: Trial) -> ModelT:
        headers = self._credential | {"Opsgym-Lease": str(trial.lease), "X-Request-Id": REQUEST_ID.get()}
        headers["Opsgym-Project"] = trial.project  # the request counts against this project's share of the gateway
        return self._request(reply.model_validate_json, method, path, body.model_dump_json(), headers)

    def _request(
        self, read: Callable[[bytes], ReplyT], method: str, path: str, body: str | None, headers: dict[str, str]
    ) -> ReplyT:
        try:
            response = self._pool.request(method, self._url + path, body, headers)
        except httpx.RequestError as error:
            raise no_answer("the gateway", error) from None
        return read_reply("The gateway", response, read)


logger = logging.getLogger(__name__)

_REFRESH_SECONDS = 0.25  # after this long, one thread asks the gateway again while the others go on
_FRESH_SECONDS = 0.5  # an older answer is never used, so every thread waits for the new one
_UNRENEWED_SECONDS = 3  # leases are renewed every second, so by now the database has refused this worker's writes


class Readiness:
    """Holds back model requests while their replies could not be stored."""

    def __init__(self, gateway: GatewayClient) -> None:
        self._gateway = gateway
        self._is_ready = True
        self._asked_at = -math.inf
        self._asking = threading.Lock()

    def wait(self, lease: Lease) -> None:
        """Return once this worker can write to the database, and the gateway can keep steps and episodes."""
        while not self._ask() or time.monotonic() - lease.renewed_at > _UNRENEWED_SECONDS:
            lease.wait(_REFRESH_SECONDS)

    def _ask(self) -> bool:
        if self._asking.locked() and time.monotonic() - self._asked_at < _FRESH_SECONDS:
            return self._is_ready
        with self._asking:
            if time.monotonic() - self._asked_at >= _REFRESH_SECONDS:
                try:
                    self._gateway.require_ready()
                except OpsgymError as fault:
                    if self._is_ready:
                        logger.warning("Model requests wait until their replies can be stored: %s", fault)
                    self._is_ready = False
                else:
                    if not self._is_ready:
                        logger.warning("Model requests go on")
                    self._is_ready = True
                self._asked_at = time.monotonic()
            return self._is_ready
