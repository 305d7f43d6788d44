import asyncio

import pytest

from opsgym.errors import Unavailable
from opsgym_gateway.episodes.tool_client import ServiceClient


async def ask_a_service_that_hangs_up(times):
    requests = []

    async def answer(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        if len(requests) > times:
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        service = ServiceClient("crm", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "token")
        try:
            return await service.send([])
        finally:
            service.close()


def test_a_batch_whose_connection_closes_is_sent_once_more_and_no_more():
    assert asyncio.run(ask_a_service_that_hangs_up(1)) == []
    with pytest.raises(Unavailable, match="The crm service is unavailable"):
        asyncio.run(ask_a_service_that_hangs_up(2))


def test_a_reply_that_comes_too_late_is_not_taken_for_the_next():
    async def echo(reader, writer):
        while request := await reader.read(1000):
            body = request.rpartition(b"\n")[2]
            await (is_late if body == b"1" else asyncio.sleep(0))
            writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n8\r\noutput %b\r\n0\r\n\r\n" % body)
        writer.close()

    async def ask_twice():
        nonlocal is_late
        is_late = asyncio.get_running_loop().create_future()
        async with await asyncio.start_server(echo, "127.0.0.1") as server:
            service = ServiceClient("crm", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "token")
            assert await service.send([b"0"]) == [b"output 0"]
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(service.send([b"1"]), 0.05)
            is_late.set_result(None)
            assert await service.send([b"2"]) == [b"output 2"]
            service.close()

    is_late = None
    asyncio.run(ask_twice())
