"""How near one worker comes to an endpoint's ideal rate: python -m benchmarks.worker

The endpoint takes 200 ms and the worker plays 64 trials at once, so the ideal is 320 requests a second. The rate is
that of the whole evaluation, from its submission to its completion.
"""

import argparse
import asyncio
import json
import multiprocessing
import statistics
import time
from typing import Any

from aiohttp import web

import opsgym
from benchmarks.stack import cpu_seconds, deployment, peak_megabytes
from tests.support.model import as_call, competent, completion
from tests.support.processes import free_port

LATENCY, CONCURRENCY = 0.2, 64
TURNS = {"solves": 2, "wanders": 8}  # by model, on order_tracking


def serve_model(port: int) -> None:
    async def complete(request: web.Request) -> web.Response:
        body = await request.json()
        wrong = {"tool": "get_tracking", "parameters": {"order_id": f"ORD-{len(body['messages'])}"}}
        await asyncio.sleep(LATENCY)
        return web.json_response(
            (competent(body) if body["model"] == "solves" else completion(calls=[as_call(wrong)]))[1]
        )

    app = web.Application()
    app.router.add_post("/chat/completions", complete)
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None)


def run(stack: Any, model: str, requests: int) -> float:
    processes = {name: stack[name].child.pid for name in ("worker", "gateway")}
    before = {name: cpu_seconds(pid) for name, pid in processes.items()}
    with opsgym.Client(stack.url) as client:
        evaluation = client.evaluate("logistics", model, tasks=["order_tracking"], episodes=requests // TURNS[model])
        while client.evaluations(limit=1).items[0].ended_at is None:
            time.sleep(2)
        evaluation = client.evaluation(evaluation.id)
    made = evaluation.summary.overall.usage.requests
    if evaluation.counts.completed != evaluation.counts.total or not (made and evaluation.ended_at):
        raise SystemExit(f"The evaluation did not complete: {evaluation.counts}")
    rate = made / (evaluation.ended_at - evaluation.created_at).total_seconds()
    cpu = ", ".join(
        f"{name} {(cpu_seconds(pid) - before[name]) / made * 1000:.1f} ms" for name, pid in processes.items()
    )
    print(f"  {TURNS[model]} turns a trial: {rate:.0f} requests/s. CPU for each: {cpu}", flush=True)
    return rate * LATENCY / CONCURRENCY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000, help="in each evaluation")
    parser.add_argument("--rounds", type=int, default=3)
    arguments, port = parser.parse_args(), free_port()
    multiprocessing.Process(target=serve_model, args=(port,), daemon=True).start()
    models = {name: {"base_url": f"http://127.0.0.1:{port}", "model": name} for name in TURNS}
    with deployment({"OPSGYM_MODELS": json.dumps(models)}, OPSGYM_WORKER_CONCURRENCY=CONCURRENCY) as stack:
        rounds = [{model: run(stack, model, arguments.requests) for model in TURNS} for _ in range(arguments.rounds)]
        for model, turns in TURNS.items():
            shares = [each[model] for each in rounds]
            spread = f"{min(shares):.0%} to {max(shares):.0%}"
            print(f"{turns} turns a trial: {statistics.median(shares):.0%} of the ideal ({spread})")
        print(f"The worker's peak memory: {peak_megabytes(stack['worker'].child.pid):.0f} MB")


if __name__ == "__main__":
    main()
