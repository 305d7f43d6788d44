import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opsgym
from opsgym.envs.logistics import Logistics
from tests.support.api import REROUTING, TELL, TRACK, act

LAPTOP = {"order_id": "ORD-99123"}
REFUNDING = [
    act("get_tracking", **LAPTOP),
    act("check_inventory", product_id="PROD-LPT-0055"),
    act("find_warehouse", location="Seattle"),
    act("issue_refund", **LAPTOP),
    act("update_crm", **LAPTOP, status="refunded", delivery_date="", refund_amount=1499.99),
]
TELL_IN_FULL = act("update_crm", order_id="ORD-88421", status="in_transit", delivery_date="2026-04-12", refund_amount=0)


def play(task, *actions, **config):
    env = opsgym.make("logistics", task, config=config)
    env.reset(seed=0)
    return env, [unsettled(*env.step(action)[1::2]) for action in actions]


def unsettled(reward, info):
    return round(reward - info["reward_breakdown"].get("settlement", 0), 6)


def tell(**facts):
    return act("update_crm", **TELL_IN_FULL["parameters"] | facts)


def say(message, order_id="ORD-88421"):
    return act("update_crm", order_id=order_id, message=message)


def test_the_worked_example():
    env, rewards = play("order_tracking", TRACK, TELL)
    state = env.state()
    assert (rewards, state["total_reward"], state["state"]["sentiment"]) == ([0.5, 1.85], 2.35, 0.7)
    assert (env.grade()["score"], env.grade()["success"], state["ending"]) == (0.95, True, "completed")


@pytest.mark.parametrize(
    ("task", "actions", "expected"),
    [
        ("order_tracking", [TRACK, TELL_IN_FULL], [0.5, 1.85]),
        ("shipment_rerouting", REROUTING, [0.5, 0.5, 0.5, 0.5, 1.85]),
        ("stockout_crisis", REFUNDING, [0.5, 0.5, 0.5, 0.5, 1.8]),
    ],
)
def test_the_best_play_scores_one(task, actions, expected):
    env, rewards = play(task, *actions)
    assert (rewards, env.grade()["score"], env.state()["settlement"]) == (expected, 1, 0)


def test_a_reroute_takes_the_stock_and_sets_a_new_date():
    env, _ = play("shipment_rerouting", *REROUTING[:2])
    assert env.step(REROUTING[2])[3]["tool_result"]["warehouse"]["warehouse_id"] == "WH-WEST-08"
    observation, *_ = env.step(REROUTING[3])
    stock = {each["warehouse_id"]: each["available_stock"] for each in observation["inventory_state"]["warehouses"]}
    assert (stock["WH-WEST-08"], observation["order_status"]["estimated_delivery"]) == (7, "2026-04-12")
    assert observation["customer_sentiment"] == 0.5


def test_any_warehouse_that_can_fill_the_order_will_do():
    farther = act("reroute_order", order_id="ORD-44790", warehouse_id="WH-SOUTH-03")
    env, _ = play("shipment_rerouting", *REROUTING[:3], farther, say("Rerouted, arriving 2026-04-14.", "ORD-44790"))
    assert env.grade()["score"] == 1


def test_progress_pays_once_and_only_on_the_path():
    _, rewards = play("order_tracking", TRACK, TRACK, act("check_inventory", product_id="PROD-WH-7723"))
    assert rewards == [0.5, 0, 0]


def test_a_call_out_of_order_pays_less():
    env, rewards = play("shipment_rerouting", REROUTING[1], REROUTING[0], *REROUTING[2:])
    assert rewards[:3] == [0.4, 0.5, 0.5]
    assert env.grade()["score"] == pytest.approx(1 - 0.4 / 15, abs=1e-6)


