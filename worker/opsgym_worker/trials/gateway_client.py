"""The worker's client for the gateway, and the check that the gateway can store a model's reply."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress

import aiohttp
import httpx

from opsgym.api.episodes import EndEpisode, EndReply, EpisodeRecord, NewStep, StepReply
from opsgym.api.evaluations import OpenTrial
from opsgym.client.request import ReplyT
from opsgym.client.transport import read_reply
from opsgym.errors import OpsgymError, Unavailable
from opsgym.providers.network import proxy_for
from opsgym.settings import Settings
from opsgym.validation import ModelT
from opsgym_services import tracing
from opsgym_services.records import Record
from opsgym_services.request_id import REQUEST_ID
from opsgym_storage.sql.trials import Trial

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 30
_KEEP_ALIVE_SECONDS = 4  # shorter than that of any proxy on the way
_REQUESTS_AT_ONCE = 128  # for each project. The gateway batches no more than this, so more would only wait there.
_FRESH_SECONDS = 0.25  # after this long, /ready is asked again in the background
_STALE_SECONDS = 0.5  # an older answer is never used


class GatewayClient:
    """Each request is safe to repeat after `Unavailable`."""

    def __init__(self, settings: Settings) -> None:
        self._url = settings.require("gateway_url")
        self._credential = {"Authorization": f"Bearer {settings.require('worker_token')}"}
        self._slots = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(_REQUESTS_AT_ONCE))
        self._proxy = proxy_for(self._url)
        ssl = httpx.create_ssl_context() if self._url.startswith("https") else True
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=ssl),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS),
            headers={"Content-Type": "application/json"},
        )

    async def close(self) -> None:
        await self._session.close()

    async def open_trial(self, trial: Trial, request: OpenTrial) -> EpisodeRecord:
        return await self._send(EpisodeRecord, "PUT", f"/internal/trials/{trial.episode_id}", request, trial)

    async def step(self, trial: Trial, request: NewStep) -> StepReply:
        return await self._send(StepReply, "POST", f"/v1/episodes/{trial.episode_id}/steps", request, trial)

    async def end(self, trial: Trial, request: EndEpisode) -> EndReply:
        return await self._send(EndReply, "POST", f"/v1/episodes/{trial.episode_id}/end", request, trial)

    async def require_ready(self) -> None:
        """Raises `Unavailable` unless the gateway can store steps."""
        await self._request(bytes, "GET", "/ready", None, {})

    async def _send(self, reply: type[ModelT], method: str, path: str, body: Record, trial: Trial) -> ModelT:
        headers = self._credential | {"Opsgym-Lease": str(trial.lease), "X-Request-Id": REQUEST_ID.get()}
        headers["Opsgym-Project"] = trial.project  # the request counts against this project's share of the gateway
        headers |= tracing.context()
        async with self._slots[trial.project]:
            return await self._request(reply.model_validate_json, method, path, body.model_dump_json(), headers)

    async def _request(
        self, read: Callable[[bytes], ReplyT], method: str, path: str, body: str | None, headers: dict[str, str]
    ) -> ReplyT:
        try:
            async with self._session.request(
                method, self._url + path, data=body, headers=headers, proxy=self._proxy, allow_redirects=False
            ) as response:
                content = await response.read()
        except (TimeoutError, aiohttp.ClientError) as error:
            # The text of a ClientResponseError would repeat the request's headers.
            cause = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
            raise Unavailable("no_server", f"No answer from the gateway: {cause or type(error).__name__}") from None
        if response.status == 200:
            with suppress(ValueError):  # read_reply then words the error
                return read(content)
        return read_reply("The gateway", httpx.Response(response.status, content=content), read)


class Readiness:
    """Holds back model requests while their replies could not be stored."""

    def __init__(self, require_ready: Callable[[], Awaitable[None]], are_leases_confirmed: Callable[[], bool]) -> None:
        self._require_ready = require_ready
        self._are_leases_confirmed = are_leases_confirmed
        self._is_ready = True
        self._answered_at = -math.inf
        self._asking: asyncio.Task[None] | None = None

    async def is_ready(self) -> bool:
        """True if this worker can write to the database, and the gateway can keep steps and episodes."""
        if self._age() >= _FRESH_SECONDS:
            if self._asking is None or self._asking.done():
                self._asking = asyncio.create_task(self._ask())
            if self._age() >= _STALE_SECONDS:
                await asyncio.wait([self._asking], timeout=_STALE_SECONDS)
        return self._is_ready and self._age() < _STALE_SECONDS and self._are_leases_confirmed()

    def _age(self) -> float:
        return time.monotonic() - self._answered_at

    async def _ask(self) -> None:
        try:
            await self._require_ready()
        except OpsgymError as fault:
            if self._is_ready:
                logger.warning("Model requests wait until their replies can be stored: %s", fault)
            self._is_ready = False
        else:
            if not self._is_ready:
                logger.warning("Model requests go on")
            self._is_ready = True
        self._answered_at = time.monotonic()
