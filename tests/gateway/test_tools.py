import asyncio

import pytest

from opsgym.errors import Unavailable
from opsgym_gateway.tools import Service


async def ask_a_service_that_hangs_up(times):
    requests = []

    async def answer(reader, writer):
        requests.append(await reader.readuntil(b"[]"))
        if len(requests) > times:
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n[]")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        service = Service("crm", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "token")
        try:
            return await service.send([])
        finally:
            await service.close()


def test_a_batch_whose_connection_closes_is_sent_once_more_and_no_more():
    assert asyncio.run(ask_a_service_that_hangs_up(1)) == []
    with pytest.raises(Unavailable, match="The crm service is unavailable"):
        asyncio.run(ask_a_service_that_hangs_up(2))
