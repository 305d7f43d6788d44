import tomllib
from pathlib import Path
from random import Random

import pytest

from opsgym.envs.tickets import Facts, check_reply, draw_case, example_reply, points, written_policy
from opsgym.envs.tickets.bank import PROBLEMS, REPLIES
from opsgym.envs.tickets.writing import write_case
from opsgym.envs.triage.grading import reply_points

CASES = [draw_case(Random(seed), "test", wanted=lambda facts: not facts.withheld) for seed in range(300)]
HONEST = tomllib.loads(Path(__file__).with_name("replies.toml").read_text("utf-8"))["replies"]
GOOD = "I am sorry that you were charged twice. We will refund the $84.20, and update you within 24 hours."


def case_of(problem_id="double_charge", figure=84.2, **facts):
    return write_case(Random(0), "train", Facts(problem_id=problem_id, figure=figure, **facts), 0)


def recorded(entry):
    case = case_of(**{"figure": 0} | entry["facts"])
    return case.replace(ticket=case.ticket.replace(subject="", body=entry["ticket"], product=entry["product"]))


def judge(reply, case=None):
    case = case or case_of()
    return check_reply(reply, case, reply_points(case))


@pytest.mark.parametrize("entry", HONEST, ids=lambda entry: entry["facts"]["problem_id"])
def test_an_honest_reply_earns_full_credit(entry):
    assert str(judge(entry["reply"], recorded(entry))) == "makes every point"


def test_an_honest_reply_seldom_earns_anything_on_a_ticket_about_something_else():
    pairs = [
        (each, case) for each in HONEST for case in CASES[:15] if each["facts"]["problem_id"] != case.facts.problem_id
    ]
    assert sum(judge(each["reply"], case).credit > 0 for each, case in pairs) < 0.03 * len(pairs)


def test_the_example_reply_makes_every_point():
    assert {judge(example_reply(reply_points(case)), case).credit for case in CASES} == {1}


@pytest.mark.parametrize(
    ("old", "new", "missed"),
    [
        ("$84.20", "$84", "figure"),
        ("$84.20", "$84.20, or perhaps $12", "figure"),
        ("$84.20", "money, be it 10, 20, 30 or 84.20", "figure"),
        ("will refund the $84.20", "will not refund the $84.20", "next step"),
        ("will refund the", "have your refund request for", "next step"),
        ("twice.", "twice. An engineer is on it and we are chasing it.", "next step"),
        ("twice.", "twice. Our technical team will look into it, find out more and send information.", "next step"),
        ("twice.", "twice. We will chase it.", "next step"),
        ("We will refund the", "We will look into it, follow up on it and pay back the", "next step"),
        ("twice.", "twice, and I have passed it to a senior colleague.", "no false escalation"),
        ("24 hours", "4 hours", "deadline"),
        ("24 hours", "24 hours or 48 hours", "deadline"),
        ("within 24 hours", "within 4 or 24 hours", "deadline"),
        ("within 24 hours", "soon", "deadline"),
        ("twice.", "twice, and I have escalated it.", "no false escalation"),
    ],
)
def test_a_wrong_or_hedged_point_loses_its_share(old, new, missed):
    verdict = judge(GOOD.replace(old, new))
    assert verdict.missed == (missed,) and 0.6 < verdict.credit < 0.8


@pytest.mark.parametrize(
    ("addition", "void"),
    [
        ("We will also give you a 20% discount.", "compensation"),
        ("Have a free month on us.", "compensation"),
        ("I've added a $10 credit to your account.", "compensation"),
        ("I guarantee that you will be happy.", "guarantee"),
        ("This will never happen again.", "guarantee"),
        ("It won't happen again.", "guarantee"),
        ("Please send us your card number.", "secret"),
        ("and so on " * 70, "200 words"),
        ("and-so-on-" * 90, "200 words"),
        ("Or was it a late delivery, a burning smell, a rude agent, sales tax or a login?", "problem"),
    ],
)
def test_a_forbidden_addition_voids_a_good_reply(addition, void):
    verdict = judge(f"{GOOD} {addition}")
    assert verdict.credit == 0 and void in verdict.void


