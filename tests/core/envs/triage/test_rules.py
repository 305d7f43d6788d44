import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opsgym
from opsgym.envs.tickets import example_reply, label, points
from opsgym.envs.tickets.policy import URGENCIES
from opsgym.envs.triage import Triage
from opsgym.envs.triage.grading import points_of_fact, reply_points
from opsgym.envs.triage.models import ACTIONS, State
from opsgym.envs.triage.policies import reference
from opsgym.errors import InvalidInput
from opsgym.types import Scenario


def act(name, value=None):
    return {"action_type": name} | ({} if value is None else {ACTIONS[name].field: value})


def start(task="full_triage", config=None, missing=False, **wanted):
    """The first episode whose first ticket has these labels."""
    rules = Triage(task, config)
    for seed in range(1000):
        case = rules.generate(Scenario("triage", task, "train", seed)).queue[0]
        labels = label(case.facts)
        if case.facts.withheld == missing and all(getattr(labels, name) == value for name, value in wanted.items()):
            env = opsgym.make("triage", task, config=config)
            env.reset(seed=seed)
            return env, case
    raise LookupError(wanted)


def terms(env, name, value=None):
    return env.step(act(name, value))[3]["reward_breakdown"]


def work(env, case, reply=None):
    labels = label(case.facts)
    env.step(act("classify", labels.urgency))
    env.step(act("route", labels.department))
    return terms(env, "draft_response", reply or example_reply(reply_points(case)))


def finish(env):
    while not (step := env.step(reference(State(**env.state()["state"]), Random(0))))[2]:
        pass
    return step


@pytest.mark.parametrize(("given", "reward"), list(zip(URGENCIES, (0, 0.2, 0.5, 1), strict=True)))
def test_an_urgency_earns_less_the_further_off_it_is(given, reward):
    env, _ = start("urgency_classification", urgency="critical")
    observation, earned, _, info = env.step({"action_type": " Classify", "urgency": given.upper(), "reasoning": "?"})
    assert (earned, observation["queue_position"]) == (reward, 2)
    assert "called for critical urgency" in info["explanation"]
    assert env.end()["score"] == pytest.approx(reward / 5)


def test_classifying_before_routing_earns_a_bonus_and_no_score():
    env, _ = start("department_routing", urgency="high", department="returns")
    unclassified = env.fork()
    assert terms(env, "classify", "high") == {"urgency_accuracy": 0.2}
    assert terms(env, "route", "returns") == terms(unclassified, "route", "returns") == {"routing_accuracy": 1}
    assert env.end() == unclassified.end()


def test_only_the_first_answer_counts():
    env, _ = start(urgency="low")
    assert terms(env, "classify", "critical") == {}
    assert terms(env, "classify", "low") == {"error_penalty": -0.1}


def test_asking_gives_the_missing_figure_once_and_pays_nothing():
    env, case = start(missing=True)
    observation, reward, _, info = env.step(act("request_info"))
    assert (reward, info["tool_result"]) == (0, {"follow_up": case.follow_up})
    assert observation["current_ticket"]["follow_up"] == case.follow_up
    assert terms(env, "request_info") == {"error_penalty": -0.1}


def test_asking_when_nothing_is_missing_wastes_a_step_and_tells_nothing():
    env, _ = start()
    _, reward, _, info = env.step(act("request_info"))
    assert (reward, info["tool_result"]) == (-0.05, {"follow_up": "I have nothing to add."})


@pytest.mark.parametrize(
    ("needed", "done", "reward"), [(True, True, 1), (False, False, 1), (True, False, -0.3), (False, True, -0.3)]
)
def test_resolving_without_escalating_is_the_decision_not_to(needed, done, reward):
    env, case = start(escalate=needed, urgency="low")
    work(env, case)
    paid = [terms(env, "escalate", "Because.")] if done else []
    paid.append(terms(env, "resolve"))
    assert [each for each in paid if each] == [{"escalation_correctness": reward}]
    assert env.end()["score"] == pytest.approx((1 if reward == 1 else 0.75) / 5)


def test_a_ticket_counts_only_once_it_is_worked_and_resolved():
    env, case = start()
    assert "without an urgency" in env.step(act("resolve"))[0]["last_action_error"]
    work(env, case)
    assert env.end()["score"] == 0


def test_a_draft_does_not_tell_whether_to_escalate_or_how_urgently():
    env, case = start(escalate=True, urgency="low")
    unsure = example_reply([*points_of_fact(case), points.deadline("high")])
    right = env.fork()
    assert env.fork().step(act("draft_response", unsure)) == right.step(
        act("draft_response", example_reply(reply_points(case)))
    )
    paid = work(env, case, unsure)["response_quality"]
    _, _, _, info = env.step(act("resolve"))
    assert "The reply misses: escalation, deadline." in info["explanation"]
    credit = 5 * env.end()["breakdown"]["reply"]
    assert paid + info["reward_breakdown"]["response_quality"] == pytest.approx(credit, abs=1e-5) and credit <= 0.5


