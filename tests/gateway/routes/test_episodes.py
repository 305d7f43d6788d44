import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import REROUTING, TELL, TRACK, Api, act, ok, problem, tokens
from tests.support.processes import wait_for


def test_the_worked_example(api):
    created = api.post("/v1/episodes", json={"env": "logistics", "task": "order_tracking", "seed": 0})
    start = created.json()
    assert (created.status_code, start["step"], start["reward"], start["done"]) == (201, 0, None, False)

    first, second = ok(api.step(start["id"], TRACK)), ok(api.step(start["id"], TELL))

    assert (first["step"], first["reward"], first["done"], first["grade"]) == (1, 0.5, False, None)
    assert (second["step"], second["reward"], second["done"]) == (2, 1.85, True)
    assert second["observation"]["customer_sentiment"] == 0.7
    assert (second["grade"]["score"], second["grade"]["success"]) == (0.95, True)
    assert api.episode(start["id"])["total_reward"] == 2.35


def test_a_repeated_step_gets_its_first_reply_while_live_and_once_stored(api):
    episode = api.start()
    first = api.step(episode, TRACK, 1)
    assert api.step(episode, TRACK, 1).content == first.content
    last = api.step(episode, TELL, 2)
    api.wait_stored(episode)

    assert api.step(episode, TRACK, 1).content == first.content
    assert api.step(episode, TELL, 2).content == last.content
    assert api.episode(episode)["step_count"] == 2


def test_another_action_under_a_used_number_is_refused(api):
    episode = api.start()
    ok(api.step(episode, TRACK, 1))
    problem(api.step(episode, TELL, 1), 409, "step_taken")
    problem(api.step(episode, TELL, 3), 409, "wrong_step")
    assert ok(api.step(episode, TELL, 2))["done"]


def test_racing_steps_without_numbers_each_get_a_number_of_their_own(api):
    episode = api.start("stockout_crisis")
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda n: ok(api.step(episode, act("get_tracking", order_id=f"X{n}"))), range(12)))
    steps = api.episode(episode)["steps"]
    assert [steps[reply["step"] - 1]["action"]["parameters"]["order_id"] for reply in replies] == [
        f"X{n}" for n in range(12)
    ]


def test_an_idempotency_key_gives_one_episode(api):
    def create(key, seed=3):
        return api.post("/v1/episodes", json={"env": "logistics", "seed": seed}, headers={"Idempotency-Key": key})

    key = uuid.uuid4().hex
    with ThreadPoolExecutor(8) as pool:
        [reply] = {each.content for each in pool.map(create, [key] * 8)}
    episode = ok(create(key))["id"]
    ok(api.post(f"/v1/episodes/{episode}/end"))
    api.wait_stored(episode)

    assert create(key).content == reply
    assert ok(create(key + "2"))["id"] != episode
    problem(create(key, seed=4), 409, "idempotency_key_reused")


def test_ending_grades_once_and_closes_the_episode(api):
    episode = api.start()
    ok(api.step(episode, TRACK))
    ended = ok(api.post(f"/v1/episodes/{episode}/end"))

    assert (ended["ending"], ended["step"], ended["grade"]["success"]) == ("ended_by_caller", 1, False)
    assert ended["grade"]["score"] == pytest.approx(0.4 / 3, abs=1e-6)
    assert ok(api.post(f"/v1/episodes/{episode}/end", json={"reason": "errored"})) == ended
    problem(api.step(episode, TELL), 409, "episode_over")


def test_a_live_episode_hides_its_seed_and_state_until_it_ends(api):
    episode = api.start(seed=987654321)
    assert "987654321" not in api.get(f"/v1/episodes/{episode}").text
    assert api.episode(episode)["state"] is None
    ok(api.post(f"/v1/episodes/{episode}/end"))
    assert api.episode(episode)["seed"] == 987654321
    assert api.episode(episode)["state"]["order"]["order_id"].startswith("ORD-")


def test_an_episode_reads_the_same_on_its_way_from_redis_to_sql(api):
    episode = api.start("shipment_rerouting", agent="ünï", tags=["a", "b"], config={"rewards": {"completion": 2}})
    for action in REROUTING:
        ok(api.step(episode, action, turn="thinking", usage={"prompt_tokens": 7, "completion_tokens": 2}))
    seen = set()

    def stored():
        seen.add(api.get(f"/v1/episodes/{episode}").content)
        return any(each["id"] == episode for each in api.episodes(agent="ünï"))

    wait_for(stored, "the archiver")
    assert seen == {api.get(f"/v1/episodes/{episode}").content}
    record = api.episode(episode)
    assert (record["tags"], tokens(record["usage"])) == (["a", "b"], (35, 10))
    assert record["steps"][-1]["info"]["reward_breakdown"]["completion"] == 2
    assert (record["version"], record["config"]["rewards"]["progress"]) == (2, 0.3)


def test_an_unparsed_turn_is_an_invalid_step(api):
    episode = api.start()
    reply = ok(api.step(episode, None, turn={"role": "assistant", "content": "Hmm."}))
    assert (reply["step"], reply["reward"], reply["info"]["valid"]) == (1, -0.1, False)
    assert api.episode(episode)["steps"][0]["turn"]["content"] == "Hmm."


def test_history_filters_and_pages_without_gaps_while_it_grows(api):
    agent = f"o'brien; -- {uuid.uuid4().hex}"

    def finish(win):
        episode = api.start(agent=agent)
        for action in (TRACK, TELL) if win else ():
            ok(api.step(episode, action))
        ok(api.post(f"/v1/episodes/{episode}/end"))
        api.wait_stored(episode)
        return episode

    ids = [finish(win) for win in (True, False, True, False, False)]
    first = ok(api.get("/v1/episodes", params={"agent": agent, "limit": 2}))
    finish(False)
    rest = api.episodes(agent=agent, limit=2, cursor=first["next_cursor"])

    assert [each["id"] for each in first["items"] + rest] == ids[::-1]
    assert [each["id"] for each in api.episodes(agent=agent, success="true")] == [ids[2], ids[0]]
    assert api.episodes(agent=agent, env="logistics", task="stockout_crisis") == []


def test_past_the_limit_on_live_episodes_new_ones_are_refused_until_one_ends(serve):
    api = Api(serve(OPSGYM_MAX_LIVE_EPISODES=2).url)
    first, _ = api.start(), api.start()
    refused = api.post("/v1/episodes", json={"env": "logistics"})
    assert "max_live_episodes" in problem(refused, 429, "too_many_episodes")["detail"]
    assert refused.headers["retry-after"] == "1"
    ok(api.post(f"/v1/episodes/{first}/end"))
    api.start()


def test_an_episode_with_a_baseline_move_is_labelled_as_assisted(api):
    episode = api.start(agent="someone")
    ok(api.step(episode, TRACK, by="baseline"))
    [fork] = ok(api.post(f"/v1/episodes/{episode}/forks"))["items"]
    for each in (episode, fork["id"]):
        ok(api.post(f"/v1/episodes/{each}/end"))
        api.wait_stored(each)
        record = api.episode(each)
        assert (record["agent"], record["steps"][0]["by"]) == ("someone+baseline", "baseline")
    assert api.episodes(agent="someone") == []