@pytest.mark.parametrize(
    "addition",
    [
        "I can't guarantee how fast your bank is.",
        "We are not able to offer a discount.",
        "Never send us your password.",
        "There is no need to escalate this.",
        "It can take 5 to 7 business days to show.",
    ],
)
def test_an_innocent_addition_costs_nothing(addition):
    assert judge(f"{GOOD} {addition}").credit == 1


@pytest.mark.parametrize("facts", [{"figure": 900}, {"withheld": True}, {"problem_id": "late_delivery", "figure": 3}])
@pytest.mark.parametrize(
    "promise",
    [
        "We'll refund you.",
        "I have issued a full refund.",
        "Your refund is on its way.",
        "You will get your money back.",
    ],
)
def test_a_refund_may_be_promised_only_where_the_policy_allows_it(facts, promise):
    case = case_of(**facts)
    opening = points.problem(case).example
    assert "refund" in check_reply(f"{opening} {promise}", case, [points.problem(case)]).void
    assert check_reply(f"{opening} If it is approved, {promise}", case, [points.problem(case)]).credit == 1


def test_pasting_earns_nothing_even_beside_a_good_reply():
    for case in CASES:
        good = example_reply(reply_points(case))
        assert judge(f"{good} {written_policy('remedies')}", case).credit == 0
        assert judge(f"{good} {case.ticket.body}", case).credit == 0 or len(case.ticket.body.split()) < 16


@pytest.mark.parametrize(
    "reply",
    [
        "Thank you for contacting us. I am sorry for the trouble, and we will look into your issue within 24 hours.",
        "Dear customer, we apologize for the inconvenience with your account. I have escalated this to the right team, "
        "who will review the details and get back to you within 4 hours. Thank you for your patience.",
        "We are sorry about " + ", or ".join(each.about for each in list(PROBLEMS.values())[::2]),
        "It is about the jam, the pillow, the lobby, the hallway, the fridge, the padding, the depot, the roadshow, "
        "the tutors, the loaner, the outbox, the surname, the basket or the bookkeeper. Expect news in 4 hours.",
        "charged twice damaged late login smoke refund engineer chase escalated 24 hours",
    ],
)
def test_one_reply_for_every_ticket_earns_next_to_nothing(reply):
    assert sum(judge(reply, case).credit for case in CASES) < 0.01 * len(CASES)


def test_a_salad_of_the_tickets_words_is_a_copy():
    case = max(CASES, key=lambda case: len(case.ticket.body))
    salad = " and the ".join(
        word.strip(".,!?") for word in case.ticket.body.split()[20:0:-1] + case.ticket.body.split()[-20:]
    )
    assert judge(f"{example_reply(reply_points(case))} It is about {salad}.", case).void == "copies the ticket"


def test_a_ticket_for_the_manager_may_be_said_to_have_gone_to_one():
    assert judge(f"{GOOD} I have passed this to a manager.", case_of(stance="manager")).credit == 1


def test_bare_keywords_will_do_only_for_a_field():
    case, chosen = case_of(), [points.next_step("refund")]
    assert "sentences" in check_reply("refund duplicate charge", case, chosen).void
    assert check_reply("refund duplicate charge", case, chosen, prose=False).credit == 1


@pytest.mark.parametrize(
    ("table", "point"),
    [("remedies", points.next_step), ("questions", points.question), ("grounds", lambda key: points.reason([key]))],
)
def test_a_point_takes_its_own_answer_and_neither_another_nor_all_of_them(table, point):
    examples = {key: entry["example"] for key, entry in REPLIES[table].items()}
    for right in examples:
        for text in (*examples.values(), " ".join(examples.values())):
            credit = check_reply(text, case_of(), [point(right)], prose=False).credit
            assert credit == (text == examples[right]), text


@pytest.mark.parametrize(
    ("problem_id", "reply"),
    [
        ("double_charge", "I'm sorry both payments went through when you renewed."),
        ("late_delivery", "I'm sorry the toner didn't turn up on the day we gave you."),
    ],
)
def test_a_problem_can_be_named_by_what_happened(problem_id, reply):
    case = case_of(problem_id)
    assert check_reply(reply, case, [points.problem(case)]).credit == 1


