import json

import pytest

from benchmarks.stack import peak_megabytes
from tests.support.api import Api, ok
from tests.support.processes import wait_for

pytestmark = pytest.mark.slow

FORKS, MEGABYTES = 40, 10


def test_a_backlog_of_large_episodes_is_stored_and_exported_a_few_at_a_time(stack, another):
    stack["worker"].stop()
    gateway, key = another("gateway"), stack.new_key("--project", "large")["key"]
    api = Api(gateway.url.replace(stack.key, key))
    parent = api.start(config={"max_steps": 50})
    for number in range(MEGABYTES):
        ok(api.step(parent, {"tool": f"guess_{number}"}, turn="x" * 10**6))
    ids = [each["id"] for each in ok(api.post(f"/v1/episodes/{parent}/forks", json={"count": FORKS}))["items"]]
    for each in (parent, *ids):
        ok(api.post(f"/v1/episodes/{each}/end"))

    stack["worker"].ensure_running()
    wait_for(lambda: len(api.episodes()) == FORKS + 1, "the archiver", 120)
    with api.stream("GET", "/v1/export", params={"sort": "oldest"}) as response:
        exported = [(each["id"], len(each["steps"])) for each in map(json.loads, response.iter_lines())]
    ok(api.delete("/v1/episodes", params={"all": True, "confirm": True}))

    assert exported == [(each, MEGABYTES) for each in (parent, *ids)]
    peaks = [peak_megabytes(each.child.pid) for each in (stack["worker"], gateway)]
    assert max(peaks) < FORKS * MEGABYTES
