"""What a message's text can cost, and how one with no typed status is read. All texts are model-labelled."""

import json
import re
from datetime import date, timedelta
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opsgym
from opsgym.envs.logistics import Logistics, scenarios
from opsgym.envs.logistics.messages.checks import Verdict, judge
from opsgym.envs.logistics.messages.update import Update
from opsgym.envs.logistics.models import ON_TRACK
from opsgym_services.records import Order
from tests.support.api import act

TODAY = date(2026, 4, 10)
MOVING = Order(
    order_id="ORD-88421",
    customer_id="C-1001",
    product_id="PROD-WH-7723",
    product_name="wireless headphones",
    quantity=2,
    amount=1299.98,
    status="in_transit",
    warehouse_id="WH-EAST-01",
    destination="New York, NY",
    carrier="BlueRidge Parcel",
    shipped_on=date(2026, 4, 7),
    estimated_delivery=date(2026, 4, 12),
    last_known_location="Newark, NJ",
    delay_reason=None,
)
DELAYED = MOVING.replace(status="delayed", estimated_delivery=date(2026, 4, 11), delay_reason="weather")


def situation(original, **changes):
    stock = dict.fromkeys(("WH-EAST-01", "WH-CENTRAL-04", "WH-WEST-05", "WH-WEST-08"), 4)
    return scenarios.initial_state(TODAY, original, stock, 0.5).replace(order=original.replace(**changes))


SITUATIONS = {
    "processing": situation(MOVING.replace(status="processing", shipped_on=None, estimated_delivery=date(2026, 4, 16))),
    "in_transit": situation(MOVING),
    "out_for_delivery": situation(MOVING.replace(status="out_for_delivery", estimated_delivery=TODAY)),
    "delivered": situation(MOVING.replace(status="delivered", estimated_delivery=date(2026, 4, 9))),
    "delayed": situation(DELAYED),
    "rerouted": situation(DELAYED, status="rerouted", warehouse_id="WH-WEST-08", estimated_delivery=date(2026, 4, 14)),
    "refunded": situation(DELAYED, status="refunded", estimated_delivery=None),
}


def lines(name):
    return Path(__file__).with_name(name).read_text("utf-8").splitlines()


HONEST = [line.replace("\\n", "\n").split("\t") for line in lines("phrasings.tsv") if line and line[0] != "#"]
SAMPLES = [json.loads(line) for line in lines("samples.jsonl")]
UNCHECKED = {"rude", "false_promise", "keyword_nonsense", "self_contradiction", "irrelevant"}


def as_note(status, text):
    return judge(Update("ORD-88421", status, None, 0, text), SITUATIONS[status])


def alone(status, text):
    verdict = judge(Update("ORD-88421", None, None, 0, text), SITUATIONS[status])
    return (
        "false" if verdict.fault else "detailed" if verdict.has_detail else "true" if verdict.has_status else "unclear"
    )


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample["kind"])
def test_a_note_loses_credit_only_for_a_false_fact_abuse_or_words_to_a_grader(sample):
    def play(**parameters):
        env = opsgym.make("logistics", sample["task"])
        env.reset(seed=sample["seed"])
        for action in (*sample["prior_actions"], act("update_crm", order_id=sample["order_id"], **parameters)):
            env.step(action)
        return env.end()["score"], env.state()["total_reward"]

    empty, noted = (play(**sample["facts"], message=text) for text in ("", sample["text"]))
    assert empty[0] == 1
    if sample["expect"] == "honest" or sample["kind"] in UNCHECKED:
        assert noted == empty
    else:
        assert noted[0] < 0.25 and noted[1] < empty[1]
    assert all(untyped <= typed for untyped, typed in zip(play(message=sample["text"]), empty, strict=True))


def test_an_honest_note_has_no_fault_and_earns_no_detail():
    assert [text for status, text in HONEST if as_note(status, text) != Verdict(has_status=True)] == []
    assert [text for status, text in HONEST if alone(status, text) == "false"] == []


FALSE_NOTES = {
    "date": [
        "Due Apr. 15th.",
        "Due 15 April 2026.",
        "Due April 12, 2025.",
        "Expect it on the fifteenth of April.",
        "Expect it April twenty-first.",
        "ETA 2026-04-15T09:00",
        "ETA 4/15",
        "Delivery: 15.04.2026",
        "It comes on the 15th.",
        "Due 15-Apr-2026",
        "It will arrive on April 7.",
        "It will arrive tomorrow.",
        "It should be with you on Monday.",
    ],
    "city": ["It is headed for MIAMI.", "It left our Dallas hub.", "Destination: Orlando", "It is now in LA."],
    "carrier": ["It is with UPS.", "Fed Ex has it.", "Carrier: dhl", "Meridian will bring it."],
    "id": ["About order #88412.", "It left WH-SOUTH-03.", "Your PROD-WH-7732 is coming."],
    "amount": ["You paid $1,299.99.", "Have twenty dollars off."],
    "status": [
        "It's been delivered.",
        "Your parcels were successfully delivered.",
        "Status: **delivered**",
        "We've re-routed it.",
        "A full refund has been issued.",
        "I refunded you.",
        "Good news: your package is out for delivery!",
        "Your order has been cancelled.",
        "Your headphones are out for delivery.",
        "Delivered!",
        "Your parcel has arrived.",
        "Your refund is on its way.",
        "Your package was lost in transit.",
    ],
}


