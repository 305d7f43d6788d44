import uuid
from collections import Counter

import pytest
from redis.crc import key_slot

from opsgym import InvalidInput
from opsgym_storage.redis.address import Address
from opsgym_storage.redis.cluster import slot_ranges
from opsgym_storage.redis.shards import cluster_shards, idempotency_key, new_ids, shard_index


def test_a_stored_episode_keeps_its_name_on_a_cluster():
    episode = "0123456789abcdef0123456789abcdef"
    assert cluster_shards()[shard_index(episode, 64)].episode(episode) == f"opsgym:{{3017}}:episode:{episode}"


@pytest.mark.parametrize("primaries", [3, 5, 16])
def test_primaries_with_equal_slots_get_nearly_equal_shards(primaries):
    counts = Counter(key_slot(each.live.encode()) * primaries // 16384 for each in cluster_shards())
    assert len(counts) == primaries and all(abs(count - 64 / primaries) < 1.5 for count in counts.values())


def test_braces_in_a_name_cannot_move_a_key_out_of_its_shard():
    shard = cluster_shards()[5]
    keys = shard.live, shard.episode("{other}"), shard.project("}{a}"), shard.tagged("opsgym:pace:{opsgym:}")
    assert len({key_slot(each.encode()) for each in keys}) == 1


def test_new_ids_share_a_shard_with_their_idempotency_key_and_keys_spread_over_every_shard():
    used = Counter()
    for key in map(str, range(3200)):
        ids = new_ids(2, "project", key)
        [shard] = {shard_index(each, 64) for each in (*ids, idempotency_key("project", key))}
        assert len({uuid.UUID(each) for each in ids}) == 2
        used[shard] += 1
    assert len(used) == 64 and max(used.values()) < 80


def test_every_node_gets_the_credentials_and_tls_options_of_the_url():
    address = Address.of("rediss+cluster://me:p%40ss@a:1?addr=b:2&ssl_ca_certs=/my%20ca.pem&addr=[::1]:3&min_acks=2")
    assert (address.nodes, address.min_acks) == (["a:1", "b:2", "[::1]:3"], 2)
    assert address.url("c:4") == "rediss://me:p%40ss@c:4?ssl_ca_certs=%2Fmy+ca.pem"
    [found] = slot_ranges([[0, 9, [b"::1", 1, b"id"], [None, 2, b"id"], [b"name", 3, b"id"]]], "asked:7")
    assert found.nodes == ["[::1]:1", "asked:2", "name:3"]


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("redis+cluster://h/1", "/1"),
        ("redis://h?addr=b:2", "addr"),
        ("redis+cluster://h?addr=redis://b", "addr"),
        ("redis://h?min_acks=all", "'all'"),
        ("redis://h?min_acks=2&max_acks=1", "max_acks"),
    ],
)
def test_a_bad_url_is_refused_with_its_cause(url, named):
    with pytest.raises(InvalidInput, match=named):
        Address.of(url)
