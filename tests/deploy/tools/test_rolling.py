import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import opsgym
from tests.deploy.tools.programs import OPENENV
from tests.deploy.tools.proxy import proxy
from tests.support.processes import answers, free_port, wait_for
from tests.support.solo import Solo

SOLO = Solo("logistics", "shipment_rerouting", policy="reference")


def play_over_rest(url, over, played):
    with opsgym.make("logistics", task=SOLO.rules.task, url=url) as env:
        while not over.is_set():
            env.reset(seed=0)
            played.append([env.step(action)[1] for action in SOLO.actions])


def test_replacing_two_gateways_in_turn_under_load_fails_no_episode(stack, api, tmp_path):
    port, addresses, over, by_rest, output = free_port(), [], threading.Event(), [], tmp_path / "sockets.jsonl"
    with ExitStack() as parts:

        def start(address):
            gateway = stack.process("gateway", port)
            gateway.command[gateway.command.index("--host") + 1], gateway.log = address, tmp_path / f"{address}.log"
            gateway.env["OPSGYM_DRAIN_SECONDS"] = stack.variables("gateway")["OPSGYM_DRAIN_SECONDS"]
            parts.callback(gateway.start().kill)
            addresses.append(address)  # as in Docker, it has its name before it listens
            wait_for(lambda: answers(f"http://{address}:{port}/health"), "a gateway")
            return gateway

        def counts():
            return len(by_rest), output.read_text().count("\n")

        def play_on():
            before = counts()
            wait_for(lambda: all(now > then + 16 for now, then in zip(counts(), before, strict=True)), "more episodes")

        old = {address: start(address) for address in ("127.0.0.2", "127.0.0.3")}
        url = stack.with_key(parts.enter_context(proxy(tmp_path, addresses, port)))
        driver = [OPENENV / "python", Path(__file__).parent / "drivers/steady_play.py"]
        sockets = subprocess.Popen(
            driver, stdin=subprocess.PIPE, stdout=parts.enter_context(output.open("w")), text=True
        )
        parts.callback(sockets.kill)
        job = {"url": f"{url}/envs/logistics", "actions": SOLO.actions}
        print(json.dumps(job | {"reset": {"task": SOLO.rules.task, "seed": 0}}), file=sockets.stdin, flush=True)
        wait_for(lambda: counts()[1], "the stock client to start", timeout=300)
        threads = parts.enter_context(ThreadPoolExecutor(4))
        parts.callback(over.set)
        players = [threads.submit(play_over_rest, url, over, by_rest) for _ in range(4)]

        for (address, gateway), replacement in zip(old.items(), ("127.0.0.4", "127.0.0.5"), strict=True):
            start(replacement)
            play_on()
            gateway.stop()
            addresses.remove(address)
        play_on()
        over.set()
        sockets.stdin.close()
        assert sockets.wait(60) == 0 and [each.result() for each in players] == [None] * 4

    by_socket = [each for each in map(json.loads, output.read_text().splitlines()) if "reset_failed" not in each]
    print(f"{len(by_rest)} over REST, {len(by_socket)} on sockets, {counts()[1] - len(by_socket)} resets repeated")
    assert [each for each in by_socket if each.get("rewards") != SOLO.rewards] == []
    assert [each for each in by_rest if each != SOLO.rewards] == []
    assert all(api.episode(each["id"])["grade"] == SOLO.grade for each in by_socket)
