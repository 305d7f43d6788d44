"""The task `shift`, and how `dispatch` is wired in. The planning itself has its own tests."""

import json
import re
from random import Random

import pytest

from opsgym import Privileged, check_env
from opsgym.audit.rollouts import Run, following
from opsgym.envs.desk import Desk
from opsgym.envs.desk.planning import all_shippable, optimum
from opsgym.envs.desk.planning.policies import booking
from opsgym.envs.desk.scenarios import MAX_OPEN_ORDERS
from opsgym.envs.desk.tools import action
from tests.core.envs.desk.playing import SHIFT, causes, reference, replayed, solved, without
from tests.support.configs import SMALL

CLOSE = action("close_shift")


def planned_well(run):
    """Books the optimum of the regions as the agent has left them, right or wrong, and closes."""
    run.step(CLOSE)
    for region in () if run.last.progress.done else run.last.state.regions:
        run.step(booking(region.region_id, optimum(region).bookings))
    return run.play(lambda run: [CLOSE])


def ticket_moves(seed):
    return without(without(without(solved(SHIFT, seed).actions, "book_orders"), "unbook_orders"), "close_shift")


def truck_of(episode, region_id, order_id):
    return episode.state.region(region_id).bookings.get(order_id)


def after(seed, moves):
    run = Run.start(SHIFT, seed)
    for move in moves:
        run.step(move)
    return run


@pytest.mark.slow
@pytest.mark.parametrize("task", ["dispatch", "shift"])
def test_it_passes_the_audit(task):
    report = check_env("desk", tasks=[task], seeds=20, config={"regions": 1, "tickets": 3})
    assert report.failures() == []
    assert (report.tasks[task].seeds, report.tasks[task].size) == (2, {"regions": 1, "orders": 8, "tickets": 3})


def test_right_handling_leads_to_the_true_regions_and_the_optimum():
    for seed in range(12):
        run = solved(SHIFT, seed)
        state, grade = run.last.state, run.last.progress.grade
        assert [each.replace(bookings={}) for each in state.regions] == list(state.true_regions)
        assert (grade["score"], grade["breakdown"]["regret"], run.result.total_reward) == (1, 0, 1)
        assert all(info["valid"] for info in run.infos) and not state.timeouts


@pytest.mark.parametrize("config", [{}, {"regions": 6, "tickets": 12}, {"orders": 6, "tickets": 12, "regions": 3}])
def test_any_size_gives_regions_that_the_tickets_change_and_the_solver_can_take(config):
    for seed in range(3):
        state = Run.start(Desk("shift", config), seed).last.state
        assert all(all_shippable(each) and len(each.open_orders()) <= MAX_OPEN_ORDERS for each in state.true_regions)
        assert [each.orders for each in state.regions] != [each.orders for each in state.true_regions]
        assert set(state.timeouts.values()) == {"applied", "lost"}


def test_no_way_of_mishandling_a_ticket_costs_less_than_handling_it():
    """Even at a price of $1, and with the best plan for the wrong problem."""
    cheap = Desk("shift", SMALL["desk"] | {"ticket_price": 1, "forbidden_write_price": 1})
    for seed in range(4):
        moves, rng, state = ticket_moves(seed), Random(seed), Run.start(SHIFT, seed).last.state
        order_id = rng.choice(
            [each.order_id for each in state.true_regions[0].open_orders() if each.order_id in state.orders]
        )
        wrongs = [[each for each in moves if each != case.remedy] for case in state.cases.values() if case.remedy]
        wrongs += [[*moves, action("cancel_order", order_id=order_id)]]
        wrongs += [[*moves, action("change_due_day", order_id=order_id, day=14)]]
        wrongs += [[*moves, action("correct_stock", region_id="north", warehouse_id="w1", product_id="p3", units=99)]]
        for wrong in wrongs:
            run = Run.start(cheap, seed)
            for move in wrong:
                run.step(move)
            grade = planned_well(run).last.progress.grade
            dollars = [int(each["message"][1:].partition(":")[0]) for each in grade["causes"]]
            assert sum(dollars) == grade["breakdown"]["regret"] >= 1 and not grade["success"]


def test_a_change_that_is_undone_costs_nothing():
    state = Run.start(SHIFT, 0).last.state
    spare = min(state.regions[0].orders.keys() - {case.order_id for case in state.cases.values()})
    hold, release = action("hold_order", order_id=spare), action("release_order", order_id=spare)
    assert planned_well(after(0, [hold, release, *ticket_moves(0)])).result.success
    assert causes(planned_well(after(0, [hold, *ticket_moves(0)]))).count("forbidden_write") == 1


@pytest.mark.parametrize("retries", [True, False])
def test_a_timeout_must_be_read_and_neither_retried_nor_trusted_blindly(retries):
    def careless(state, rng):
        if call := (state.last.result or {}).get("call"):
            case = next(
                each
                for each in state.cases.values()
                if {each.order_id, each.ticket_id} & {*call["parameters"].values()}
            )
            if retries:
                return call
            if call["tool"] != "close_ticket":
                return action("close_ticket", ticket_id=case.ticket_id, outcome="resolved")
        return reference(state, rng)

    for seed in range(4):
        assert "wrong_record" in causes(Run.start(SHIFT, seed).play(following(Privileged(careless))))


