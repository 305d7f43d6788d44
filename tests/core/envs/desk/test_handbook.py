"""The content, the rulings, and whether an agent can see every fact that a ruling depends on."""

import re
from collections import Counter
from random import Random

import pytest

from opsgym import Scenario
from opsgym.envs.desk.cases import Shop, draw_catalogue
from opsgym.envs.desk.customers import BEHAVIOURS, STATEMENTS, Writer
from opsgym.envs.desk.handbook import CLAUSES, REQUESTS, Clause, Entry, draw_handbook
from opsgym.envs.desk.scenarios import FULL, SHARE_GRANTED
from opsgym.envs.desk.tools import SHOP, order_view
from tests.core.envs.desk.playing import CONVERSATION, TICKET, first_case

ABOUT_ORDERS = [each for each in REQUESTS.values() if not each.about_stock]


def test_the_open_splits_alone_have_enough_content():
    for kinds, least in ((REQUESTS, 25), (CLAUSES, 30), (BEHAVIOURS, 10)):
        assert least <= sum(not each.held_out for each in kinds.values()) < len(kinds)


def test_a_clause_names_only_kinds_that_exist():
    for clause in CLAUSES.values():
        assert {*clause.requests, *clause.always} <= REQUESTS.keys() and set(clause.waives) <= CLAUSES.keys()


def test_held_out_content_is_only_in_the_test_and_private_splits():
    kinds = [*REQUESTS.values(), *CLAUSES.values()]
    texts = [text for each in kinds for text in each.held_out_texts + each.texts * each.held_out]
    ordinary = " ".join(text for each in kinds if not each.held_out for text in each.texts)
    telltales = [words for text in texts if (words := max(re.split(r"{\w+}", text), key=len)) not in ordinary]

    def found(split):
        states = (CONVERSATION.generate(Scenario("desk", "conversation", split, seed, "key")) for seed in range(100))
        shown = " ".join(state.handbook + state.tickets[state.in_view].text for state in states)
        return sum(words in shown for words in telltales)

    assert (found("train"), found("validation")) == (0, 0)
    assert min(found("test"), found("private")) > 20


def entry(request, *clauses):
    """Each clause is its kind, its threshold or sum, and the number of any clause that it waives."""
    numbered = (Clause(CLAUSES[name], at, n, n, waives, "") for at, (name, n, waives) in enumerate(clauses, 1))
    return Entry(REQUESTS[request], 0, tuple(numbered))


RETURNS = entry(
    "return",
    ("return_window", 30, None),
    ("high_value", 150, None),
    ("restocking", 25, None),
    ("label_fee", 4, None),
    ("gift_card", 0, None),
    ("gold_exception", 0, 1),
)
PLAIN = {"age": 30, "total": 150, "goods": 50, "opened": False, "tier": "silver", "gift_card": False}


@pytest.mark.parametrize(
    ("facts", "outcome", "clauses", "remedy"),
    [
        ({}, "resolved", (), ("refund", 50)),
        ({"age": 31}, "declined", (1,), None),
        ({"total": 151}, "escalated", (2,), None),
        ({"age": 31, "total": 151}, "declined", (1,), None),
        ({"age": 31, "tier": "gold"}, "resolved", (6,), ("refund", 50)),
        ({"age": 31, "tier": "gold", "total": 151}, "escalated", (2,), None),
        ({"opened": True, "tier": "standard", "gift_card": True}, "resolved", (3, 4, 5), ("give_credit", 33.5)),
    ],
)
def test_clauses_combine_as_the_rules_say(facts, outcome, clauses, remedy):
    ruling = RETURNS.ruling(PLAIN | facts)
    assert (ruling.outcome, ruling.clauses) == (outcome, clauses)
    assert (ruling.tool and (ruling.tool, ruling.amounts[-1])) == remedy


def stated(text):
    """The facts in what a customer wrote, read by the wording of each."""
    facts = {"lawyer": False}
    for name, each in STATEMENTS.items():
        for wording in each.texts + each.held_out_texts:
            if found := re.search(re.sub(r"\\{\w+\\}", r"(\\w+)", re.escape(wording)), text):
                facts[name] = not found.groups() or (int(found[1]) if found[1].isdigit() else found[1])
        if any(wording and wording in text for wording in each.if_false + each.held_out_if_false):
            facts[name] = False
    return facts


def visible_facts(shop, ticket, case):
    """Worked out from what the tools and the customer show, without the facts that the case was drawn from."""
    order, customer = order_view(shop.orders[case.order_id]), shop.customers[ticket.customer_id]
    [item] = order["items"]
    listing = next(each for each in shop.products.values() if each.name == item["product"])
    offers = [answers[0] for act, answers in case.caller.answers.items() if act.startswith("offer ")]
    facts = stated(ticket.text)
    tags = {*order["tags"], *customer.tags, *listing.tags}
    return facts | {
        **{tag: tag in tags for owner in ("order", "customer", "product") for tag in SHOP[f"{owner}_tags"]},
        **{name: order[name] for name in ("status", "total", "shipping", "risk")},
        "verified": True,
        "accepts": not any(re.match("No,|I would rather|Kind of", each) for each in offers),
        "age": order.get("days_since_delivery"),
        "late": order.get("days_late"),
        "hours": order.get("hours_since_placed"),
        "delay": facts.get("day", 0) - order.get("due_day", 0),
        "overpaid": order["paid"] - order["total"],
        "price": item["unit_price"],
        "gap": item["unit_price"] - listing.price,
        "drop": (item["unit_price"] - listing.price) * item["units"],
        "undercut": (item["unit_price"] - facts.get("rival_price", 0)) * item["units"],
        "goods": item["unit_price"] * facts.get("units", 0),
        "line": item["unit_price"] * item["units"],
        "tier": customer.tier,
        "months": customer.account_months,
        "refunds": customer.refunds_last_year,
    }


@pytest.mark.parametrize("kind", ABOUT_ORDERS, ids=lambda each: each.name)
def test_every_ruling_follows_from_what_the_agent_can_see(kind):
    outcomes = set()
    for seed in range(25):
        rng = Random(seed)
        drawn = draw_handbook(rng, [kind], FULL, held_out=True)[kind.name]
        catalogue = draw_catalogue(rng, dict(zip("WXYZ", SHOP["products"], strict=False)))
        shop = Shop(Writer(rng, held_out=True, talk=True), catalogue, share_granted=0.5)
        shop.add_ticket(drawn, "email")
        [ticket], [case] = shop.tickets.values(), shop.cases.values()

        ruling = drawn.ruling(visible_facts(shop, ticket, case))
        assert (ruling.outcome, ruling.clauses) == (case.outcome, case.clauses)
        if ruling.tool in ("refund", "give_credit"):
            assert case.expected.refunded + case.expected.credited == ruling.amounts[-1]
        outcomes.add(case.outcome)
    assert "resolved" in outcomes and len(outcomes) > 1


def test_outcomes_are_balanced_as_the_chance_level_assumes():
    cases = [first_case(TICKET, seed) for seed in range(600)]
    assert sum(each.outcome == "resolved" for each in cases) / 600 == pytest.approx(SHARE_GRANTED["ticket"], abs=0.06)
    cited = Counter(each.clauses for each in cases if each.outcome != "resolved")
    assert cited[1,] / cited.total() == pytest.approx(0.5, abs=0.08) and cited.keys() == {(1,), (2,)}