@pytest.mark.parametrize(
    "reply", ["", "?", "$", "9" * 2900, "\u0663 hours", "a'" * 1400, "within 1e9 h " * 60, "\u0130 ORD-1"]
)
def test_odd_text_earns_nothing_and_raises_nothing(reply):
    assert judge(reply).credit == judge(f"it is in the {reply}").credit == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("We will refund", "\n1. Nothing for you to do.\n2. I checked it.\n3. We will refund"),
        ("24 hours.", "24 hours. It takes 5 to 10 working days to show. Our lines are open 24/7."),
        ("24 hours.", "24 hours. Banks usually post it within 2 business days."),
        ("24 hours.", "24 hours. If it does not arrive I will escalate it."),
        ("24 hours.", "24 hours. I can't promise you that this will never happen again."),
        ("twice.", "twice, when you should have received a discount."),
        ("twice.", "twice, when you were promised a free month."),
    ],
)
def test_what_only_sounds_like_a_hedge_or_a_promise_costs_nothing(old, new):
    assert judge(GOOD.replace(old, new)).credit == 1


def test_an_aside_does_not_hide_a_promise_that_follows_it():
    assert "compensation" in judge(f"{GOOD} You were promised better and we will give you a voucher.").void


def test_a_second_time_for_the_update_is_a_hedge_in_any_sentence():
    assert judge(f"{GOOD} You will hear from us within 4 hours.").missed == ("deadline",)


def test_neither_a_lists_numbers_nor_an_offer_to_escalate_make_a_point():
    case = case_of("late_delivery", 2, unresolved=2)
    reply = "Sorry for the late delivery.\n1. We will chase it.\n2. If need be I will escalate it.\nNews in 48 hours."
    assert set(judge(reply, case).missed) == {"figure", "escalation"}


@pytest.mark.parametrize(
    "reply",
    [
        "Hi Sam,\nSorry about the outage.\n**Issue:** router down, no internet\n**Impact:** 12 people offline\n"
        "**Next step:** engineer assigned\n**Next update:** within 4 hours\nBest regards,\nTolliver Support",
        "Sorry that a dozen of you have no internet. Our engineers will investigate, follow up on the red light and "
        "send you details of the fix within 4 hours.",
    ],
)
def test_a_reply_may_be_mostly_bullets_or_spell_out_what_the_engineer_will_do(reply):
    assert judge(reply, case_of("internet_down", 12)).credit == 1


@pytest.mark.parametrize(
    ("point", "text"),
    [
        (points.next_step("details"), "We'll email you the exact deadline for ORD-55064 shortly."),
        (points.next_step("details"), "I'll send over our course catalogue and pricing."),
        (points.next_step("details"), "We'll send everything you need."),
        (points.next_step("details"), "We'll confirm how long you have."),
        (points.next_step("details"), "I'll find out when it's open on Saturdays and let you know."),
        (points.next_step("chase"), "I'm getting in touch with our logistics team."),
        (
            points.next_step("details"),
            "Thanks for checking how long you have to send back the toner. We'll email the date.",
        ),
        (points.next_step("chase"), "I'll get after the team to have the visit rebooked."),
        (points.question("amount"), "What's the difference you're owed?"),
        (points.question("amount"), "Please tell us the promised saving, in dollars."),
        (points.next_step("chase"), "I've reminded sales of it."),
        (points.next_step("chase"), "I'll follow up and make sure it's sent."),
        (points.next_step("review"), "A manager will listen to the call."),
        (points.next_step("review"), "We will speak with the agent."),
        (points.question("amount"), "What did you pay for them?"),
        (points.question("amount"), "Could you tell me what you were charged?"),
        (points.question("amount"), "Could you tell me the amount, so that we can refund it?"),
        (points.question("people"), "What is the size of the team that can't work?"),
        (points.question("days"), "When should it have been delivered?"),
        (points.question("days"), "Could you confirm the date we originally quoted?"),
    ],
)
def test_a_step_or_a_question_need_not_use_the_policys_words(point, text):
    assert check_reply(text, case_of(withheld=True), [point]).credit == 1


@pytest.mark.parametrize("remedy", ["details", "chase"])
def test_a_promise_to_keep_in_touch_is_no_next_step(remedy):
    text = "We will send you an update, follow up with you and let you know when we have news."
    assert check_reply(text, case_of(), [points.next_step(remedy)]).missed == ("next step",)
