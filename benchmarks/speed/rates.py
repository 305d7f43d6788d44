"""Steps a second with 256 episodes at once, and the time of a step with one."""

import statistics
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import Any

from benchmarks.speed.load import BATCH, Connect, Player, Run, drive, in_lockstep, spread, unpaced
from benchmarks.speed.scripts import scripts
from benchmarks.speed.servers import Server, backlog, rival, wait_until_idle
from benchmarks.speed.sessions import Rest, rest, socket
from benchmarks.stack import deployment

Targets = dict[str, tuple[Server, Connect, Player]]

_PEER = "OpenEnv, fastest"


async def rates(rounds: int, seconds: float) -> None:
    with ExitStack() as servers:
        stack = servers.enter_context(deployment())
        ours, bare = Server.of(stack), servers.enter_context(rival("bare"))
        await _give_reply(ours, bare)
        targets = _sockets(ours, servers) | {
            "opsgym, batches": (ours, rest, in_lockstep),
            "opsgym, REST": (ours, rest, unpaced),
            "Bare route, returning a dict": (bare, rest, partial(_repeat, "/document")),
            "Bare route, returning bytes": (bare, rest, partial(_repeat, "/encoded")),
        }
        runs, waiting = await _alternate(stack, targets, BATCH, rounds, seconds)
        stored = stack.sql("SELECT count(*) FILTER (WHERE success), count(*) FROM episodes")[0]
        size = stack.sql("SELECT pg_total_relation_size('episodes') + pg_total_relation_size('marks')")[0][0]
    for name, own in runs.items():
        cpu = {process: statistics.median(run.cpu[process] for run in own) for process in own[0].cpu}
        ratios = [run.rate / peer.rate for run, peer in zip(own, runs[_PEER], strict=True)]
        print(f"{name}: {spread([run.rate for run in own])} steps/s, {spread(ratios, 2)} times OpenEnv's fastest")
        print("    µs of CPU a step:", ", ".join(f"{process} {cost:.0f}" for process, cost in cpu.items()))
    print(f"The outbox held at most {waiting:,} episodes. Of {stored[1]:,} stored, {stored[0]:,} are successes.")
    print(f"Each takes {size / stored[1] / 1024:.1f} KB of Postgres's disk.")


async def alone(rounds: int, seconds: float) -> None:
    with ExitStack() as servers:
        stack = servers.enter_context(deployment())
        ours = Server.of(stack)
        targets = _sockets(ours, servers) | {"opsgym, REST": (ours, rest, unpaced)}
        runs, _ = await _alternate(stack, targets, 1, rounds, seconds / 4)
    for name, own in runs.items():
        print(f"{name}: median step {spread([run.milliseconds(50) for run in own], 3)} ms")


def _sockets(ours: Server, servers: ExitStack) -> Targets:
    return {
        "OpenEnv, usual": (servers.enter_context(rival("usual")), socket, unpaced),
        _PEER: (servers.enter_context(rival("fastest")), socket, unpaced),
        "opsgym, WebSocket": (ours, socket, unpaced),
    }


async def _alternate(
    stack: Any, targets: Targets, sessions: int, rounds: int, seconds: float
) -> tuple[dict[str, list[Run]], int]:
    """Run the targets in turn. Returns each one's runs, and the outbox's greatest length."""
    runs, redis, lengths = defaultdict(list), stack.redis(), [0]
    for _ in range(rounds):
        for name, target in targets.items():
            clients = 1 if target[2] is in_lockstep else sessions  # one client holds the whole batch
            runs[name].append(await drive(*target, clients, seconds, watch=lambda: lengths.append(backlog(redis))))
            wait_until_idle(stack)
    return runs, max(lengths)


async def _give_reply(ours: Server, bare: Server) -> None:
    """Give the bare server the reply to return: of an episode's five replies, the one of median size."""
    seed, moves = scripts()[0]
    async with rest(ours) as playing, rest(bare) as telling:
        await playing.reset(seed)
        replies = [await playing.step(action, number) for number, (action, _) in enumerate(moves, 1)]
        await telling.post("/reply", sorted(replies, key=lambda reply: len(str(reply)))[2])


async def _repeat(path: str, session: Rest, run: Run, index: int) -> None:
    action = scripts()[0].moves[0][0]
    run.ready.set()
    while not run.over:
        await run.timed(session.post(path, {"action": action, "step": 1}))
