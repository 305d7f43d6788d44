"""Seeded clients that play one episode after another, and record every reply."""

import asyncio
import itertools
from random import Random

from opsgym.api.evaluations import ACTIVE
from tests.faults.scripts import SPLIT
from tests.faults.transports import Batches, Rest, Socket, UnexpectedReply

EVALUATION = {"env": "logistics", "agent": "baseline", "episodes": 4}
BATCH_SIZE = 12


class Client:
    """`race_chance` is the chance that a request races a copy of itself, and again that it races another."""

    def __init__(self, http, urls, ledger, seed, scripts, *, race_chance, think_seconds):
        self.ledger, self.scripts, self.race_chance, self.think_seconds = ledger, scripts, race_chance, think_seconds
        # Retries draw from a generator of their own, so that their timing does not change what is played.
        self.rng, self.transport = Random(seed), (http, urls, ledger, Random(f"{seed} routes"))
        self.rest = Rest(*self.transport)
        self.names = (f"{ledger.run} {seed} {number}" for number in itertools.count())

    async def run(self, is_over):
        while not is_over():
            try:
                await self.play(self.rng.choice(self.scripts))
            except UnexpectedReply as error:
                self.ledger.unexpected.append(str(error))

    def maybe(self, times=1):
        return self.rng.random() < times * self.race_chance

    def opening(self, script):
        _, task, seed = script.scenario
        return {"task": task, "seed": seed, "split": SPLIT, "agent": next(self.names)}

    async def end(self, seen):
        reply = await self.rest.call("POST", f"/v1/episodes/{seen.id}/end")
        seen.endings.append((reply["ending"], reply["grade"]))

    async def race(self, *requests):
        """Sends the requests at once, and waits for all of them even if one fails."""
        self.ledger.counts["races"] += len(requests) > 1
        results = await asyncio.gather(*requests, return_exceptions=True)
        for failure in (each for each in results if isinstance(each, BaseException)):
            raise failure
        return results


class RestClient(Client):
    async def play(self, script):
        body = self.opening(script) | {"env": script.scenario[0]}
        replies = await self.create("/v1/episodes", body)
        [seen, *_] = [self.ledger.open(each["id"], script.scenario, each["observation"]) for each in replies]
        await self.finish(seen, script.actions)
        if seen.step_count and self.maybe(2):  # by now its parent may be in either store
            await self.fork(seen, self.rng.randrange(seen.step_count), script.actions)

    async def create(self, path, body):
        copies = 1 + self.maybe(2)
        replies = await self.race(*(self.rest.call("POST", path, body, key=body["agent"]) for _ in range(copies)))
        if replies[0] != replies[-1]:
            raise UnexpectedReply(f"Two requests to {path} with the key {body['agent']} got different answers")
        return replies

    async def fork(self, parent, kept, actions):
        body = {"step": kept, "count": self.rng.randint(1, 2), "agent": next(self.names)}
        [reply, *_] = await self.create(f"/v1/episodes/{parent.id}/forks", body)
        forks = [
            self.ledger.open(each["id"], parent.scenario, each["observation"], parent, kept) for each in reply["items"]
        ]
        self.ledger.counts["forks"] += len(forks)
        for seen in forks:
            await self.finish(seen, actions)

    async def finish(self, seen, actions):
        leaves_at = self.rng.randrange(len(actions)) if self.maybe() else None
        forks_at = self.rng.randrange(len(actions)) if not seen.parent and self.maybe() else None
        for index in range(seen.step_count, len(actions)):
            if index == forks_at:
                await self.fork(seen, index, actions)
            if index == leaves_at:
                if self.rng.random() < 0.5:  # otherwise the client just stops, and the reaper has to end the episode
                    await self.race(self.step(seen, index + 1, actions[index], "episode_over"), self.end(seen))
                return
            await self.contested_step(seen, index + 1, actions)
            if seen.endings:
                return
            await asyncio.sleep(self.think_seconds)
        await self.end(seen)

    async def contested_step(self, seen, number, actions):
        sent = [actions[number - 1]] * (1 + self.maybe()) + [self.rng.choice(actions)] * self.maybe()
        allowed = ["step_taken"] * (sent[0] != sent[-1])
        await self.race(*(self.step(seen, number, action, *allowed) for action in sent))
        if seen.step_count != number:
            raise UnexpectedReply(f"Every action for step {number} of {seen.id} was refused")

    async def step(self, seen, number, action, *allowed):
        body = {"action": action, "step": number}
        if reply := await self.rest.call("POST", f"/v1/episodes/{seen.id}/steps", body, allowed=allowed):
            self.ledger.step(seen, number, action, reply)


