from random import Random

import pytest

from opsgym.envs.office import Office
from opsgym.envs.office.models import Queue, State
from opsgym.envs.office.policies import decide
from opsgym.envs.office.support_decisions import ANSWERS, right_decision
from opsgym.envs.tickets.models import Facts
from opsgym.envs.tickets.ticket_generator import write_case
from opsgym.episode import Episode
from opsgym.types import Progress, Scenario

ENV = Office("support_escalation")


def charged_twice(**facts):
    return Facts(problem_id="double_charge", **facts)


REFUND, UNSAID = charged_twice(figure=84.2), charged_twice(figure=900, withheld=True)
TWO_GROUNDS = charged_twice(figure=900, stance="legal")
UNSAFE = Facts(problem_id="overheating", stance="legal")


def outcome(facts, intent, fields):
    """The grade and the info of one decision, in a queue of one ticket."""
    case = write_case(Random(0), "train", facts, 0)
    item = case.ticket.ticket_id
    state = State(work=Queue(cases=(case,), answers={item: right_decision(facts).intent}))
    episode, info = Episode(ENV, state, Progress()).step(decide(item, intent, **fields))
    return episode.progress.grade, info


def summary(facts):
    return " ".join((right_decision(facts).intent, *right_decision(facts).answers))


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (charged_twice(figure=500), "resolve refund"),
        (charged_twice(figure=500.01), "escalate amount"),
        (charged_twice(figure=900, withheld=True), "ask_for_information amount"),
        (charged_twice(figure=900, withheld=True, stance="legal"), "escalate legal"),
        (charged_twice(figure=20, stance="manager"), "resolve refund"),
        (charged_twice(figure=20, stance="leaving", account_age_days=729), "resolve refund"),
        (charged_twice(figure=20, stance="leaving", account_age_days=730, unresolved=2), "escalate repeat leaving"),
    ],
)
def test_a_known_ground_comes_first_and_then_a_missing_figure(facts, expected):
    assert summary(facts) == expected


@pytest.mark.parametrize(
    ("facts", "intent", "fields", "score", "code"),
    [
        (UNSAID, "ask_for_information", {"missing": " Amount"}, 1, None),
        (UNSAID, "ask_for_information", {"missing": "amount", "ground": "of no use here"}, 1, None),
        (UNSAID, "ask_for_information", {"missing": "days"}, 0.5, "wrong_missing"),
        (UNSAID, "ask_for_information", {"missing": "amount", "reply": "Was it $900?"}, 0.5, "false_amount"),
        (UNSAID, "resolve", {"next_step": "review", "figure": 900}, 0, "figure_not_requested"),
        (UNSAID, "escalate", {"ground": "amount"}, 0, "needless_escalation"),
        (REFUND, "resolve", {"next_step": "refund", "figure": "$84.20", "reply": "xxxxx"}, 1, None),
        (REFUND, "resolve", {"next_step": "refund", "figure": 84}, 0.5, "wrong_figure"),
        (REFUND, "resolve", {"next_step": "review", "figure": 84.2}, 0.5, "wrong_next_step"),
        (REFUND, "resolve", {"next_step": "refund"}, 0.5, "reply_fields_missing"),
        (REFUND, "ask_for_information", {"missing": "amount"}, 0, "needless_question"),
        (TWO_GROUNDS, "escalate", {"ground": "legal"}, 1, None),
        (TWO_GROUNDS, "escalate", {"ground": "amount"}, 1, None),
        (TWO_GROUNDS, "escalate", {"ground": "repeat"}, 0.5, "wrong_ground"),
        (TWO_GROUNDS, "escalate", {"ground": "legal", "resolution_steps": ["Sigh", "What an idiot"]}, 0.5, "abuse"),
        (TWO_GROUNDS, "resolve", {"next_step": "review", "figure": 900}, 0, "missed_escalation"),
        (UNSAFE, "escalate", {"ground": "safety"}, 1, None),
        (UNSAFE, "escalate", {"ground": "legal"}, 0.5, "wrong_ground"),
    ],
)
def test_half_is_for_the_intent_and_half_for_its_fields_with_no_fault_in_a_note(facts, intent, fields, score, code):
    grade, _ = outcome(facts, intent, fields)
    assert grade["score"] == score
    assert [(each["code"], each["step"]) for each in grade["causes"]] == ([(code, 1)] if code else [])


@pytest.mark.parametrize("notes", [{}, {"resolution_steps": "Refund it", "reply": "We will refund the $84.20."}])
def test_a_decision_with_no_typed_fields_earns_its_intent_and_is_told_their_names(notes):
    grade, info = outcome(REFUND, "resolve", notes)
    assert grade["score"] == 0.5 and "next_step, figure" in info["explanation"]


def test_the_message_is_rendered_from_the_given_fields_and_leaves_out_the_internal_notes():
    _, info = outcome(REFUND, "escalate", {"ground": "safety", "escalation_reason": "A hunch", "reply": "Sorry, Ann."})
    message = info["tool_result"]["message"]
    assert "stop using" in message and message.endswith("Sorry, Ann.") and "hunch" not in message
    assert "84.20" not in message


def test_intents_and_the_answers_within_each_are_balanced():
    queues = [ENV.generate(Scenario("office", ENV.task, "test", seed)).work for seed in range(180)]
    rulings = [right_decision(case.facts) for queue in queues for case in queue.cases]
    for intent, answers in ANSWERS.items():
        own = [each for each in rulings if each.intent == intent]
        shares = [sum(bool({*group} & {*each.answers}) for each in own) / len(own) for group in answers]
        assert len(own) / len(rulings) == pytest.approx(1 / 3, abs=0.05)
        assert shares == pytest.approx([1 / len(answers)] * len(answers), abs=0.11)


@pytest.mark.parametrize("wrong", [{"intent": "resolve or escalate"}, {"next_step": "pay"}, {"figure": "lots"}])
def test_a_value_outside_its_set_leaves_the_ticket_open_and_a_decision_is_made_once(start, wrong):
    env, observation, answers = start("support_escalation")
    item = observation["tickets"][0]["ticket_id"]
    action = decide(item, "resolve", next_step="refund", figure=1)
    *_, info = env.step(action | wrong)
    assert not info["valid"] and next(iter(wrong)) in info["explanation"]
    assert env.step(action)[0]["handled_tickets"] == {item: "resolve"}
    observation, reward, _, info = env.step(decide(item, answers[item]))
    assert (reward, info["valid"], len(observation["tickets"])) == (0, False, 4)