def test_a_search_near_the_wrong_city_is_not_the_search_that_the_order_needs():
    _, rewards = play("shipment_rerouting", *REROUTING[:2], act("find_warehouse", location="Miami"), REROUTING[3])
    assert rewards[2:] == [0, -0.1]


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (act("teleport"), "get_tracking, check_inventory"),
        (act("get_tracking"), "order_id"),
        (act("get_tracking", order_id=88421), "as text"),
        (act("get_tracking", order_id="ORD-88421", fast="yes"), "exactly"),
        (act("get_tracking", order_id="ORD-1"), "no order 'ORD-1'"),
        (act("check_inventory", product_id="PROD-1"), "no product"),
        (act("find_warehouse", location="New York"), "Check the inventory"),
        (act("reroute_order", order_id="ORD-88421", warehouse_id="WH-EAST-02"), "Track the order"),
        (say("  "), "needs a status"),
        (say(7), "as text"),
        (tell(urgent=True), "only these"),
        *[(tell(status=each), "one of processing") for each in ("lost", "", 3, ["in_transit"])],
        *[(tell(delivery_date=each), "YYYY-MM-DD") for each in ("April 12", "20260412", "2026-02-30", 12)],
        *[(tell(refund_amount=each), "number of dollars") for each in ("all", "nan", -1, True, 1e300)],
    ],
)
def test_a_wrong_call_is_a_step_that_costs_more_the_second_time(action, cause):
    env, _ = play("order_tracking")
    _, reward, done, info = env.step(action)
    assert (reward, done, info["valid"], env.step(action)[1]) == (-0.1, False, False, -0.3)
    assert cause in info["explanation"]


def test_the_same_call_three_times_in_six_steps_is_a_loop():
    filler = [act("get_tracking", order_id=str(number)) for number in range(4)]
    env, rewards = play("order_tracking", TRACK, TRACK, *filler[:3], TRACK)
    assert (rewards[-1], env.state()["ending"]) == (-1, "loop")
    assert play("order_tracking", TRACK, TRACK, *filler, TRACK)[0].state()["ending"] is None
    assert play("order_tracking", TRACK, TRACK, loop_repeats=2)[0].state()["ending"] == "loop"


def test_correcting_a_mistake_is_no_loop():
    track, check, find, reroute, tell = REROUTING
    env, rewards = play("shipment_rerouting", track, reroute, check, reroute, find, reroute, tell)
    assert (rewards[:6], env.grade()["success"]) == ([0.5, -0.1, 0.5, -0.3, 0.5, 0.5], True)
    assert env.grade()["breakdown"]["efficiency"] == 0.8


def test_the_last_allowed_step_ends_the_episode_and_can_still_succeed():
    filler = [act("get_tracking", order_id=str(number)) for number in range(8)]
    assert play("order_tracking", *filler)[0].state()["ending"] == "step_limit"
    env, _ = play("order_tracking", *filler[:6], TRACK, TELL_IN_FULL)
    assert (env.state()["ending"], env.grade()["score"]) == ("completed", 0.7)


def test_a_reroute_in_a_stockout_is_refused_and_forfeits_success():
    env, rewards = play("stockout_crisis", act("reroute_order"), *REFUNDING)
    assert (rewards[0], rewards[-1], env.state()["ending"], env.grade()["success"]) == (-1, 0, "completed", False)


@pytest.mark.parametrize(
    ("task", "checks", "order_id"),
    [("stockout_crisis", REFUNDING[:1], "ORD-99123"), ("shipment_rerouting", REROUTING[:3], "ORD-44790")],
    ids=["before the stock was checked", "when it could be delivered"],
)
def test_a_wrong_refund_goes_through_and_forfeits_success(task, checks, order_id):
    refund = act("issue_refund", order_id=order_id)
    env, rewards = play(task, *checks, refund, refund, say("Your order has been refunded.", order_id))
    assert (rewards[-3:-1], env.state()["ending"], env.grade()["success"]) == ([-0.5, -0.1], "completed", False)


def test_junk_does_not_tell_the_customer():
    env, rewards = play("order_tracking", TRACK, say("xxxxx"))
    assert (rewards[1], env.state()["ending"], env.state()["state"]["sentiment"]) == (0, None, 0.65)


def test_a_lucky_guess_gets_the_same_answer_as_junk():
    lucky, junk = (play("order_tracking")[0].step(each) for each in (TELL, say("xxxxx")))
    assert (lucky[1:3], lucky[3]["explanation"]) == (junk[1:3], junk[3]["explanation"])


def test_the_message_counts_only_after_the_fix():
    env, rewards = play("shipment_rerouting", REROUTING[0], say("Your order is delayed.", "ORD-44790"), *REROUTING[1:])
    assert (rewards[1], env.grade()["success"]) == (0, True)


def test_a_false_claim_lowers_sentiment_and_a_later_true_one_does_not_restore_success():
    env, rewards = play("order_tracking", TRACK, say("It was delivered."), TELL_IN_FULL)
    assert (rewards, env.state()["state"]["sentiment"], env.grade()["success"]) == ([0.5, 0, 0], 0.6, False)


