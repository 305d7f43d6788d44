"""REST and the socket over several gateways, retried as the docs say until the answer is certain."""

import asyncio
import json
import time

import aiohttp

from tests.faults.ledger import digest

TIMEOUT_SECONDS = 2  # short, so that a paused gateway resumes with requests that another has since answered
GIVE_UP_SECONDS = 180
INFO = ("explanation", "reward_breakdown", "tool_result", "valid")


class UnexpectedReply(Exception):
    """A reply that no injected fault explains."""


class OutcomeUnknown(Exception):
    """The request may or may not have taken effect."""


class Transport:
    def __init__(self, http, urls, ledger, rng):
        self.http, self.urls, self.ledger, self.rng = http, urls, ledger, rng

    async def retry(self, attempt, what):
        deadline, timeout, pause = time.monotonic() + GIVE_UP_SECONDS, TIMEOUT_SECONDS, 0.02
        while True:
            try:
                async with asyncio.timeout(timeout):
                    return await attempt()
            except (OutcomeUnknown, aiohttp.ClientError, OSError) as error:
                if time.monotonic() > deadline:
                    raise UnexpectedReply(f"{what} was never answered: {error!r}") from None
                if isinstance(error, TimeoutError):  # otherwise retries could overload a busy machine
                    timeout = min(2 * timeout, 16)
            self.ledger.counts["retries"] += 1
            await asyncio.sleep(pause)
            pause = min(2 * pause, 0.4)


class Rest(Transport):
    async def call(self, method, path, body=None, **options):
        return await self.retry(lambda: self.attempt(method, path, body, **options), f"{method} {path}")

    async def attempt(self, method, path, body, *, key=None, allowed=()):
        """The reply, or None if it was refused with one of the `allowed` codes."""
        url, headers = self.rng.choice(self.urls) + path, {"Idempotency-Key": key} if key else {}
        async with self.http.request(method, url, json=body, headers=headers) as response:
            reply = json.loads(await response.read())
        if response.status in (429, 503):
            raise OutcomeUnknown(reply["detail"])
        if not response.ok and reply["code"] not in allowed:
            raise UnexpectedReply(f"{method} {path} got {reply}")
        return reply if response.ok else None


class Batches(Rest):
    async def send(self, path, items):
        """Each item's reply. Only the items with no certain answer are sent again."""
        replies = [None] * len(items)

        async def attempt():
            places = [place for place, reply in enumerate(replies) if reply is None]
            answer = await self.attempt("POST", path, {"items": [items[place] for place in places]})
            for place, reply in zip(places, answer["items"], strict=True):
                if "code" not in reply:
                    replies[place] = reply
                elif reply["status"] not in (429, 503):
                    raise UnexpectedReply(f"{items[place]} in {path} got {reply}")
            if None in replies:
                raise OutcomeUnknown(f"{replies.count(None)} items were refused")

        await self.retry(attempt, f"A batch for {path}")
        self.ledger.counts["batches"] += 1
        return replies


class Socket(Transport):
    """Plays one environment's episodes. After an unknown outcome, it resumes on a new socket."""

    def __init__(self, http, urls, ledger, rng, env):
        super().__init__(http, urls, ledger, rng)
        self._env, self._socket, self._holds = env, None, None

    async def reset(self, fields):
        async def attempt():
            self.ledger.unanswered_resets[fields["agent"]] += 1
            reply = await self._ask({"type": "reset", "data": fields})
            self.ledger.unanswered_resets[fields["agent"]] -= 1
            self._holds = reply["id"]
            return reply

        return await self.retry(attempt, "A reset")

    async def step(self, seen, number, action):
        async def attempt():
            if self._holds != seen.id:
                found = await self._ask({"type": "reset", "data": {"resume": seen.id}})
                if found["step"] not in (number - 1, number):
                    raise UnexpectedReply(f"{seen.id} resumed at step {found['step']}, with {number - 1} acknowledged")
                seen.observations.append((found["step"], digest(found["observation"])))
                self.ledger.counts["resumes"] += 1
                self._holds = seen.id
            reply = await self._ask({"type": "step", "data": action, "step": number})
            return reply | {"info": {name: reply[name] for name in INFO}}

        return await self.retry(attempt, f"Step {number} of {seen.id}")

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
                raise OutcomeUnknown("the socket closed")
            reply = json.loads(message.data)
            data = reply["data"]
            if reply["type"] == "error":
                temporary = data["reason"].endswith("_unavailable") or data["code"] == "CAPACITY_REACHED"
                raise OutcomeUnknown(data["message"]) if temporary else UnexpectedReply(f"{frame} got {data}")
        except BaseException:
            await self.drop()
            raise
        data["observation"].pop("metadata", None)
        return data["metadata"] | data
