"""How long one project's evaluation takes while another fills the worker: python -m benchmarks.isolation.workers

The evaluation has 40 trials of half a second, on one worker with the default settings. It should take at most twice
as long beside the other project as alone.
"""

import asyncio
import json
import multiprocessing
import statistics
import time
from typing import Any, NamedTuple

from aiohttp import web

import opsgym
from benchmarks.stack import deployment
from tests.support.model import competent
from tests.support.processes import free_port

TRIALS, TURN_SECONDS = 40, 0.25  # a trial has two turns
SECONDS_BY_PROMPT = {"Hang.": 3600, "Be slow.": 3}
HEAD_START_SECONDS = 3


class Hog(NamedTuple):
    model: str
    prompt: str
    evaluations: int
    episodes: int


HOGS = {
    "40 trials on a model that hangs": Hog("other", "Hang.", 1, 40),
    "100 evaluations on a slow model": Hog("other", "Be slow.", 100, 20),
    "40 trials that hang on an endpoint that both projects use": Hog("limited", "Hang.", 1, 40),
}


class Figures(NamedTuple):
    """Median seconds from an evaluation's submission to its completion."""

    alone: float
    beside_hog: float


def serve_model(port: int) -> None:
    async def complete(request: web.Request) -> web.Response:
        body = await request.json()
        await asyncio.sleep(SECONDS_BY_PROMPT.get(body["messages"][0]["content"].partition("\n")[0], TURN_SECONDS))
        return web.json_response(competent(body)[1])

    app = web.Application()
    app.router.add_post("/chat/completions", complete)
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None, shutdown_timeout=0.1)


def duration(client: opsgym.Client, model: str) -> float:
    evaluation = client.evaluate("logistics", model, tasks=["order_tracking"], episodes=TRIALS)
    while (found := client.evaluations(limit=1).items[0]).ended_at is None:
        time.sleep(0.5)
    if found.counts.completed != TRIALS:
        raise SystemExit(f"The evaluation did not complete: {found.counts}")
    return (found.ended_at - evaluation.created_at).total_seconds()


def beside(stack: Any, hog: Hog, rounds: int) -> Figures:
    model, key = "limited" if hog.model == "limited" else "own", stack.new_key("--project", "hog")["key"]
    with opsgym.Client(stack.url) as client, opsgym.Client(stack.bare_url, api_key=key) as rival:
        duration(client, model)  # to warm up
        alone = [duration(client, model) for _ in range(rounds)]
        for _ in range(hog.evaluations):
            size: dict[str, Any] = {"tasks": ["order_tracking"], "episodes": hog.episodes}
            rival.evaluate("logistics", hog.model, system_prompt=hog.prompt, **size)
        time.sleep(HEAD_START_SECONDS)
        return Figures(statistics.median(alone), statistics.median(duration(client, model) for _ in range(rounds)))


def measure(rounds: int = 3) -> dict[str, Figures]:
    """For each of `HOGS`, on a deployment of its own."""
    port, figures = free_port(), {}
    server = multiprocessing.Process(target=serve_model, args=(port,), daemon=True)
    server.start()
    endpoint = {"base_url": f"http://127.0.0.1:{port}", "model": "scripted"}
    models = {"own": endpoint, "other": endpoint, "limited": endpoint | {"max_concurrency": 8}}
    try:
        for name, hog in HOGS.items():
            with deployment({"OPSGYM_MODELS": json.dumps(models)}) as stack:
                try:
                    figures[name] = beside(stack, hog, rounds)
                finally:
                    stack["worker"].kill()  # a clean stop would wait for the requests that hang
    finally:
        server.kill()
    return figures


if __name__ == "__main__":
    for name, (alone, beside_hog) in measure().items():
        print(f"{name}: {alone:.1f} s alone, {beside_hog:.1f} s beside it ({beside_hog / alone:.2f} times)")