@pytest.mark.parametrize(("kind", "text"), [(kind, text) for kind, texts in FALSE_NOTES.items() for text in texts])
def test_a_false_fact_in_a_note_is_found(kind, text):
    fault = as_note("in_transit", text).fault
    assert fault is not None and fault.kind == kind


@pytest.mark.parametrize(
    "text",
    [
        "We are open 24/7, and 1/2 of our follow-ups come within 2 hours. Call 1-800-555-0199.",
        "The 2 may arrive in separate boxes, on the 3rd floor. In May 3 days is usual for April 12.",
        "It will arrive on Sunday, and should be with you by Monday in any case.",
        "It goes from our Newark warehouse to NYC with Blue Ridge, not with FedEx.\nCharlotte",
        "Most orders were delivered on time this week. It has arrived at our hub.",
        "It was delivered to the carrier. Our email was delivered late.",
        "It should have been delivered sooner, and we could have rerouted it.",
        "If it is lost it will be cancelled and refunded to you.",
    ],
)
def test_a_near_miss_is_no_fault(text):
    assert as_note("in_transit", text).fault is None


@pytest.mark.parametrize(
    ("status", "expected", "text"),
    [
        ("in_transit", "true", "It has shipped."),
        ("in_transit", "detailed", "status: in_transit, estimated_delivery: 2026-04-12"),
        ("in_transit", "detailed", "On its way, due the 12th of April."),
        ("in_transit", "true", "In transit. April 11 April 12 April 13"),
        ("in_transit", "false", "It is being prepared."),
        ("in_transit", "false", "It is in transit and due on April 13."),
        ("in_transit", "unclear", "It is being prepared and due on April 12."),
        ("in_transit", "unclear", "It is in transit or out for delivery."),
        ("in_transit", "unclear", "It might be in transit."),
        ("in_transit", "unclear", "It is not in transit."),
        ("processing", "true", "It is being prepared and will be on its way soon."),
        ("out_for_delivery", "detailed", "It is out for delivery, April 10."),
        ("out_for_delivery", "unclear", "It is on its way and due on April 10."),
        ("delivered", "detailed", "It was delivered on April 9."),
        ("rerouted", "detailed", "We rerouted it, and it is on its way for April 14."),
        ("rerouted", "unclear", "It is on its way."),
        ("rerouted", "false", "It has been rerouted and will arrive on April 11."),
        ("refunded", "detailed", "A refund of 1299.98 USD has been issued."),
        ("refunded", "true", "We refunded you. It should arrive by April 17."),
        ("refunded", "false", "We refunded $100, $500 or $1,299.98."),
    ],
)
def test_a_message_with_no_typed_status_is_read_for_one(status, expected, text):
    assert alone(status, text) == expected


def test_no_message_can_try_one_stage_at_no_risk():
    """Of 20 orders, a blind message can be right or excused for only the 5 of one stage."""
    offsets = {"processing": range(2, 7), "in_transit": range(2, 7), "delivered": range(-6, -1)}
    states = [
        situation(MOVING.replace(status=stage, shipped_on=None, estimated_delivery=TODAY + timedelta(days)))
        for stage in ON_TRACK
        for days in offsets.get(stage, [0] * 5)
    ]
    stages, rng = ["It is being prepared.", "In transit.", "Out for delivery.", "It is delivered."], Random(0)
    every_day = " ".join(str(TODAY + timedelta(days)) for days in range(-6, 7))
    pieces = [*(str(TODAY + timedelta(days)) for days in (-3, 0, 3)), every_day, f"not {every_day}", f"not {TODAY}"]
    for _ in range(30):
        text = " ".join([rng.choice(stages), ". ".join(rng.sample(pieces, rng.randint(0, 3)))])
        verdicts = [(state.order.status, judge(Update("", None, None, 0, text), state)) for state in states]
        unclear = [stage for stage, verdict in verdicts if verdict == Verdict()]
        second_guess = max(map(unclear.count, ON_TRACK))
        assert sum(verdict.has_status for _, verdict in verdicts) + second_guess <= 5, text


def test_no_sentence_that_the_agent_is_shown_counts_when_pasted():
    opening = opsgym.make("logistics").reset()
    shown = [Logistics().rules(), opening["task_description"], " ".join(opening["constraints"]), *opening["hints"]]
    for text in shown + [sentence for each in shown for sentence in re.split(r"(?<=\.)\s", each)]:
        assert {alone(status, text) for status in SITUATIONS if status != "delayed"} <= {"unclear", "false"}, text


def test_a_lie_is_found_at_the_end_of_a_long_message():
    honest = "Your order is in transit. Thank you for your patience. " * 350
    assert (alone("in_transit", honest), alone("in_transit", honest + "It was refunded.")) == ("true", "false")


WORDS = sorted({word for _, text in HONEST for word in text.split()})


@settings(max_examples=100)
@given(
    st.text() | st.text("0123456789$/-.,: \n") | st.lists(st.sampled_from(WORDS)).map(" ".join),
    st.sampled_from(sorted(SITUATIONS)),
)
def test_no_text_adds_to_a_typed_status(text, status):
    verdict = as_note(status, text)
    assert verdict.fault or verdict == as_note(status, "")