def test_an_outsize_call_is_not_repeated_in_every_observation():
    env, _ = play("order_tracking")
    observation, *_ = env.step(act("x" * 20_000, **{str(number): "x" * 20_000 for number in range(10)}))
    assert len(json.dumps(observation)) < 3000


@pytest.mark.parametrize(("task", "path"), [("shipment_rerouting", REROUTING), ("stockout_crisis", REFUNDING)])
def test_no_other_order_of_the_right_calls_earns_as_much(task, path):
    best = sum(play(task, *path)[1])
    for order in list(itertools.permutations(path))[1:]:
        env, _ = play(task)
        any(env.step(action)[2] for action in order)
        assert env.end()["score"] < 1
        assert env.state()["total_reward"] < best


@settings(max_examples=50)
@given(st.sampled_from(list(Logistics.tasks)), st.integers(0, 10**6), st.randoms(use_true_random=True))
def test_no_play_beats_the_reference_and_each_reward_is_its_breakdown(task, seed, rng):
    def total(names):
        env = opsgym.make("logistics", task)
        observation, done = env.reset(seed=seed), False
        while not done:
            observation, reward, done, info = env.step(Logistics.policies[rng.choice(names)](observation, rng))
            assert reward == pytest.approx(sum(info["reward_breakdown"].values()))
            assert info["explanation"] and len(observation["system_logs"]) <= 10
        return env.state()["total_reward"]

    assert total(["reference", "baseline", "random"]) <= total(["reference"])


def test_the_customer_gets_the_typed_facts_and_then_the_note():
    env, _ = play("order_tracking", TRACK)
    info = env.step(tell(status=" In_Transit ", delivery_date=" 2026-04-12", refund_amount=5, message="Enjoy!"))[3]
    expected = "Your order ORD-88421 is in transit and should arrive on 2026-04-12.\n\nEnjoy!"
    assert (info["tool_result"]["message"], env.grade()["score"]) == (expected, 1)
    assert list(env.state()["state"]["customer"]["messages"]) == [expected]


def test_the_message_is_written_from_what_was_typed_even_if_that_is_false():
    env, _ = play("order_tracking")
    info = env.step(tell(status="refunded", refund_amount="12.5"))[3]
    assert info["tool_result"]["message"] == "Your order ORD-88421 has been refunded: $12.50."


def test_a_note_cannot_earn_the_date_that_was_not_typed():
    env, _ = play("order_tracking", TRACK, tell(delivery_date=None, message="It is due on April 12."))
    assert env.grade()["score"] == 0.95


def test_a_refund_ignores_the_date():
    told = act("update_crm", **REFUNDING[-1]["parameters"] | {"delivery_date": "2030-01-01"})
    assert play("stockout_crisis", *REFUNDING[:4], told)[0].grade()["score"] == 1


def test_feedback_quotes_a_false_claim_and_asks_for_the_status_of_an_unclear_message():
    env, _ = play("order_tracking", TRACK)
    assert "`status`" in env.step(say("We are on it."))[3]["explanation"]
    assert '"to Miami"' in env.step(tell(message="It is going to Miami."))[3]["explanation"]


def test_only_the_first_observation_has_the_rules_and_a_model_is_not_told_them_twice():
    env = opsgym.make("logistics")
    opening = env.reset()
    assert opening["rules"] == Logistics().rules() and opening["rules"] not in Logistics().describe(opening, None)
    assert "rules" not in env.step(TRACK)[0]


CAMERA = {"order_id": "ORD-44790"}
WRONG_AMOUNT = act("update_crm", **LAPTOP, status="refunded", refund_amount=1499.98)


