from tests.storage.records import record


def test_a_batch_that_is_partly_stored_already_is_stored_whole_and_once(store):
    first, second = record(tags=["t"]), record(tags=["t"], hours=1, agent='a\\b\t"c"\n😀')
    store.add(first)
    store.add(first, second, second)

    assert store.ids() == store.ids(tag=["t"]) == [second.id, first.id]
    assert [store.history.get(each.id) for each in (first, second)] == [first, second]