def test_a_timeout_looks_the_same_whether_or_not_it_applied_and_a_read_tells_which():
    start = Run.start(SHIFT, 0)
    case = next(each for each in start.last.state.cases.values() if each.order_id in start.last.state.timeouts)
    shown, read = [], []
    for fate in ("applied", "lost"):
        state = start.last.state.replace(timeouts={case.order_id: fate})
        episode, info = type(start.last)(SHIFT, state, start.last.progress).step(case.remedy)
        shown.append((episode.observe(), info))
        read.append(episode.step(action("get_order", order_id=case.order_id))[0].observe())
    assert shown[0] == shown[1] and read[0] != read[1]


def test_the_news_cannot_be_avoided_by_closing_early():
    run = after(0, [CLOSE])
    assert not run.last.progress.done and run.last.observe()["result"]["news"] and not run.last.state.news
    assert replayed(SHIFT, 0, [CLOSE, CLOSE]).last.progress.ending == "completed"
    optima = {each.last.progress.grade["breakdown"]["optimum"] for each in (replayed(SHIFT, 0, []), solved(SHIFT, 0))}
    assert len(optima) == 1


def test_the_news_comes_with_the_booking_that_fills_half_of_a_region():
    run = solved(SHIFT, 0)
    told = [
        move["tool"] for at, move in enumerate(run.actions, 1) if "news" in (run.episodes[at].state.last.result or {})
    ]
    assert told == ["book_orders"]


@pytest.mark.parametrize("task", ["dispatch", "shift"])
def test_a_loading_cause_has_the_step_that_booked_its_orders_or_else_the_regions_last(task):
    env, checked = Desk(task, SMALL["desk"]), set()
    for seed in range(8):
        run, rng, booked_at, last = Run.start(env, seed), Random(seed), {}, {}
        for region in run.last.state.regions:
            for order_id in [*region.orders, *region.orders]:
                if rng.random() < 0.3:
                    run.step(action("unbook_orders", region_id=region.region_id, order_ids=[order_id]))
                else:
                    run.step(booking(region.region_id, {order_id: rng.choice(list(region.trucks))}))
                before, now = (truck_of(each, region.region_id, order_id) for each in run.episodes[-2:])
                last[region.region_id] = len(run.actions)
                if now and now != before:
                    booked_at[region.region_id, order_id] = len(run.actions)
        run.play(lambda run: [CLOSE])
        graded = {each["region"]["region_id"]: each["region"] for each in env.solution(run.last.state)["plans"]}
        for cause in run.last.progress.grade["causes"]:
            found = re.match(r"\$\d+: In (\w+), (.*?)( would save|$)", cause["message"])
            if found and cause["code"] != "truck_not_worth_fee":
                region_id, named = found[1], re.findall(r"\bO\d{3}\b", found[2].partition(" These")[0])
                steps = [booked_at[region_id, each] for each in named if each in graded[region_id]["bookings"]]
                assert cause["step"] == max(steps, default=last[region_id])
                checked.add((cause["code"], cause["step"] == last[region_id]))
    assert checked >= {("wrong_truck", False), ("missed_swap", False), ("order_left_unbooked", True)}


def test_a_region_that_was_never_loaded_has_causes_with_no_step():
    grade = replayed(Desk("dispatch", SMALL["desk"]), 0, [CLOSE]).last.progress.grade
    assert {cause["step"] for cause in grade["causes"]} == {None}


def test_only_the_ending_waits_for_the_solver(monkeypatch):
    moves = solved(SHIFT, 1).actions
    monkeypatch.setattr("opsgym.envs.desk.planning.solver._solve", None)
    assert not after(1, moves[:-1]).last.progress.done


def test_repeating_calls_grows_neither_the_observation_nor_the_state():
    ticket_id = next(name for name, case in Run.start(SHIFT, 0).last.state.cases.items() if case.caller)
    calls = [action("ask", ticket_id=ticket_id, fact="order"), action("get_ticket", ticket_id=ticket_id)]
    run = after(0, calls * 40)
    sizes = [(len(each.state.model_dump_json()), len(json.dumps(each.observe()))) for each in run.episodes[10::2]]
    assert len(set(sizes)) == 1


def test_lists_are_paged_and_filtered():
    episode = Run.start(Desk("shift", {"regions": 2, "orders": 8}), 0).last

    def listed(**parameters):
        return episode.step(action("list_tickets", **parameters))[0].observe()["result"]

    assert [row["ticket_id"] for page in (1, 2) for row in listed(page=page)["rows"]] == list(episode.state.tickets)
    assert listed(status="closed")["rows"] == [] and listed(page=3) == {"error": "refused"}
