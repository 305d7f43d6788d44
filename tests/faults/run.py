"""One run: clients play while faults are injected, and then every episode is ended and stored."""

import asyncio
import re
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import aiohttp

from tests.faults import cluster_faults, faults
from tests.faults.clients import BatchClient, Evaluator, RestClient, SocketClient
from tests.faults.ledger import Ledger
from tests.support.api import Api, ok
from tests.support.processes import Process, free_port, wait_for


@contextmanager
def another(stack, name, **variables):
    port = free_port()
    process = stack.process(name, port)
    process.url = f"http://127.0.0.1:{port}"
    process.env |= variables
    try:
        yield process.start().wait_ready()
    finally:
        process.stop()


def play(urls, key, client_types, meanwhile, *, seed, **options):
    """Runs one client of each listed type for as long as `meanwhile(ledger)` takes, and returns the ledger."""
    ledger = Ledger()

    async def everyone():
        headers = {"Authorization": f"Bearer {key}"}
        async with aiohttp.ClientSession(headers=headers, connector=aiohttp.TCPConnector(limit=0)) as http:
            clients = [
                kind(http, urls, ledger, f"{seed}.{place}", **options) for place, kind in enumerate(client_types)
            ]
            side = asyncio.create_task(asyncio.to_thread(meanwhile, ledger))
            await asyncio.gather(*(client.run(side.done) for client in clients))
            await side

    asyncio.run(everyone())
    return ledger


def play_through(stack, key, groups, **options):
    """Play on a deployment with two gateways, and copy Redis's files while the clients are still playing."""
    with another(stack, "gateway") as second:
        processes = {name: second if name == "second gateway" else stack[name] for name in faults.PARTS}
        urls = [stack.bare_url, second.url]
        return _play_through(stack, processes, urls, key, groups, lambda: faults.copy_redis(stack), **options)


def play_through_on_cluster(stack, key, groups, **options):
    with another(stack, "gateway") as second:
        processes = stack.processes | {"second gateway": second, "the cluster": stack.cluster}
        del processes["migrate"]
        return _play_through(stack, processes, [stack.bare_url, second.url], key, groups, lambda: None, **options)


def play_through_locally(server, groups, **options):
    stack = SimpleNamespace(processes={"server": server})
    return _play_through(stack, stack.processes, [server.url], "none", groups, lambda: None, **options)


def _play_through(stack, processes, urls, key, groups, at_end, *, steps, pairs, say=print, **options):
    """Spread the groups of faults over `steps` steps, played by `pairs` clients of each protocol and some batches."""

    def inject_in_turn(ledger):
        for number, group in enumerate([*groups, None], 1):
            due = max(steps * number // (len(groups) + 1), ledger.counts["steps"] + 10)
            wait_for(lambda due=due: ledger.counts["steps"] >= due, f"step {due:,}", timeout=600)
            for name, process in processes.items():
                is_dead = isinstance(process, Process) and process.child.poll() is not None
                assert not is_dead, f"The {name} died by itself:\n{process.log.read_text()[-3000:]}"
            if group:
                say(f"At step {ledger.counts['steps']:,}: {' and '.join(map(str, group))}")
                faults.inject(stack, processes, group, ledger, faults.KINDS | cluster_faults.KINDS)
                ledger.counts["faults"] += len(group)
        at_end()

    clients = [Evaluator, *[RestClient, SocketClient] * pairs, *[BatchClient] * (1 + pairs // 8)]
    return play(urls, key, clients, inject_in_turn, **options)


def flush(stack, key, *, end):
    """Wait until one more episode is stored, and so those before it. Without `end`, the reaper must end it."""
    with Api(stack.url_with(key)) as api:
        last = api.start()
        if end:
            ok(api.post(f"/v1/episodes/{last}/end"))
    wait_for(lambda: stack.sql("SELECT 1 FROM episodes WHERE id = %s", last), "the archiver", timeout=300)


def settle(stack, key, ledger):
    """Have every episode ended and stored, even one that no client knows of. Gives those that Redis still holds."""

    def held():
        return ledger.episodes.keys() & set(re.findall("[0-9a-f]{32}", " ".join(stack.redis_keys())))

    with another(stack, "worker", OPSGYM_IDLE_SECONDS=0.2):
        flush(stack, key, end=False)
        with suppress(AssertionError):
            wait_for(lambda: not held(), "the episodes to leave Redis", pause=0.2)
    return held()


def settle_locally(server, ledger):
    """Restart with so short an idle time that every episode is ended and stored."""
    server.stop()
    server.env["OPSGYM_IDLE_SECONDS"] = 0.2
    with Api(server.ensure_running().url) as api:
        api.wait_stored(api.start())
        with suppress(AssertionError):
            wait_for(lambda: ledger.episodes.keys() <= {each["id"] for each in api.episodes()}, "the reaper", pause=0.2)


def ask_again_after_a_rollback(stack, key, ledger):
    """Every episode is stored by now. Bring back those that were live in the copy, and read, step and end each."""
    stack["worker"].stop()  # or its archiver and reaper would remove them before anyone asks
    faults.roll_redis_back(stack)
    with stack.redis() as client:
        revived = ledger.episodes.keys() & {each.decode() for each in client.zrange("opsgym:live", 0, -1)}
    with Api(stack.url_with(key)) as api:
        wait_for(lambda: api.get("/ready").is_success, "the gateway to reconnect")
        for place, episode in enumerate(sorted(revived)):
            seen = ledger.episodes[episode]
            if place % 3 == 0:
                reply = api.episode(episode)
            elif place % 3 == 1 or not seen.steps:
                reply = ok(api.post(f"/v1/episodes/{episode}/end"))
            else:
                action = seen.steps[-1][1]
                if (stepped := api.step(episode, action)).status_code != 409:  # it may be the stored last step again
                    ledger.step(seen, ok(stepped)["step"], action, stepped.json())
                continue
            seen.endings.append((reply["ending"], reply["grade"]))
    ledger.counts["revived episodes"] = len(revived)
    stack.restore()
