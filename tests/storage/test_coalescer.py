import asyncio

from opsgym_storage.batching import Batcher


def test_what_arrives_during_a_round_trip_shares_the_next_and_fails_alone():
    async def scenario():
        batches, sending, answer = [], asyncio.Event(), asyncio.Event()

        async def send(items):
            batches.append(items)
            sending.set()
            await answer.wait()
            return [ValueError(item) if item == 2 else item * 10 for item in items]

        coalescer = Batcher(send)
        futures = [coalescer.submit(0)]
        await sending.wait()
        futures += [coalescer.submit(item) for item in (1, 2, 3)]
        futures.pop(1).cancel()
        answer.set()
        return batches, await asyncio.gather(*futures, return_exceptions=True)

    batches, (first, bad, last) = asyncio.run(scenario())
    assert (batches, first, type(bad), last) == ([[0], [1, 2, 3]], 0, ValueError, 30)
