from itertools import pairwise
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from opsgym_storage.batching import BATCH_BYTES, batches_by_size


@given(st.lists(st.integers(0, 20).map(lambda tenths: tenths * BATCH_BYTES // 10)), st.integers(1, 5))
def test_portions_keep_the_order_and_are_as_full_as_both_bounds_allow(sizes, most):
    found = [[each.steps_size for each in portion] for portion in batches_by_size(map(episode, sizes), most)]

    assert [size for portion in found for size in portion] == sizes
    assert all(len(each) == 1 or (1 < len(each) <= most and sum(each) <= BATCH_BYTES) for each in found)
    for portion, following in pairwise(found):
        assert len(portion) == most or sum(portion) + following[0] > BATCH_BYTES


def episode(size):
    return SimpleNamespace(steps_size=size)
