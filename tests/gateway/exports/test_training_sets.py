import io
import json
import uuid

import pytest

import opsgym
from opsgym.envs.supply.policies import POLICIES
from opsgym.settings import Settings
from opsgym_storage.sql.database import Database
from tests.gateway.marks import local_only
from tests.storage.records import Store
from tests.support.api import REROUTING, TELL, TRACK, Api
from tests.support.model import completion, in_turn
from tests.support.processes import wait_for


@pytest.fixture
def tag():
    return uuid.uuid4().hex


def rows(client, format, **filters):
    client.export(file := io.BytesIO(), format=format, **filters)
    return [json.loads(line) for line in file.getvalue().splitlines()]


def is_empty(client, format, **filters):
    with pytest.raises(opsgym.InvalidInput) as raised:
        rows(client, format, **filters)
    return raised.value.code == "nothing_to_train_on"


def play(client, position, actions, **ending):
    for action in actions:
        position = client.step(position, action)
    client.end(position, **ending)
    wait_for(lambda: position.id in [each.id for each in client.episodes().items], "the archiver")
    return position.id


def said(messages):
    return [json.loads(each["content"]) for each in messages if each["role"] == "assistant"]


@local_only
def test_held_out_splits_and_errored_episodes_stay_out_unless_asked_for(client, tag):
    def episode(split, **ending):
        return play(client, client.start("logistics", seed=0, split=split, tags=[tag]), [TRACK], **ending)

    def exported(**filters):
        return {row["episode"] for row in rows(client, "sft", tag=tag, **{"min_score": 0} | filters)}

    held_out = episode("test")
    with pytest.raises(opsgym.InvalidInput, match="--split train"):
        exported()
    train, validation, errored = episode("train"), episode("validation"), episode("train", reason="errored")
    assert exported() == {train, validation}
    assert exported(split="test") == {held_out}
    assert exported(with_errored=True, min_score=None) == {errored}


def test_sft_holds_only_clean_successes_unless_a_filter_asks_for_others(client, tag):
    def episode(actions):
        return play(client, client.start("logistics", "shipment_rerouting", seed=0, tags=[tag]), actions)

    def exported(**filters):
        return {row["episode"] for row in rows(client, "sft", tag=tag, **filters)}

    failed, unparsed = episode(REROUTING[:2]), episode([None, None])
    with pytest.raises(opsgym.InvalidInput, match="--min-score"):
        exported()
    clean, recovered = episode(REROUTING), episode([None, *REROUTING])
    assert exported() == exported(ending="completed") == {clean}
    assert exported(success=True) == {clean, recovered}
    assert exported(success=False) == {failed, unparsed}
    assert exported(min_score=0) == {clean, recovered, failed, unparsed}


@local_only
def test_a_pair_never_prefers_an_invalid_turn(client, tag):
    for actions in ([None, *REROUTING], REROUTING[:1]):
        play(client, client.start("logistics", "shipment_rerouting", seed=0, tags=[tag]), actions)
    assert is_empty(client, "dpo", tag=tag)


@local_only
def test_a_pair_is_the_turns_at_which_the_best_and_worst_of_one_scenario_diverge(client, tag):
    def episode(actions, seed=0, **fields):
        return play(client, client.start("logistics", "shipment_rerouting", seed=seed, tags=[tag], **fields), actions)

    best, worst = episode(REROUTING), episode([REROUTING[0], TRACK])
    episode(REROUTING[:4])
    episode([TRACK], seed=1), episode([TRACK], config={"max_steps": 7})
    [pair] = rows(client, "dpo", tag=tag, actions="json")
    assert (pair["chosen_episode"], pair["rejected_episode"]) == (best, worst)
    assert [said(pair[part]) for part in ("prompt", "chosen", "rejected")] == [REROUTING[:1], REROUTING[1:2], [TRACK]]
    for each in (pair, *rows(client, "dpo", tag=tag)):
        assert [message["role"] for message in (*each["chosen"], *each["rejected"])] == ["assistant", "assistant"]
    assert pair["prompt"][-1]["role"] == "user" and "tools" not in pair
    assert is_empty(client, "dpo", tag=tag, seed=1)


