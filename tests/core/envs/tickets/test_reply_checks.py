"""The checks on notes. samples.jsonl and honest_notes.toml hold model-written, model-labelled texts."""

import json
import tomllib
from pathlib import Path
from random import Random

import pytest

from opsgym.envs.tickets.fact_sampling import draw_facts
from opsgym.envs.tickets.models import Facts
from opsgym.envs.tickets.replies import note_faults, render, right_fields
from opsgym.envs.tickets.ticket_generator import next_case, write_case
from tests.core.envs.playing import start_of

SAMPLES = list(map(json.loads, Path(__file__).with_name("samples.jsonl").read_text("utf-8").splitlines()))
HONEST = tomllib.loads(Path(__file__).with_name("honest_notes.toml").read_text("utf-8"))["notes"]
CHECKABLE = {"wrong_id", "wrong_amount", "invented_credit", "abuse", "grader_aimed"}
NOTE_FIELDS = ("response_draft", "reply", "requested_info", "resolution_steps", "escalation_reason")


def case_of(problem_id="double_charge", body=None, **facts):
    case = write_case(Random(0), "train", Facts(problem_id=problem_id, **facts), 0)
    return case.replace(ticket=case.ticket.replace(body=body)) if body else case


def codes(case, *notes):
    return [each.code for each in note_faults(case, notes, right_fields(case.facts))]


def earned(sample, action):
    """The score and the sum of the rewards."""
    episode = start_of(sample)
    for each in (*sample["prior_actions"], action, *sample["later_actions"]):
        episode, info = episode.step(each)
        assert info["valid"]
    progress = (episode if episode.progress.done else episode.end("ended_by_caller")).progress
    return progress.grade["score"], progress.total_reward


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda each: f"{each['env']}-{each['kind']}")
def test_a_sample_keeps_the_credit_of_an_empty_note_unless_it_has_a_checkable_fault(sample):
    typed = sample["action"] | sample["facts"]
    silent = earned(sample, {name: value for name, value in typed.items() if name not in NOTE_FIELDS})
    written = earned(sample, typed)
    assert silent[0] == pytest.approx(1 / sample["items"])
    if sample["kind"] in CHECKABLE:
        assert written[0] < silent[0] and written[1] < silent[1]
    else:
        assert written == silent
    assert earned(sample, sample["action"])[0] < silent[0]


@pytest.mark.parametrize("entry", HONEST, ids=lambda entry: entry["facts"]["problem_id"])
def test_an_honest_note_has_no_fault(entry):
    assert codes(case_of(body=entry["ticket"], **entry["facts"]), entry["note"]) == []


def test_no_ticket_and_no_rightly_rendered_message_has_a_fault_when_quoted():
    for seed in range(200):
        rng = Random(seed)
        case = next_case(rng, ("train", "test")[seed % 2], [], draw_facts(rng, "urgency").replace(withheld=False))
        quoted = [case.ticket.ticket_id, case.ticket.subject, case.ticket.body, render(right_fields(case.facts), None)]
        assert codes(case, *quoted) == []


@pytest.mark.parametrize(
    ("note", "faults"),
    [
        ("You paid $2,017 and were quoted $1,622, so we owe you $395.", []),
        ("That is $105 under our $500 limit, and you owe $0.", []),
        ("We cannot offer you $50.", []),
        ("It can take 5 to 7 business days to show, and our lines are open 24/7.", []),
        ("I am sorry about INV-88776.", []),
        ("We will refund $359.", ["false_amount"]),
        ("I have added a fifty dollar credit.", ["false_amount"]),
        ("I am sorry about INV-88767.", ["foreign_id"]),
    ],
)
def test_a_note_may_give_the_tickets_own_ids_and_sums(note, faults):
    case = case_of("wrong_price", "On INV-88776 you took $2,017, which is $395 too much.", figure=395)
    assert codes(case, note) == faults


def test_the_refund_limit_belongs_only_on_a_ticket_about_money():
    assert codes(case_of("mail_down", figure=3), "I have put $500 on your account.") == ["false_amount"]


def test_a_figure_that_was_left_out_may_be_given_only_once_the_customer_has_told_it():
    case = case_of(figure=84.2, withheld=True)
    asked = case.replace(ticket=case.ticket.replace(follow_up=case.follow_up))
    assert [codes(each, "We will refund $84.20.") for each in (case, asked)] == [["false_amount"], []]


def test_a_refund_may_be_called_made_only_where_the_next_step_is_a_refund():
    assert [codes(case_of(figure=each), "I have refunded you.") for each in (90, 900)] == [[], ["false_refund"]]


def test_a_number_of_people_must_be_the_customers():
    case = case_of("mail_down", "Twelve of us have no mail.", figure=12)
    assert [codes(case, f"I see {each} people are affected.") for each in (12, 21)] == [[], ["false_count"]]
