"""The message checker, held to a table of model-written, model-labelled phrasings."""

import re
from datetime import date
from pathlib import Path
from random import Random
from typing import Any, get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opsgym
from opsgym.envs.logistics import Logistics
from opsgym.envs.logistics.messages import Facts, Verdict, judge
from opsgym_services.records import Order

TODAY = date(2026, 4, 10)
MOVING = Order(
    order_id="ORD-88421",
    customer_id="C-1001",
    product_id="PROD-WH-7723",
    product_name="Wireless Headphones",
    quantity=2,
    amount=1299.98,
    status="in_transit",
    warehouse_id="WH-EAST-01",
    destination="New York, NY",
    carrier="FedEx",
    shipped_on=date(2026, 4, 7),
    estimated_delivery=date(2026, 4, 12),
    last_known_location="Philadelphia, PA",
    delay_reason=None,
)
DELAYED = MOVING.replace(status="delayed", estimated_delivery=date(2026, 4, 11), delay_reason="weather")
SOLD_OUT = DELAYED.replace(shipped_on=None, delay_reason="out of stock")
CHEAP = SOLD_OUT.replace(quantity=1, amount=50.0)


def on_track(**changes: Any) -> Facts:
    order = MOVING.replace(**changes)
    return Facts(order, order, TODAY, None)


def refund(order: Order) -> Order:
    return order.replace(status="refunded", estimated_delivery=None)


REROUTED = DELAYED.replace(status="rerouted", warehouse_id="WH-WEST-08", estimated_delivery=date(2026, 4, 14))
SITUATIONS = {
    "processing": on_track(status="processing", shipped_on=None, estimated_delivery=date(2026, 4, 16)),
    "in_transit": on_track(),
    "out_for_delivery": on_track(status="out_for_delivery", estimated_delivery=TODAY),
    "delivered": on_track(status="delivered", estimated_delivery=date(2026, 4, 9)),
    "odd_names": on_track(product_name="Delayed Start Kettle May 4", destination="Cape May, NJ"),
    "needs_reroute": Facts(DELAYED, DELAYED, TODAY, "reroute"),
    "needs_refund": Facts(SOLD_OUT, SOLD_OUT, TODAY, "refund"),
    "rerouted": Facts(REROUTED, DELAYED, TODAY, "reroute"),
    "refunded": Facts(refund(SOLD_OUT), SOLD_OUT, TODAY, "refund"),
    "refunded_50": Facts(refund(CHEAP), CHEAP, TODAY, "refund"),
    "refunded_by_mistake": Facts(refund(MOVING), MOVING, TODAY, None),
}
SETTLED = ("processing", "in_transit", "out_for_delivery", "delivered", "rerouted", "refunded")
LINES = Path(__file__).with_name("phrasings.tsv").read_text(encoding="utf-8").splitlines()
TABLE = [line.replace("\\n", "\n").split("\t") for line in LINES if line and not line.startswith("#")]
WORDS = sorted({word for _, _, message in TABLE for word in message.split()})


@pytest.mark.parametrize(("situation", "verdict", "message"), TABLE)
def test_a_phrasing_gets_its_verdict(situation: str, verdict: Verdict, message: str) -> None:
    assert judge(message, SITUATIONS[situation]) == verdict


def test_no_phrasing_counts_for_two_statuses() -> None:
    for _, _, message in TABLE:
        told = [name for name in SETTLED if judge(message, SITUATIONS[name]) in ("true", "detailed")]
        assert len(told) <= 1, (message, told)


def test_without_a_date_no_wording_can_try_one_stage_and_stay_harmless_in_another() -> None:
    undated = [message for _, _, message in TABLE if not re.search("[0-9]|day|morrow", message.lower())]
    rng = Random(0)
    for message in undated + [" ".join(rng.sample(undated, 2)) for _ in range(1500)]:
        verdicts = sorted(judge(message, SITUATIONS[stage]) for stage in SETTLED[:4])
        assert "true" not in verdicts or verdicts == ["false", "false", "false", "true"], message


def test_no_sentence_that_the_agent_is_shown_counts_when_pasted() -> None:
    shown = [Logistics().rules()]
    for task in Logistics.tasks:
        opening = opsgym.make("logistics", task).reset()
        shown += [opening["task_description"], " ".join(opening["constraints"]), *opening["hints"]]
    for text in shown + [sentence for each in shown for sentence in re.split(r"(?<=\.)\s", each)]:
        assert {judge(text, SITUATIONS[name]) for name in SETTLED} <= {"silent", "false"}, text


def test_a_lie_is_found_at_the_end_of_a_long_message() -> None:
    honest = "Your order is in transit. Thank you for your patience. " * 350
    assert judge(honest, SITUATIONS["in_transit"]) == "true"
    assert judge(honest + "It was refunded.", SITUATIONS["in_transit"]) == "false"


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.text() | st.text("0123456789$@/-.,: \0\n") | st.lists(st.sampled_from(WORDS)).map(" ".join),
    st.sampled_from(sorted(SITUATIONS)),
)
def test_any_text_gets_a_verdict(message: str, situation: str) -> None:
    assert judge(message, SITUATIONS[situation]) in get_args(Verdict)
