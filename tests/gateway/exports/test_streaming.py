import asyncio
import threading

import pytest

from opsgym.errors import Busy
from opsgym_gateway.exports.streaming import ExportBudget, ExportResponse


async def download(budget, project, parts, stalled=None):
    """With `stalled`, the reader sets that event at the first bytes and never reads again."""
    received = bytearray()

    async def send(message):
        received.extend(message.get("body", b""))
        if stalled and received:
            stalled.set()
            await asyncio.Event().wait()

    await ExportResponse(budget, project, iter(parts), {})({"type": "http"}, asyncio.Event().wait, send)
    return bytes(received)


def test_stalled_readers_leave_slots_for_other_projects_and_time_out():
    async def main():
        budget, events = ExportBudget(max_open=4), [asyncio.Event(), asyncio.Event()]
        readers = [asyncio.create_task(download(budget, "greedy", [[b"1"], [b"2"]], each)) for each in events]
        for each in events:
            await each.wait()
        with pytest.raises(Busy):
            await download(budget, "greedy", [])
        assert await download(budget, "other", [[b"a", b"b"], [], [b"c"]]) == b"abc"

        readers.pop().cancel()
        await asyncio.sleep(0.01)
        budget.stall_seconds = 0.2
        assert await download(budget, "greedy", [[b"1"], [b"2"]], asyncio.Event()) == b"1"
        budget.stall_seconds = 60
        assert await download(budget, "greedy", [[b"again"]]) == b"again"

    asyncio.run(main())


def test_projects_take_turns_however_many_exports_each_has():
    made, all_queued = [], threading.Event()

    def parts(project):
        all_queued.wait(60)
        made.append(project)
        yield [b"."]

    async def main():
        budget = ExportBudget()
        exports = [asyncio.create_task(download(budget, each, parts(each))) for each in [*["busy"] * 8, "other"]]
        await asyncio.sleep(0)
        all_queued.set()
        await asyncio.gather(*exports)

    asyncio.run(main())
    assert made.index("other") == 1
