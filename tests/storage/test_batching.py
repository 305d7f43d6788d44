import asyncio
from itertools import pairwise
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from opsgym_storage.batching import BATCH_BYTES, Batcher, batches_by_size


def test_what_arrives_during_a_round_trip_shares_the_next_and_fails_alone():
    async def scenario():
        batches, sending, answer = [], asyncio.Event(), asyncio.Event()

        async def send(items):
            batches.append(items)
            sending.set()
            await answer.wait()
            return [ValueError(item) if item == 2 else item * 10 for item in items]

        batcher = Batcher(send)
        futures = [batcher.submit(0)]
        await sending.wait()
        futures += [batcher.submit(item) for item in (1, 2, 3)]
        futures.pop(1).cancel()
        answer.set()
        return batches, await asyncio.gather(*futures, return_exceptions=True)

    batches, (first, bad, last) = asyncio.run(scenario())
    assert (batches, first, type(bad), last) == ([[0], [1, 2, 3]], 0, ValueError, 30)


@given(st.lists(st.integers(0, 20).map(lambda tenths: tenths * BATCH_BYTES // 10)), st.integers(1, 5))
def test_batches_keep_the_order_and_are_as_full_as_both_bounds_allow(sizes, most):
    found = [[each.steps_size for each in batch] for batch in batches_by_size(map(episode, sizes), most)]

    assert [size for batch in found for size in batch] == sizes
    assert all(len(each) == 1 or (1 < len(each) <= most and sum(each) <= BATCH_BYTES) for each in found)
    for batch, following in pairwise(found):
        assert len(batch) == most or sum(batch) + following[0] > BATCH_BYTES


def episode(size):
    return SimpleNamespace(steps_size=size)
