import re
from collections import Counter
from itertools import product
from random import Random

import pytest

from opsgym.envs.tickets.fact_sampling import bands, outline_probabilities, outlines
from opsgym.envs.tickets.models import PROBLEMS, VOICE, Facts, wordings_for
from opsgym.envs.tickets.support_policy import DEPARTMENTS, URGENCIES, label
from opsgym.envs.tickets.ticket_generator import draw_case, money, next_case, with_other_figure, write_case


@pytest.fixture(scope="module")
def cases():
    return [draw_case(Random(seed), ("train", "test")[seed % 2]) for seed in range(4000)]


def shown(facts):
    return re.escape(money(facts.figure)) if facts.problem.measure == "amount" else rf"\b{facts.figure:.0f}\b"


def test_the_bank_is_wide_and_no_wording_is_used_twice(cases):
    wordings = [each.split(" | ")[1] for problem in PROBLEMS.values() for each in problem.wordings]
    assert len({case.facts.problem_id for case in cases}) == len(PROBLEMS) >= 40
    assert len(set(wordings)) == len(wordings) == 6 * len(PROBLEMS)


def test_the_test_split_shares_no_wording_with_the_others():
    lists = [each.wordings for each in PROBLEMS.values()]
    lists += [lines for stance in VOICE["stances"].values() for lines in stance.values()]
    for wordings in lists:
        assert wordings_for(wordings, "test") and not {*wordings_for(wordings, "test")} & {
            *wordings_for(wordings, "train")
        }
        assert wordings_for(wordings, "validation") == wordings_for(wordings, "train")


@pytest.mark.parametrize("problem_id", PROBLEMS)
def test_every_wording_gives_its_figure_unless_it_is_withheld(problem_id):
    measured = PROBLEMS[problem_id].measure is not None
    for split, wording, withheld in product(("train", "test"), range(3), {False, measured}):
        facts = Facts(problem_id=problem_id, figure=37, withheld=withheld)
        ticket = write_case(Random(wording), split, facts, wording).ticket
        text = f"{ticket.subject}\n{ticket.body}"
        assert bool(re.search(shown(facts), text)) == (measured and not withheld), text
        assert not re.search(r"[{}\[\]]|  | [,.]|,,|,\.", text), text
        assert not (withheld and re.search(r"\$|\d+ (days|people|staff)", text)), text


def test_the_follow_up_gives_the_withheld_figure(cases):
    assert all((case.follow_up is None) == (case.facts.missing is None) for case in cases)
    assert all(re.search(shown(case.facts), case.follow_up) for case in cases if case.follow_up)


def test_every_combination_of_labels_is_equally_likely(cases):
    labels = [label(case.facts) for case in cases]
    counts = Counter((each.urgency, each.department, each.escalate) for each in labels)
    assert set(counts) == set(product(URGENCIES, DEPARTMENTS, (False, True)))
    assert sum((count - 100) ** 2 / 100 for count in counts.values()) < 72  # chi-squared, 39 degrees, p = 0.001


@pytest.mark.parametrize("fact", ["problem_id", "stance", "withheld"])
def test_facts_are_drawn_with_the_probabilities_that_are_calculated_for_them(cases, fact):
    expected, drawn = Counter(), Counter(getattr(case.facts, fact) for case in cases)
    for outline in outline_probabilities("urgency"):
        expected[getattr(outline.facts, fact)] += outline.weight * len(cases)
    assert expected.total() == pytest.approx(len(cases))
    assert all(abs(drawn[value] - count) < 4 * count**0.5 for value, count in expected.items())


def test_a_band_of_figures_never_straddles_a_threshold():
    for outline in (each for group in outlines().values() for each in group):
        top = outline.band[1] + 0.99 * (outline.facts.problem.measure == "amount")
        assert label(outline.facts.replace(figure=top)) == label(outline.facts)


@pytest.mark.parametrize("tone", ["loud", "rambling"])
def test_tone_says_nothing_about_urgency(cases, tone):
    lines = VOICE["tones"][tone]["before"]
    counts = Counter(label(case.facts).urgency for case in cases if any(each in case.ticket.body for each in lines))
    assert all(0.19 < counts[urgency] / counts.total() < 0.31 for urgency in URGENCIES)


def test_the_customer_record_holds_the_facts_that_depend_on_it(cases):
    for case in cases:
        customer, facts = case.customer, case.facts
        same = [each for each in customer.previous_tickets if each.about == facts.problem.title]
        assert sum(each.status == "unresolved" for each in same) == facts.unresolved
        assert (customer.tier, customer.account_age_days) == (facts.tier, facts.account_age_days)


def test_many_labels_depend_on_the_customer_record(cases):
    blank = {"tier": "standard", "account_age_days": 0, "unresolved": 0}
    pairs = [(label(case.facts), label(case.facts.replace(**blank))) for case in cases]
    assert sum(real.urgency != without.urgency for real, without in pairs) > 0.1 * len(cases)
    assert sum(real.escalate != without.escalate for real, without in pairs) > 0.1 * len(cases)


@pytest.mark.parametrize("question", ["urgency", "department"])
def test_a_figure_is_withheld_only_where_it_changes_the_answer(question):
    cases = [draw_case(Random(seed), "test", gaps_in=question) for seed in range(250)]
    withheld = [case.facts for case in cases if case.facts.missing]
    assert len(withheld) > 10
    for facts in withheld:
        assert len({getattr(label(facts.replace(figure=low)), question) for low, _ in bands(facts.problem)}) > 1


def test_a_withheld_figure_can_change_while_the_ticket_stays_the_same(cases):
    for case in cases[:300]:
        other = with_other_figure(Random(0), "train", case)
        assert (other.ticket, other.customer) == (case.ticket, case.customer)
        assert (other.facts.figure != case.facts.figure) == case.facts.withheld


def test_no_misspelling_is_repeated_in_a_message(cases):
    assert max(case.ticket.body.split().count("teh") for case in cases[1:400:2]) == 1


def test_a_queue_repeats_no_wording_while_another_is_left():
    rng, queue = Random(0), []
    for _ in range(3):
        queue.append(next_case(rng, "test", queue, Facts(problem_id="late_delivery", figure=3)))
    assert sorted(case.wording for case in queue) == [0, 1, 2]
