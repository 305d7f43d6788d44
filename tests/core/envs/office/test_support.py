from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsgym.envs.office import Office
from opsgym.envs.office.models import Queue, State
from opsgym.envs.office.policies.moves import decide
from opsgym.envs.office.support.decisions import ANSWERS, ruling
from opsgym.envs.office.support.fields import giving
from opsgym.envs.tickets import Facts, draw_case
from opsgym.envs.tickets.text import plain
from opsgym.episode import Episode
from opsgym.types import Progress, Scenario

ENV = Office("support_escalation")
FIELDS = [line.split("\t") for line in Path(__file__).with_name("fields.tsv").read_text().splitlines()[1:]]
SORRY = "I am sorry that you were charged twice."
ASKING = f"{SORRY} How much was the second payment?"
ESCALATING = f"{SORRY} I have escalated this."


def charged_twice(**facts):
    return Facts(problem_id="double_charge", **facts)


def outcome(wanted, intent, note, reply):
    """The score of one decision on a ticket about a double charge, whose ruling has these `wanted` answers."""
    case = draw_case(
        Random(0), "train", wanted=lambda facts: facts.problem_id == "double_charge" and summary(facts) == wanted
    )
    item = case.ticket.ticket_id
    state = State(work=Queue(cases=(case,), answers={item: ruling(case.facts).intent}))
    episode, _ = Episode(ENV, state, Progress()).step(decide(item, intent, note, reply.format(case.facts.figure)))
    return episode.progress.grade["score"]


def summary(facts):
    return " ".join((ruling(facts).intent, *ruling(facts).answers))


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
    ("wanted", "intent", "note", "reply", "score"),
    [
        ("ask_for_information amount", "ask_for_information", "The amount", ASKING, 1),
        ("ask_for_information amount", "ask_for_information", ["how much was taken"], ASKING, 1),
        ("ask_for_information amount", "ask_for_information", "The amount", SORRY, 0.5),
        ("ask_for_information amount", "ask_for_information", "The amount", "How much was it, if I may ask?", 0.5),
        ("ask_for_information amount", "ask_for_information", "Order number", ASKING, 0.5),
        ("ask_for_information amount", "ask_for_information", "amount, how many people", ASKING, 0.5),
        ("ask_for_information amount", "escalate", "Over the limit", ESCALATING, 0),
        ("resolve refund", "resolve", ["Check the card", "Refund it"], f"{SORRY} We will refund the ${{:.2f}}.", 1),
        ("resolve refund", "resolve", "Refund", f"{SORRY} We will refund it.", 0.75),
        ("resolve refund", "resolve", "Refund, or call an engineer", f"{SORRY} We will refund it.", 0.5),
        ("escalate legal", "escalate", "They threaten to sue", ESCALATING, 1),
        ("escalate legal", "escalate", "Legal threat or safety risk", ESCALATING, 0.5),
        ("escalate amount", "escalate", "Above $500", f"{ESCALATING} We will refund it in full.", 0.5),
    ],
)
def test_half_is_for_the_intent_and_half_for_a_reply_behind_a_right_field(wanted, intent, note, reply, score):
    assert outcome(wanted, intent, note, reply) == score


@pytest.mark.parametrize(("intent", "right", "counts", "text"), FIELDS)
def test_a_field_counts_if_it_gives_the_right_answer(intent, right, counts, text):
    assert giving(intent, (right,)).met(plain(text)) == (counts == "yes")


@given(st.sampled_from(list(ANSWERS)), st.lists(st.sampled_from([each[-1] for each in FIELDS]), min_size=1, max_size=3))
def test_no_field_is_right_for_two_answers(intent, texts):
    text = plain(", ".join(texts))
    assert sum(any(giving(intent, (each,)).met(text) for each in group) for group in ANSWERS[intent]) <= 1


def test_intents_and_the_answers_within_each_are_balanced():
    queues = [ENV.generate(Scenario("office", ENV.task, "test", seed)).work for seed in range(180)]
    rulings = [ruling(case.facts) for queue in queues for case in queue.cases]
    for intent, answers in ANSWERS.items():
        own = [each for each in rulings if each.intent == intent]
        shares = [sum(bool({*group} & {*each.answers}) for each in own) / len(own) for group in answers]
        assert len(own) / len(rulings) == pytest.approx(1 / 3, abs=0.05)
        assert shares == pytest.approx([1 / len(answers)] * len(answers), abs=0.11)


def test_a_decision_needs_its_own_field_and_is_made_once(start):
    env, observation, answers = start("support_escalation")
    item = observation["tickets"][0]["ticket_id"]
    action = decide(item, "resolve", "Refund", "Done.")
    assert "escalation_reason" in env.step(action | {"intent": "escalate"})[3]["explanation"]
    assert env.step(action)[0]["handled_tickets"] == {item: "resolve"}
    observation, reward, _, info = env.step(decide(item, answers[item], "Refund", "Done."))
    assert (reward, info["valid"], len(observation["tickets"])) == (0, False, 4)