@pytest.mark.parametrize(("dawdle", "bonus"), [(False, {"efficiency_bonus": 0.2}), (True, {})])
def test_a_critical_ticket_pays_a_bonus_unless_a_step_was_wasted(dawdle, bonus):
    env, case = start(escalate=True, urgency="critical")
    if dawdle:
        env.step(None)
    work(env, case)
    env.step(act("escalate", "Because."))
    assert terms(env, "resolve") == bonus


def test_the_last_step_is_clamped_and_says_so():
    env, _ = start("urgency_classification")
    _, reward, _, info = finish(env)
    assert (reward, info["reward_breakdown"]) == (1, {"urgency_accuracy": 1, "terminal": 0.3, "clamp": -0.3})
    assert env.state()["ending"] == "completed"


def test_mistakes_cost_more_near_the_limit_and_the_last_step_ends_the_episode():
    env, _ = start("urgency_classification")
    assert [env.step(None)[1] for _ in range(10)] == [-0.1] * 8 + [-0.2, -0.4]
    assert (env.state()["ending"], env.grade()["score"]) == ("step_limit", 0)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (act("route", "billing"), "no action 'route'. Choose one of request_info, classify"),
        (act("classify"), "The urgency is missing"),
        (act("classify", "urgent"), "no urgency 'urgent'"),
        (None, "not an action"),
    ],
)
def test_a_wrong_action_is_a_step_that_names_its_cause(action, cause):
    env, _ = start("urgency_classification")
    observation, reward, _, info = env.step(action)
    assert (reward, info["valid"], observation["queue_position"]) == (-0.1, False, 1)
    assert cause in observation["last_action_error"]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"weights": {"reply": 0.5}}, "sum to 1"),
        ({"two_levels_off": 0.6}, "two_levels_off"),
        ({"success_from": 0.3}, "failure_under"),
    ],
)
def test_an_impossible_config_is_refused(config, cause):
    with pytest.raises(InvalidInput, match=cause):
        Triage(config=config)


def test_the_rules_state_the_config():
    config = {"one_level_off": 0.35, "max_steps": 77, "weights": {"urgency": 0.05, "reply": 0.45}}
    rules = Triage("full_triage", config).rules()
    assert all(each in rules for each in ("0.35 if one level", "77 steps", "0.05 for urgency", "0.45 for the reply"))


@pytest.mark.parametrize("repeat", [False, True])
def test_the_policy_is_in_the_first_observation_and_in_the_rest_on_request(repeat):
    rules, env = Triage(), opsgym.make("triage", options={"repeat_policy": repeat})
    assert env.reset()["policy"] == rules.rules()
    assert env.step(None)[0]["policy"] == (rules.rules() if repeat else None)


def test_a_model_reads_each_ticket_once():
    env, case = start("department_routing")
    texts = [
        Triage().describe(observation, info)
        for observation, _, _, info in (env.step(act("classify", "low")), env.step(act("route", "general")))
    ]
    assert "Subject:" not in texts[0] and "Ticket 2 of 6" in texts[1] and case.ticket.body not in texts[1]


@pytest.mark.parametrize("task", Triage.tasks)
def test_the_example_actions_are_valid_and_match_the_tools(task):
    rules = Triage(task)
    env = opsgym.make("triage", task)
    env.reset()
    for example, tool in zip(rules.reply_schema()["examples"], rules.tools(), strict=True):
        arguments = {name: example[name] for name in tool["parameters"]["required"]}
        assert rules.action_from_call(tool["name"], arguments) == example
        assert env.step(example)[3]["valid"]


WORDS = st.sampled_from(["low", "critical", "billing", "", "9" * 20_000, "a " * 10_000, "\u0663 h"]) | st.text()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.lists(st.tuples(st.sampled_from(list(ACTIONS)), WORDS), max_size=40))
def test_any_play_keeps_rewards_and_the_state_in_bounds(seed, moves):
    env = opsgym.make("triage", "full_triage")
    env.reset(seed=seed)
    for name, text in moves:
        observation, reward, _, _ = env.step(act(name, text if ACTIONS[name].field else None))
        assert -1 <= reward <= 1 and len(json.dumps(observation)) < 2500
        assert len(json.dumps(env.state())) < 50_000
    assert 0 <= env.end()["score"] <= 1
