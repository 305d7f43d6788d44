"""The tools here block until another call frees them, so a test can pass only if the calls run concurrently."""

import asyncio
import socket
import threading
from contextlib import asynccontextmanager

import pytest
import uvicorn

from opsgym import Record, ToolError, tool
from opsgym.settings import Settings
from opsgym_gateway.episodes.tool_client import ServiceClient, ToolRouter
from opsgym_services.app import create_app

_PATIENCE = 20
entered, released, pair = threading.Semaphore(0), threading.Event(), threading.Barrier(2)


class Reply(Record):
    text: str


@tool("lab")
def block() -> Reply:
    entered.release()
    return Reply(text="released" if released.wait(_PATIENCE) else "stalled")


@tool("lab")
def meet(*, text: str) -> Reply:
    pair.wait(_PATIENCE)
    return Reply(text=text)


@tool("lab", quick=True)
def refuse() -> Reply:
    raise ToolError("No.")


@asynccontextmanager
async def router_to(place):
    router = ToolRouter(Settings())
    if place == "in process":
        yield router
        return
    app = create_app("lab", {each.name: each for each in (block, meet, refuse)}, "token")
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        router.services["lab"] = ServiceClient("lab", f"http://127.0.0.1:{listener.getsockname()[1]}", "token")
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield router
        finally:
            router.close()
            server.should_exit = True
            await serving


@pytest.mark.parametrize("place", ["in process", "on a service"])
def test_a_steps_calls_run_together_and_in_order_while_another_tool_is_blocked(place):
    async def play():
        released.clear()
        async with router_to(place) as router:
            blocked = router.run([block() for _ in range(40)])  # more calls than the tool has threads
            blocked = asyncio.create_task(blocked)
            await asyncio.to_thread(entered.acquire)
            try:
                first, refusal, last = await router.run([meet(text="first"), refuse(), meet(text="last")])
                assert (first.text, type(refusal), str(refusal), last.text) == ("first", ToolError, "No.", "last")
                assert not blocked.done()
            finally:
                released.set()
            assert {each.text for each in await blocked} == {"released"}
        while entered.acquire(blocking=False):
            pass

    asyncio.run(play())