def test_each_fork_point_gives_a_pair_in_which_the_parent_competes(client, tag):
    parent = play(client, client.start("logistics", "shipment_rerouting", seed=0, tags=[tag]), REROUTING)
    forks = {play(client, client.fork(parent, step=step)[0], [TELL]): step for step in (1, 3)}
    pairs = rows(client, "dpo", tag=tag, actions="json")
    assert {each["rejected_episode"]: len(said(each["prompt"])) for each in pairs} == forks
    assert {each["chosen_episode"] for each in pairs} == {parent}


@local_only
def test_with_seats_a_pair_is_one_private_view_whose_replies_differ(client, tag):
    def episode(replace):
        position = client.start("supply", "v2_train_easy", seed=0, options={"role": "warehouse"}, tags=[tag])
        while not position.done:
            action = POLICIES["baseline"](position.observation, None)
            if position.step == 2:
                action["warehouse_actions"] |= replace
            position = client.step(position, action)
        return play(client, position, [])

    good, _ = episode({}), episode({"east": None})
    [pair] = rows(client, "dpo", tag=tag, actions="json")
    view = pair["prompt"][-1]["content"]
    assert "Round 3 of" in view and "Warehouse east" in view and "Warehouse north" not in view
    assert said(pair["chosen"]) == [client.episode(good).steps[2].action["warehouse_actions"]["east"]]
    assert pair["rejected"] == [{"role": "assistant", "content": "(no reply)"}]


def test_a_models_export_is_its_conversation_without_its_reasoning(local, model):
    wordy = f"First I look it up. {json.dumps(TRACK)}"
    model.script = in_turn(completion("Hello?"), completion(f"<think>Hm.</think>{wordy}"))
    with Api(local.url) as api, opsgym.Client(local.url) as client:
        evaluation = api.submit("with-json", tasks=["order_tracking"], episodes=1, split="train")
        api.finished(evaluation)
        [row] = rows(client, "sft", evaluation=evaluation, actions="json", min_score=0)
        [as_calls] = rows(client, "sft", evaluation=evaluation, min_score=0)
    sent = [
        each | {"content": each["content"].replace("<think>Hm.</think>", "")} for each in model.requests[-1]["messages"]
    ]
    assert row["messages"][:-1] == sent and row["messages"][4]["content"] == wordy
    call = {"type": "function", "function": {"name": "get_tracking", "arguments": TRACK["parameters"]}}
    assert as_calls["messages"][4] == {"role": "assistant", "content": "", "tool_calls": [call]}
    assert [each["role"] for each in as_calls["messages"][2:6]] == ["assistant", "user", "assistant", "tool"]


def test_a_seats_rows_are_its_requests_except_the_unreadable_ones(local, model):
    model.script = lambda request: completion("Hello?" if len(model.requests) == 1 else "{}")
    with Api(local.url) as api, opsgym.Client(local.url) as client:
        evaluation = api.submit("with-json", env="supply", tasks=["v2_train_easy"], episodes=1, split="train")
        api.finished(evaluation)
        found = rows(client, "sft", evaluation=evaluation, actions="json", min_score=0)
    assert [row["messages"][:-1] for row in found] == [request["messages"] for request in model.requests[1:]]


def test_older_private_and_play_only_episodes_stay_out_and_an_empty_export_says_why(serve, tmp_path):
    url, store = serve().url, Store(Database(Settings(data_dir=tmp_path)))
    with opsgym.Client(url) as client:
        good = client.episode(play(client, client.start("logistics", seed=0, agent="a"), [TRACK, TELL]))
        unfit = {
            "version": ({"version": 1}, "another version"),
            "gone": ({"env": "gone"}, "another version"),
            "private": ({"split": "private", "secret_id": "k"}, "private"),
            "key": ({"player": "k"}, "key:ID"),
        }
        for name, (change, reason) in unfit.items():
            store.add(good.replace(id=name, tags=[name], **change))
            for format in ("sft", "dpo"):
                with pytest.raises(opsgym.InvalidInput, match=reason):
                    rows(client, format, tag=name)
            assert [row["id"] for row in rows(client, "jsonl", tag=name)] == [name]
        for filters, wanted in (({}, good.id), ({"split": "private"}, "private"), ({"setup": "key:k"}, "key")):
            assert [row["episode"] for row in rows(client, "sft", agent="a", **filters)] == [wanted]
