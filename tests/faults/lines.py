"""REST and the socket over several gateways, retried as the docs say until the answer is certain."""

import asyncio
import json
import time

import aiohttp

from tests.faults.ledger import digest

PATIENCE_SECONDS = 2  # short, so that a paused gateway wakes to requests that were since answered elsewhere
GIVE_UP_SECONDS = 180
INFO = ("explanation", "reward_breakdown", "tool_result", "valid")


class Surprise(Exception):
    """An answer that no fault excuses."""


class Unsure(Exception):
    """The request may or may not have taken effect."""


class Line:
    def __init__(self, http, urls, ledger, rng):
        self.http, self.urls, self.ledger, self.rng = http, urls, ledger, rng

    async def persist(self, attempt, what):
        deadline, patience, pause = time.monotonic() + GIVE_UP_SECONDS, PATIENCE_SECONDS, 0.02
        while True:
            try:
                async with asyncio.timeout(patience):
                    return await attempt()
            except (Unsure, aiohttp.ClientError, OSError) as error:
                if time.monotonic() > deadline:
                    raise Surprise(f"{what} was never answered: {error!r}") from None
                if isinstance(error, TimeoutError):  # or on a busy machine, retries would crowd out the answers
                    patience = min(2 * patience, 16)
            self.ledger.counts["retries"] += 1
            await asyncio.sleep(pause)
            pause = min(2 * pause, 0.4)


class Rest(Line):
    async def call(self, method, path, body=None, *, key=None, excused=()):
        """The reply, or None if it was refused with one of the `excused` codes."""

        async def attempt():
            url, headers = self.rng.choice(self.urls) + path, {"Idempotency-Key": key} if key else {}
            async with self.http.request(method, url, json=body, headers=headers) as response:
                reply = json.loads(await response.read())
            if response.status in (429, 503):
                raise Unsure(reply["detail"])
            if not response.ok and reply["code"] not in excused:
                raise Surprise(f"{method} {path} got {reply}")
            return reply if response.ok else None

        return await self.persist(attempt, f"{method} {path}")


class Socket(Line):
    """Plays one environment's episodes. After any doubt it resumes on a new socket."""

    def __init__(self, http, urls, ledger, rng, env):
        super().__init__(http, urls, ledger, rng)
        self._env, self._socket, self._holds = env, None, None

    async def reset(self, fields):
        async def attempt():
            self.ledger.unheard_resets[fields["agent"]] += 1
            reply = await self._ask({"type": "reset", "data": fields})
            self.ledger.unheard_resets[fields["agent"]] -= 1
            self._holds = reply["id"]
            return reply

        return await self.persist(attempt, "A reset")

    async def step(self, told, number, action):
        async def attempt():
            if self._holds != told.id:
                found = await self._ask({"type": "reset", "data": {"resume": told.id}})
                if found["step"] not in (number - 1, number):
                    raise Surprise(f"{told.id} resumed at step {found['step']}, with {number - 1} acknowledged")
                told.sights.append((found["step"], digest(found["observation"])))
                self.ledger.counts["resumes"] += 1
                self._holds = told.id
            reply = await self._ask({"type": "step", "data": action, "step": number})
            return reply | {"info": {name: reply[name] for name in INFO}}

        return await self.persist(attempt, f"Step {number} of {told.id}")

    async def drop(self):
        socket, self._socket, self._holds = self._socket, None, None
        if socket:
            await socket.close()

    async def _ask(self, frame):
        """The reply, with its metadata beside the observation and not inside it."""
        try:
            if self._socket is None:
                url = f"{self.rng.choice(self.urls)}/envs/{self._env}/ws"
                self._socket = await self.http.ws_connect(url, timeout=aiohttp.ClientWSTimeout(ws_close=0.01))
            await self._socket.send_json(frame)
            message = await self._socket.receive()
            if message.type != aiohttp.WSMsgType.TEXT:
                raise Unsure("the socket closed")
            reply = json.loads(message.data)
            data = reply["data"]
            if reply["type"] == "error":
                passing = data["reason"].endswith("_unavailable") or data["code"] == "CAPACITY_REACHED"
                raise Unsure(data["message"]) if passing else Surprise(f"{frame} got {data}")
        except BaseException:
            await self.drop()
            raise
        data["observation"].pop("metadata", None)
        return data["metadata"] | data
