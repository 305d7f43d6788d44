import asyncio
from types import SimpleNamespace

from opsgym_worker.trials.gateway_client import Readiness


def test_an_old_answer_lets_no_request_through_while_a_new_one_is_awaited():
    async def main():
        gateway = SimpleNamespace(require_ready=lambda: asyncio.sleep(0))
        readiness, answer = Readiness(lambda: gateway.require_ready(), lambda: True), asyncio.Event()
        assert await readiness.is_ready()
        gateway.require_ready = answer.wait
        await asyncio.sleep(0.6)  # longer than an answer is trusted
        assert not await readiness.is_ready()
        answer.set()
        assert await readiness.is_ready()

    asyncio.run(main())


def test_no_request_goes_while_the_leases_are_not_renewed():
    gateway = SimpleNamespace(require_ready=lambda: asyncio.sleep(0))
    assert not asyncio.run(Readiness(gateway.require_ready, lambda: False).is_ready())
