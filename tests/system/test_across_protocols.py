from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import opsgym
from tests.support.api import REROUTING, Api, act, ok
from tests.support.sockets import Host, Socket


def test_one_episode_moves_between_rest_a_socket_and_mcp_on_two_gateways(stack, api, another):
    gateway = another("gateway")
    solo = opsgym.make("logistics", "shipment_rerouting")
    solo.reset()
    episode = api.start("shipment_rerouting")
    socket, host = Socket(gateway.url), Host(stack.url)
    elsewhere = Host(gateway.url, host.headers["Mcp-Session-Id"])
    socket.reset(resume=episode)
    host.call("start_episode", {"resume": episode})
    ways = [
        lambda action: ok(api.step(episode, action)),
        socket.step,
        lambda action: host.call(**action)["structuredContent"],
        lambda action: ok(Api(gateway.url).post(f"/envs/logistics/step?id={episode}", json=action)),
        lambda action: elsewhere.call(**action)["structuredContent"],
    ]
    for number, (play, action) in enumerate(zip(ways, REROUTING, strict=True), 1):
        observation, reward, done, _ = solo.step(action)
        reply = play(action)
        reply["observation"].pop("metadata", None)
        assert (reply["observation"], reply["reward"], reply["done"]) == (observation, reward, done)

        state, record = socket.state(), api.episode(episode)
        resumed = elsewhere.call("start_episode", {"resume": episode})["structuredContent"]
        assert state == ok(api.get(f"/envs/logistics/state?id={episode}"))
        assert state["step_count"] == record["step_count"] == resumed["step"] == number
        assert state["grade"] == record["grade"] == resumed["grade"] == solo.grade()
        assert resumed["observation"] == record["steps"][-1]["observation"] == observation


def test_a_socket_resumes_on_another_gateway_after_its_own_is_killed(stack, another):
    gateway = another("gateway")
    socket = Socket(gateway.url)
    episode = socket.reset(task="shipment_rerouting")["metadata"]["id"]
    told = [socket.step(action, step=number) for number, action in enumerate(REROUTING[:2], 1)]
    gateway.kill()

    with Socket(stack.url) as socket:
        assert socket.reset(resume=episode)["metadata"]["step"] == 2
        assert socket.step(REROUTING[1], step=2) == told[1]
        assert [socket.step(action) for action in REROUTING[2:]][-1]["metadata"]["grade"]["score"] == 1


def test_sixteen_clients_interleaved_on_one_seed_each_match_their_solo_run(stack, another):
    urls, turn = (stack.url, another("gateway").url), Barrier(16, timeout=60)

    def play(number):
        actions = list(REROUTING)
        actions.insert(number % 4, act("get_tracking", order_id=f"ORD-{number}"))
        solo = opsgym.make("logistics", "shipment_rerouting")
        solo.reset(seed=0)
        with Socket(urls[number % 2]) as socket:
            socket.reset(task="shipment_rerouting", seed=0, episode_id="ep-000000")
            for action in actions:
                turn.wait()
                reply = socket.step(action)
                del reply["observation"]["metadata"]
                assert (reply["observation"], reply["reward"], reply["done"]) == solo.step(action)[:3]
            assert (socket.state()["actions"], socket.state()["grade"]) == (actions, solo.grade())

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(play, range(16)))
