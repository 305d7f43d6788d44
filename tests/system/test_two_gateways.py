import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.api import REROUTING, TELL, TRACK, Api, act, ok, problem


def race(clients, send):
    barrier = threading.Barrier(20)

    def run(number):
        barrier.wait()
        return send(clients[number % 2], number)

    with ThreadPoolExecutor(20) as pool:
        return list(pool.map(run, range(20)))


def test_an_episode_that_alternates_between_gateways_survives_the_death_of_one(api, another):
    gateway = another("gateway")
    killed = Api(gateway.url)
    unbroken, episode = api.start("shipment_rerouting"), killed.start("shipment_rerouting")
    for action in REROUTING:
        ok(api.step(unbroken, action))

    for client, number in ((killed, 1), (api, 2), (killed, 3)):
        reply = ok(client.step(episode, REROUTING[number - 1], number))
    gateway.kill()
    assert ok(api.step(episode, REROUTING[2], 3)) == reply
    ok(api.step(episode, REROUTING[3], 4))
    with pytest.raises(httpx.TransportError):
        killed.step(episode, REROUTING[4], 5)
    ok(api.step(episode, REROUTING[4], 5))

    mine, theirs = api.episode(episode), api.episode(unbroken)
    assert {name for name in mine if mine[name] != theirs[name]} == {"id", "created_at", "ended_at"}
    assert mine["grade"]["score"] == 1


def test_twenty_racing_requests_for_one_step_apply_once(api, another):
    clients = api, Api(another("gateway").url)
    episode = api.start()
    for step, action in enumerate((TRACK, TELL), 1):
        replies = race(clients, lambda client, _, step=step, action=action: client.step(episode, action, step))
        assert len({(each.status_code, each.content) for each in replies}) == 1
        assert api.episode(episode)["step_count"] == step
    assert api.episode(episode)["total_reward"] == 2.35

    episode = api.start()
    replies = race(clients, lambda client, number: client.step(episode, act("get_tracking", order_id=str(number)), 1))
    statuses = [each.status_code for each in replies]
    assert sorted(statuses) == [200] + [409] * 19
    [step] = api.episode(episode)["steps"]
    assert step["action"]["parameters"]["order_id"] == str(statuses.index(200))


def test_a_gateway_notices_that_its_cached_episode_is_stale(api, another):
    other = Api(another("gateway").url)
    moved_on, ended = api.start(), api.start()
    ok(other.step(moved_on, TRACK))
    ok(other.post(f"/v1/episodes/{ended}/end"))

    assert ok(api.step(moved_on, TELL))["reward"] == 1.85
    problem(api.step(ended, TRACK), 409, "episode_over")
