"""Seeded clients that play one episode after another, and write down all that they are told."""

import asyncio
import itertools
from random import Random

from opsgym.api.evaluations import ACTIVE
from tests.faults.lines import Rest, Socket, Surprise
from tests.faults.repertoire import SPLIT

EVALUATION = {"env": "logistics", "agent": "baseline", "episodes": 4}


class Client:
    """`mischief` is the chance that a request races a copy of itself, and again that it races another."""

    def __init__(self, http, urls, ledger, seed, pieces, *, mischief, think):
        self.ledger, self.pieces, self.mischief, self.think = ledger, pieces, mischief, think
        # Retries draw from a generator of their own, so that their timing does not change what is played.
        self.rng, self.line = Random(seed), (http, urls, ledger, Random(f"{seed} routes"))
        self.rest = Rest(*self.line)
        self.names = (f"{ledger.run} {seed} {number}" for number in itertools.count())

    async def run(self, is_over):
        while not is_over():
            try:
                await self.play(self.rng.choice(self.pieces))
            except Surprise as surprise:
                self.ledger.surprises.append(str(surprise))

    def maybe(self, times=1):
        return self.rng.random() < times * self.mischief

    def opening(self, piece):
        _, task, seed = piece.scenario
        return {"task": task, "seed": seed, "split": SPLIT, "agent": next(self.names)}

    async def end(self, told):
        reply = await self.rest.call("POST", f"/v1/episodes/{told.id}/end")
        told.endings.append((reply["ending"], reply["grade"]))

    async def race(self, *requests):
        """Each is seen through to its answer, whatever became of the others."""
        self.ledger.counts["races"] += len(requests) > 1
        results = await asyncio.gather(*requests, return_exceptions=True)
        for failure in (each for each in results if isinstance(each, BaseException)):
            raise failure
        return results


class RestClient(Client):
    async def play(self, piece):
        body = self.opening(piece) | {"env": piece.scenario[0]}
        replies = await self.create("/v1/episodes", body)
        [told, *_] = [self.ledger.open(each["id"], piece.scenario, each["observation"]) for each in replies]
        await self.finish(told, piece.actions)
        if told.step_count and self.maybe(2):  # by now its parent may be in either store
            await self.fork(told, self.rng.randrange(told.step_count), piece.actions)

    async def create(self, path, body):
        copies = 1 + self.maybe(2)
        replies = await self.race(*(self.rest.call("POST", path, body, key=body["agent"]) for _ in range(copies)))
        if replies[0] != replies[-1]:
            raise Surprise(f"Two requests to {path} with the key {body['agent']} got different answers")
        return replies

    async def fork(self, parent, kept, actions):
        body = {"step": kept, "count": self.rng.randint(1, 2), "agent": next(self.names)}
        [reply, *_] = await self.create(f"/v1/episodes/{parent.id}/forks", body)
        forks = [
            self.ledger.open(each["id"], parent.scenario, each["observation"], parent, kept) for each in reply["items"]
        ]
        self.ledger.counts["forks"] += len(forks)
        for told in forks:
            await self.finish(told, actions)

    async def finish(self, told, actions):
        leaves_at = self.rng.randrange(len(actions)) if self.maybe() else None
        forks_at = self.rng.randrange(len(actions)) if not told.parent and self.maybe() else None
        for index in range(told.step_count, len(actions)):
            if index == forks_at:
                await self.fork(told, index, actions)
            if index == leaves_at:
                if self.rng.random() < 0.5:  # or else it walks away, and the reaper has to end the episode
                    await self.race(self.step(told, index + 1, actions[index], "episode_over"), self.end(told))
                return
            await self.contested_step(told, index + 1, actions)
            if told.endings:
                return
            await asyncio.sleep(self.think)
        await self.end(told)

    async def contested_step(self, told, number, actions):
        sent = [actions[number - 1]] * (1 + self.maybe()) + [self.rng.choice(actions)] * self.maybe()
        excused = ["step_taken"] * (sent[0] != sent[-1])
        await self.race(*(self.step(told, number, action, *excused) for action in sent))
        if told.step_count != number:
            raise Surprise(f"Every action for step {number} of {told.id} was refused")

    async def step(self, told, number, action, *excused):
        body = {"action": action, "step": number}
        if reply := await self.rest.call("POST", f"/v1/episodes/{told.id}/steps", body, excused=excused):
            self.ledger.step(told, number, action, reply)


class SocketClient(Client):
    async def run(self, is_over):
        self.sockets = {piece.scenario[0]: Socket(*self.line, piece.scenario[0]) for piece in self.pieces}
        try:
            await super().run(is_over)
        finally:
            for socket in self.sockets.values():
                await socket.drop()

    async def play(self, piece):
        socket = self.sockets[piece.scenario[0]]
        reply = await socket.reset(self.opening(piece))
        told = self.ledger.open(reply["id"], piece.scenario, reply["observation"])
        for number, action in enumerate(piece.actions, 1):
            if self.maybe(0.5):
                await socket.drop()
            self.ledger.step(told, number, action, await socket.step(told, number, action))
            if told.endings:
                return
            await asyncio.sleep(self.think)
        await self.end(told)


class Evaluator(Client):
    """Keeps the worker in work, with one small evaluation after another."""

    async def play(self, piece):
        body = EVALUATION | {"seed": self.rng.randrange(1000), "tags": [self.ledger.run]}
        found = await self.rest.call("POST", "/v1/evaluations", body, key=next(self.names))
        try:
            async with asyncio.timeout(240):
                while found["status"] in ACTIVE:
                    await asyncio.sleep(0.5)
                    found = await self.rest.call("GET", f"/v1/evaluations/{found['id']}")
        except TimeoutError:
            raise Surprise(f"Evaluation {found['id']} is stuck at {found['counts']}") from None
        self.ledger.evaluations[found["id"]] = found