class SocketClient(Client):
    async def run(self, is_over):
        self.sockets = {script.scenario[0]: Socket(*self.transport, script.scenario[0]) for script in self.scripts}
        try:
            await super().run(is_over)
        finally:
            for socket in self.sockets.values():
                await socket.drop()

    async def play(self, script):
        socket = self.sockets[script.scenario[0]]
        reply = await socket.reset(self.opening(script))
        seen = self.ledger.open(reply["id"], script.scenario, reply["observation"])
        for number, action in enumerate(script.actions, 1):
            if self.maybe(0.5):
                await socket.drop()
            self.ledger.step(seen, number, action, await socket.step(seen, number, action))
            if seen.endings:
                return
            await asyncio.sleep(self.think_seconds)
        await self.end(seen)


class BatchClient(Client):
    """Plays several episodes in lockstep. A batch may race a copy of itself, which has its items in reverse."""

    async def play(self, script):
        scripts = [script, *self.rng.choices(self.scripts, k=BATCH_SIZE - 1)]
        starts = [self.opening(each) | {"env": each.scenario[0]} for each in scripts]
        started, *copies = await self.send("/v1/starts", [each | {"idempotency_key": each["agent"]} for each in starts])
        if any(each != started for each in copies):
            raise UnexpectedReply(f"Two batches with the key {starts[0]['agent']} got different answers")
        playing = [
            (self.ledger.open(reply["id"], each.scenario, reply["observation"]), each.actions)
            for each, reply in zip(scripts, started, strict=True)
        ]
        for number in itertools.count(1):
            for seen in (seen for seen, actions in playing if len(actions) < number):
                await self.end(seen)
            if not (playing := [(seen, actions) for seen, actions in playing if len(actions) >= number]):
                return
            items = [{"id": seen.id, "action": actions[number - 1], "step": number} for seen, actions in playing]
            for replies in await self.send("/v1/steps", items):
                for (seen, actions), reply in zip(playing, replies, strict=True):
                    self.ledger.step(seen, number, actions[number - 1], reply)
            playing = [(seen, actions) for seen, actions in playing if not seen.endings]
            await asyncio.sleep(self.think_seconds * BATCH_SIZE / 3)

    async def send(self, path, items):
        """The replies to each copy that was sent, in the order of `items`."""
        orders = [1, -1][: 1 + self.maybe(2)]
        copies = await self.race(*(Batches(*self.transport).send(path, items[::order]) for order in orders))
        return [replies[::order] for replies, order in zip(copies, orders, strict=True)]


class Evaluator(Client):
    """Keeps the worker busy, with one small evaluation after another."""

    async def play(self, script):
        body = EVALUATION | {"seed": self.rng.randrange(1000), "tags": [self.ledger.run]}
        found = await self.rest.call("POST", "/v1/evaluations", body, key=next(self.names))
        try:
            async with asyncio.timeout(240):
                while found["status"] in ACTIVE:
                    await asyncio.sleep(0.5)
                    found = await self.rest.call("GET", f"/v1/evaluations/{found['id']}")
        except TimeoutError:
            raise UnexpectedReply(f"Evaluation {found['id']} is stuck at {found['counts']}") from None
        self.ledger.evaluations[found["id"]] = found
