"""Steps a second with 256 sessions, and the time of a step with one."""

import statistics
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import Any

from benchmarks.speed.load import Connect, Player, Run, drive, flat_out, spread
from benchmarks.speed.scripts import scripts
from benchmarks.speed.servers import Server, backlog, rival, settle
from benchmarks.speed.sessions import Rest, rest, socket
from benchmarks.stack import deployment

Contestants = dict[str, tuple[Server, Connect, Player]]


async def rates(rounds: int, seconds: float) -> None:
    with ExitStack() as servers:
        stack = servers.enter_context(deployment())
        ours, bare = Server.of(stack), servers.enter_context(rival("bare"))
        await _give_reply(ours, bare)
        contestants = _sockets(ours, servers) | {
            "opsgym, REST": (ours, rest, flat_out),
            "Bare route, returning a dict": (bare, rest, partial(_repeat, "/document")),
            "Bare route, returning bytes": (bare, rest, partial(_repeat, "/encoded")),
        }
        runs, waiting = await _alternate(stack, contestants, 256, rounds, seconds)
        stored = stack.sql("SELECT count(*) FILTER (WHERE success), count(*) FROM episodes")[0]
        size = stack.sql("SELECT pg_total_relation_size('episodes') + pg_total_relation_size('marks')")[0][0]
    for name, own in runs.items():
        cpu = {process: statistics.median(run.cpu[process] for run in own) for process in own[0].cpu}
        print(f"{name}: {spread([run.rate for run in own])} steps/s")
        print("    µs of CPU a step:", ", ".join(f"{process} {cost:.0f}" for process, cost in cpu.items()))
    print(f"The outbox held at most {waiting:,} episodes. Of {stored[1]:,} stored, {stored[0]:,} are successes.")
    print(f"Each takes {size / stored[1] / 1024:.1f} KB of Postgres's disk.")


async def alone(rounds: int, seconds: float) -> None:
    with ExitStack() as servers:
        stack = servers.enter_context(deployment())
        ours = Server.of(stack)
        contestants = _sockets(ours, servers) | {"opsgym, REST": (ours, rest, flat_out)}
        runs, _ = await _alternate(stack, contestants, 1, rounds, seconds / 4)
    for name, own in runs.items():
        print(f"{name}: median step {spread([run.milliseconds(50) for run in own], 3)} ms")


def _sockets(ours: Server, servers: ExitStack) -> Contestants:
    return {
        "OpenEnv, usual": (servers.enter_context(rival("usual")), socket, flat_out),
        "OpenEnv, fastest": (servers.enter_context(rival("fastest")), socket, flat_out),
        "opsgym, WebSocket": (ours, socket, flat_out),
    }


async def _alternate(
    stack: Any, contestants: Contestants, sessions: int, rounds: int, seconds: float
) -> tuple[dict[str, list[Run]], int]:
    """Each one's runs, and the longest that the outbox was."""
    runs, redis, lengths = defaultdict(list), stack.redis(), [0]
    for _ in range(rounds):
        for name, contestant in contestants.items():
            runs[name].append(await drive(*contestant, sessions, seconds, watch=lambda: lengths.append(backlog(redis))))
            settle(stack)
    return runs, max(lengths)


async def _give_reply(ours: Server, bare: Server) -> None:
    """Of an episode's five replies, the one of median size."""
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
