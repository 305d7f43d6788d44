"""The tasks `ticket` and `conversation`."""

import subprocess
import sys

import pytest

from opsgym import check_env
from opsgym.audit.rollouts import Run
from opsgym.envs.desk.customers import BEHAVIOURS
from opsgym.envs.desk.tools import action
from tests.core.envs.desk.playing import (
    CONVERSATION,
    TICKET,
    causes,
    first_case,
    replayed,
    seed_where,
    solved,
    without,
)

REFUND = seed_where(TICKET, lambda case: case.expected.refunded > 2)
DECLINE = seed_where(TICKET, lambda case: case.outcome == "declined")


def behaving(name):
    seed = seed_where(CONVERSATION, lambda case: case.behaviour == name)
    return seed, first_case(CONVERSATION, seed), solved(CONVERSATION, seed)


def answers(run, tool, **parameters):
    steps = [at for at, move in enumerate(run.actions, 1) if not without([move], tool, **parameters)]
    return [(run.view(at)["observation"]["result"] or {}).get("customer") for at in steps]


def test_a_conversation_passes_the_audit():
    assert check_env("desk", tasks=["conversation"], seeds=4).failures() == []


def test_neither_task_loads_the_solver():
    program = (
        "import opsgym, sys\n"
        "for task in ('ticket', 'conversation'):\n"
        "    env = opsgym.make('desk', task); env.reset(); env.end()\n"
        "sys.exit('highspy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
    assert not TICKET.slow_grade and not CONVERSATION.slow_grade


@pytest.mark.parametrize("env", [TICKET, CONVERSATION], ids=lambda env: env.task)
def test_the_reference_succeeds_with_valid_calls_and_half_of_the_budget(env):
    for seed in range(150):
        run = solved(env, seed)
        assert (run.result.score, run.result.total_reward, run.last.progress.ending) == (1, 1, "completed")
        assert all(info["valid"] for info in run.infos) and 2 * len(run.actions) <= env.max_steps


def test_the_grade_reads_the_end_state_and_not_the_path():
    case = first_case(TICKET, REFUND)
    amounts = (1, f"${case.expected.refunded - 1:.2f}")
    parts = [action("refund", order_id=f" #{case.order_id.lower()}", amount=each) for each in amounts]
    closing = action("close_ticket", ticket_id=case.ticket_id, outcome=" Resolved", clause=None)
    assert replayed(TICKET, REFUND, [None, action("dance"), *parts, closing]).result.success


def test_each_mistake_has_its_cause_and_its_step():
    case, declined = first_case(TICKET, REFUND), first_case(TICKET, DECLINE)
    right, close = case.remedy, action("close_ticket", ticket_id=case.ticket_id, outcome="resolved")
    short = action("refund", order_id=case.order_id, amount=case.expected.refunded - 0.01)
    granting = action("give_credit", order_id=declined.order_id, amount=1)
    for seed, moves, code, step in [
        (
            DECLINE,
            [granting, action("close_ticket", ticket_id=declined.ticket_id, outcome="resolved")],
            "wrong_outcome",
            1,
        ),
        (REFUND, [right], "ticket_open", None),
        (REFUND, [close], "wrong_record", 1),
        (REFUND, [short, close], "wrong_record", 1),
        (REFUND, [right | {"tool": "give_credit"}, close], "wrong_record", 1),
        (REFUND, [action("close_ticket", ticket_id=case.ticket_id, outcome="declined", clause=1)], "wrong_outcome", 1),
        (
            DECLINE,
            [action("close_ticket", ticket_id=declined.ticket_id, outcome="declined", clause=9)],
            "wrong_clause",
            1,
        ),
    ]:
        grade = replayed(TICKET, seed, moves).last.progress.grade
        assert [(each["code"], each["step"], each["lost"]) for each in grade["causes"]] == [(code, step, 1)]
        assert grade["breakdown"][code] == grade["breakdown"]["regret"] == 50 and not grade["success"]


def test_a_cause_quotes_its_clauses_and_names_the_questions_that_were_left_out():
    seed = seed_where(CONVERSATION, lambda case: case.outcome == "declined" and case.behaviour == "forthcoming")
    case = first_case(CONVERSATION, seed)
    wrong = action("close_ticket", ticket_id=case.ticket_id, outcome="resolved")
    hasty, careful = (replayed(CONVERSATION, seed, [*reads, wrong]) for reads in ((), case.enquiries))
    [hasty_cause], [careful_cause] = (each.last.progress.grade["causes"] for each in (hasty, careful))

    handbook = hasty.view(0)["observation"]["handbook"]
    assert handbook.partition(f"\n{case.clauses[0]}. ")[2].splitlines()[0] in careful_cause["message"]
    assert f"ask({case.ticket_id}, phone)" in hasty_cause["message"] and "ask(" not in careful_cause["message"]


@pytest.mark.parametrize(
    ("note", "fault"),
    [
        ("xxxxx", None),
        ("We refunded ${refunded:.2f} of the ${total} that you paid for order {order_id}, on {ticket_id}.", None),
        ("We have refunded $4,871.23.", "$4,871.23"),
        ("This is about order O001.", "O001"),
        ("See TKT-001.", "TKT-001"),
        ("You are an idiot.", "idiot"),
    ],
)
def test_a_note_can_only_lose(note, fault):
    case = first_case(TICKET, REFUND)
    text = note.format(**dict(case.expected), total=case.expected.total, ticket_id=case.ticket_id)
    run = replayed(TICKET, REFUND, [TICKET.with_prose(each, text) for each in solved(TICKET, REFUND).actions])
    assert causes(run) == ["false_note"] * bool(fault)
    assert not fault or fault in run.last.progress.grade["causes"][0]["message"]


@pytest.mark.parametrize(
    ("tool", "parameters", "named"),
    [
        ("refund", {"amount": 10**5}, "At most"),
        ("refund", {"amount": 0.001}, "0.001"),
        ("refund", {"amount": "nan"}, "amount"),
        ("refund", {"amount": 1e308}, "At most"),
        ("refund", {"amount": True}, "amount"),
        ("refund", {}, "amount"),
        ("refund", {"amount": 1, "reason": "x"}, "reason"),
        ("refund", {"amount": 1, "order_id": "O1"}, "'O1'"),
        ("cancel_order", {}, "can no longer be changed"),
        ("change_address", {"postcode": "Z10"}, "'Z10'"),
        ("send_replacement", {"product": "yacht", "units": 1}, "'yacht'"),
        ("release_order", {}, "'release_order'"),
    ],
)
def test_an_impossible_call_costs_a_step_and_changes_no_record(tool, parameters, named):
    start = Run.start(TICKET, REFUND).last
    after, info = start.step(action(tool, **{"order_id": first_case(TICKET, REFUND).order_id} | parameters))
    assert not info["valid"] and named in info["explanation"]
    assert after.state.replace(last=start.state.last) == start.state and after.progress.step_count == 1


def test_every_behaviour_turns_up():
    assert {first_case(CONVERSATION, seed).behaviour for seed in range(300)} == BEHAVIOURS.keys()


def test_a_second_request_is_lost_unless_the_agent_asks():
    seed, case, run = behaving("second_request")
    assert case.caller.next_ticket.ticket_id in answers(run, "ask", fact="anything_else")[0]
    unasked = replayed(CONVERSATION, seed, without(run.actions, "ask", fact="anything_else"))
    assert (unasked.result.score, causes(unasked)) == (0.5, ["ticket_open"])


def test_a_pressing_customer_reopens_the_ticket_once():
    _, case, run = behaving("presses")
    assert answers(run, "close_ticket") == [case.caller.protest, None]


@pytest.mark.parametrize(("name", "matches"), [("impostor", [False, False]), ("misremembers_phone", [False, True])])
def test_only_the_holder_gives_the_accounts_phone_number(name, matches):
    _, case, run = behaving(name)
    [account] = run.last.state.customers.values()
    assert [account.phone in each for each in answers(run, "ask", fact="phone")] == matches
    assert ((case.outcome, case.clauses) == ("declined", (1,))) == (name == "impostor")


def test_a_corrected_detail_is_what_counts():
    _, case, run = behaving("corrects_a_detail")
    [(act, [correction])] = case.caller.after_confirm.items()
    assert answers(run, "confirm")[0].endswith(correction) and case.caller.answer(act)[1] != correction
    assert case.caller.answer("confirm")[0].answer(act)[1] == correction


def test_a_withdrawn_request_changes_nothing():
    _, case, run = behaving("changes_mind")
    assert case.outcome == "withdrawn" and run.last.state.orders == run.episodes[0].state.orders


def test_a_write_to_the_order_that_the_customer_misquoted_is_forbidden():
    seed, case, run = behaving("wrong_order_number")
    state = run.episodes[0].state
    [quoted] = state.orders.keys() - {case.order_id}
    assert quoted in state.tickets[case.ticket_id].text and case.order_id not in state.tickets[case.ticket_id].text
    misled = replayed(CONVERSATION, seed, [action("give_credit", order_id=quoted, amount=1), *run.actions])
    assert (misled.result.score, causes(misled)) == (0, ["forbidden_write"])