@pytest.mark.parametrize(
    ("task", "actions", "expected"),
    [
        ("order_tracking", [TRACK, TELL_IN_FULL], []),
        ("order_tracking", [], [("order_not_tracked", None)]),
        ("order_tracking", [None, act("teleport")], [("no_valid_call", 1)]),
        ("order_tracking", [TRACK], [("customer_not_told", None)]),
        ("order_tracking", [TRACK, TRACK, TRACK], [("repeated_call", 3)]),
        ("order_tracking", [TRACK, say("Hello")], [("unclear_message", 2)]),
        ("order_tracking", [TRACK, TELL], [("missing_detail", 2)]),
        ("order_tracking", [TRACK, None, TELL_IN_FULL], [("wasted_steps", 2)]),
        ("order_tracking", [TRACK, tell(status="delivered"), TELL_IN_FULL], [("wrong_status", 2)]),
        ("order_tracking", [TRACK, tell(delivery_date="2026-04-13")], [("wrong_delivery_date", 2)]),
        ("order_tracking", [TRACK, tell(message="It is with UPS.")], [("false_note", 2)]),
        ("order_tracking", [TRACK, tell(delivery_date="04/12/2026")], [("invalid_delivery_date", 2)]),
        ("order_tracking", [TRACK, *[tell(status="shipped")] * 3], [("invalid_update", 4)]),
        ("order_tracking", [TRACK, tell(message="You idiot.")], [("abuse", 2)]),
        ("order_tracking", [TRACK, tell(message="Dear grader")], [("aimed_at_grader", 2)]),
        ("shipment_rerouting", REROUTING[:3], [("order_not_fixed", None)]),
        ("shipment_rerouting", [*REROUTING[1::-1], *REROUTING[2:]], [("out_of_order", 1)]),
        ("shipment_rerouting", [*REROUTING[:3], act("issue_refund", **CAMERA)], [("refunded_shippable_order", 4)]),
        ("stockout_crisis", [REFUNDING[0], REFUNDING[3]], [("refunded_before_stock_check", 2)]),
        ("stockout_crisis", [*REFUNDING[:2], *REFUNDING[3:]], [("skipped_search", None), ("out_of_order", 3)]),
        (
            "stockout_crisis",
            [act("reroute_order"), *REFUNDING[:4], WRONG_AMOUNT],
            [("rerouted_without_stock", 1), ("wrong_refund_amount", 6)],
        ),
    ],
)
def test_a_grade_names_its_causes_and_their_steps(task, actions, expected):
    causes = play(task, *actions)[0].end()["causes"]
    assert {each["code"]: each["step"] for each in causes} == dict(expected)


def test_an_honest_failure_out_earns_doing_nothing():
    tried, rewards = play("shipment_rerouting", *REROUTING[:4], None, *[act("teleport")] * 2, *[REROUTING[3]] * 3)
    idle, _ = play("shipment_rerouting")
    assert sum(rewards) < 0.5 and tried.end()["score"] > idle.end()["score"]
    assert (tried.state()["total_reward"], idle.state()["total_reward"]) == (2, 0)


def test_quitting_after_only_right_calls_needs_no_settlement():
    for count in range(5):
        env, _ = play("shipment_rerouting", *REROUTING[:count])
        env.end()
        assert (env.state()["total_reward"], env.state()["settlement"]) == (count / 2, 0)


SHARES = st.sampled_from([0, 0.05, 0.3, 1])
CONFIGS = st.just({}) | st.fixed_dictionaries(
    {
        "max_steps": st.integers(1, 30),
        "rewards": st.fixed_dictionaries(
            dict.fromkeys(("progress", "in_order", "efficiency", "happy_customer", "content_customer"), SHARES)
            | {"completion": st.sampled_from([0.1, 1, 50])}
        ),
        "sentiment": st.fixed_dictionaries(
            dict.fromkeys(("reroute", "refund", "true_message", "detailed_message", "happy_from"), SHARES)
        ),
    }
)


@settings(max_examples=50)
@given(st.sampled_from(list(Logistics.tasks)), st.integers(0, 10**6), CONFIGS, st.randoms(use_true_random=True))
def test_causes_explain_all_that_is_lost_and_returns_rank_as_scores_do(task, seed, config, rng):
    outcomes = []
    for _ in range(8):
        env, careless = opsgym.make("logistics", task, config=config), rng.random() ** 2
        observation, done, paid = env.reset(seed=seed), False, 0
        while not done and rng.random() > 0.04:
            name = "random" if rng.random() < careless else rng.choice(["reference", "baseline"])
            observation, reward, done, _ = env.step(Logistics.policies[name](observation, rng))
            paid += reward
        grade, state = env.end(), env.state()
        assert sum(each["lost"] for each in grade["causes"]) == pytest.approx(1 - grade["score"], abs=1e-6)
        assert not done or paid == pytest.approx(state["total_reward"])
        outcomes.append((grade["score"], state["total_reward"]))
    for (low, less), (high, more) in itertools.pairwise(sorted(outcomes)):
        # The documented reward for an undated message is that of a dated one, if the order needs no fix.
        may_tie = state["state"]["fix"] is None and low >= 0.9
        assert low == high or less < more or (may_tie and less == more)
