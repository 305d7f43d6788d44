"""Every desk task is worked through its view, which shows only what the calls have revealed."""

import json
import re
from itertools import product
from operator import itemgetter

import pytest
from playwright.sync_api import expect

from opsgym.audit.rollouts import Run, following
from opsgym.envs.desk import Desk
from opsgym.envs.desk.planning import greedy
from opsgym.episode import Episode
from opsgym_services.dispatch.records import Loading
from tests.core.envs.desk.playing import SHIFT, solved
from tests.support.api import act, ok
from tests.support.configs import SMALL
from tests.web.test_play import label, put

READS = ("get_order", "get_customer", "get_product", "list_orders")


def opened(tab, api, task, seed=0, *actions):
    episode = api.start(task, env="desk", split="test", seed=seed, config=SMALL["desk"])
    for action in actions:
        ok(api.step(episode, action))
    tab.open(f"play/{episode}")
    return episode


def turn_to(tab, name):
    closed = tab.main.get_by_role("button", name=name, pressed=False)
    if closed.count():
        closed.click()


def pick(tab, order):
    tab.main.get_by_role("button", name=order).first.click()


def draft(tab, loads):
    for load in loads:
        for order in load["order_ids"]:
            if not tab.main.get_by_role("group", name=load["truck_id"]).get_by_role("button", name=order).count():
                pick(tab, order)
                tab.main.get_by_role("button", name=f"on {load['truck_id']}").click()


def by_hand(tab, tool, parameters):
    """Makes one call, with the controls that a person would use."""
    if tool in ("view_region", "book_orders", "unbook_orders"):
        turn_to(tab, f"{parameters['region_id']} trucks")
        draft(tab, parameters.get("loads", ()))
        for order in parameters.get("order_ids", ()):
            pick(tab, order)
            tab.press("Take it off its truck")
        return tab.main.get_by_role("button", name=re.compile("^View" if tool == "view_region" else "^Book")).click()
    if tool == "close_shift":
        return tab.press("Close the shift")
    turn_to(tab, "Tickets (")
    if tool == "list_tickets":
        return tab.press("List page 1")
    if tool == "get_ticket":
        again = tab.button("Read it again")
        return (again if again.count() else tab.main.get_by_role("button", name=parameters["ticket_id"])).click()
    if tool in READS and (shortcut := tab.button(f"Get {next(iter(parameters.values()))}")).count():
        return shortcut.click()
    if "ticket_id" not in parameters:
        tab.field("Look up" if tool in READS else "Change").select_option(tool)
    button = tab.button(label(tool))
    for name in parameters.keys() - {"ticket_id"}:
        put(button.locator("..").locator(f"[name={name}]"), parameters[name])
    return button.click()


@pytest.mark.parametrize("task", Desk.tasks)
def test_a_task_is_solved_by_clicking(tab, api, task):
    run, episode = solved(Desk(task, SMALL["desk"]), 0), opened(tab, api, task)
    for number, action in enumerate(run.actions, 1):
        by_hand(tab, **action)
        tab.steps(number)
    tab.shows("Nothing was lost")
    record = api.episode(episode)
    assert [step["action"]["tool"] for step in record["steps"]] == [each["tool"] for each in run.actions]
    assert record["grade"] == run.last.progress.grade


def test_a_draft_is_made_by_keyboard_kept_booked_in_one_step_and_compared_with_the_optimum(tab, api):
    [region] = Episode.start(Desk("dispatch", SMALL["desk"]), "test", 0).state.regions
    episode, keys = opened(tab, api, "dispatch"), tab.page.keyboard
    expect(tab.button("View north")).to_be_visible()
    assert not any(each in tab.main.text_content() for each in (*region.orders, *region.trucks))
    tab.tab_to(tab.button("View north"))
    keys.press("Enter")
    tab.steps(1)
    tab.tab_to(tab.main.locator(".order").first)
    for key in ("Space", "Escape", "ArrowDown", "Space", "ArrowRight", "Enter", "Space", "Enter"):
        keys.press(key)
    tab.page.reload()
    expect(tab.button("Close the shift")).to_be_disabled()
    drafted = tab.main.locator(".total strong").first.text_content()
    tab.tab_to(tab.button("Book 2 changes in 1 step"))
    keys.press("Enter")
    tab.steps(2)
    answer = api.episode(episode)["steps"][-1]["observation"]["result"]
    assert (drafted, answer["refused"], len(answer["unbooked"])) == (f"${answer['cost']}", [], len(region.orders) - 2)

    tab.press("Close the shift")
    tab.steps(3)
    grade = api.episode(episode)["grade"]
    cost, best, lost = (grade["breakdown"][name] for name in ("cost", "optimum", "order_left_unbooked"))
    tab.shows(f"north: ${cost:g}, against ${best:g} at best", f"order left unbooked${lost:g}")
    costs = tab.main.get_by_role("table", name="Plans for north").locator("td:last-child").all_text_contents()
    assert sum(int(each.removeprefix("$")) for each in costs) == best


def test_the_boards_arithmetic_is_the_environments(tab):
    regions = [each for seed in range(5) for each in Episode.start(Desk("shift"), "train", seed).state.regions]
    regions = [each.with_bookings(dict(list(greedy(each).bookings.items())[:30])) for each in regions]

    def fits(region, order):
        others = Loading(region, (each for each in region.bookings.items() if each[0] != order.order_id))
        return [others.obstacle(order, truck) is None for truck in region.trucks.values()]

    tab.open("key")
    compute = """async (regions) => {
        const { Plan } = await import("./views/desk/loading.js");
        return regions.map((region) => {
            const plan = new Plan(region);
            const fits = (order) => Object.values(region.trucks).map((truck) => !plan.obstacle(order, truck));
            return [plan.cost(), Object.values(region.orders).map(fits)];
        });
    }"""
    expected = [[each.cost(), [fits(each, order) for order in each.orders.values()]] for each in regions]
    assert tab.page.evaluate(compute, [each.model_dump(mode="json") for each in regions]) == expected


def test_the_notes_of_a_region_are_true_at_every_step_or_marked_stale(tab):
    """The region is viewed again after each call, so that every change is noticed by itself."""
    records, truths, view = [], [], act("view_region", region_id="north")
    for seed in range(8):
        episode, steps, regions = Episode.start(SHIFT, "test", seed), [], []
        first = episode.observe()
        for action in (each for played in solved(SHIFT, seed).actions for each in (view, played)):
            episode, info = episode.step(action)
            steps.append({"action": action, "observation": episode.observe(), "info": info})
            regions.append(episode.state.regions[0].model_dump(mode="json"))
        records.append({"first_observation": first, "steps": steps})
        truths.append(regions)
    tab.open("key")
    read = """async (text) => {
        const { notesAt } = await import("./views/desk/notes.js");
        const all = (record) => record.steps.map((_, index) => notesAt(record, index + 1).regions.north);
        return JSON.stringify(JSON.parse(text).map(all));
    }"""
    noted = json.loads(tab.page.evaluate(read, json.dumps(records)))
    pairs = [pair for each in zip(noted, truths, strict=True) for pair in zip(*each, strict=True)]
    fresh = [(note, truth) for note, truth in pairs if not note["stale"]]
    assert len(pairs) > len(fresh) > 0.8 * len(pairs)
    assert all(truth.items() <= note.items() for note, truth in fresh)


def test_the_handbook_is_shown_whole(tab):
    tasks, splits = ("ticket", "conversation", "shift"), ("train", "test")
    starts = (Episode.start(Desk(task, SMALL["desk"]), *each) for task in tasks for each in product(splits, range(8)))
    texts = [each.state.handbook for each in starts]
    tab.open("key")
    draw = """async (texts) => {
        const { handbook } = await import("./views/desk/handbook.js");
        return texts.map(handbook).map((card) => {
            for (const each of card.querySelectorAll("details")) each.dispatchEvent(new Event("toggle"));
            const line = (each) => (each.value ? `${each.value}. ` : "- ") + each.textContent;
            return [...card.querySelectorAll("summary, li")].map(line);
        });
    }"""
    for text, shown in zip(texts, tab.page.evaluate(draw, texts), strict=True):
        assert set(shown) == {line.partition(" Clauses ")[0] for line in text.splitlines()[1:]}


def test_every_step_of_a_careless_agents_stored_shift_is_drawn(tab, api):
    odd = [
        act("view_region", region_id=" NORTH "),
        act("get_order", order_id=7),
        act("book_orders", region_id="north", loads=[None]),
        act("list_tickets", status="Open", page=None),
        act("correct_stock", region_id="north", warehouse_id="#w1", product_id="p1 ", units="0"),
        {"tool": "read_handbook"},
    ]
    played = Run.start(SHIFT, 0).play(following(Desk.policies["random"])).actions
    episode = opened(tab, api, "shift", 0, *odd, *played)
    api.wait_stored(episode)
    tab.open(f"episodes/{episode}?step=0")
    for _ in (*odd, *played):
        tab.page.keyboard.press("j")  # a view that throws logs a warning, which fails the test
    tab.shows("Regret by cause", "The optimum")


def test_a_loading_cause_opens_the_board_at_the_step_that_booked_the_order(tab, api):
    found = api.finished(api.submit("random", env="desk", tasks=["dispatch"], episodes=1, config={"orders": 8}))
    [episode] = api.episodes(evaluation=found["id"])
    code = found["summary"]["overall"]["causes"][0]["code"]
    cause = max((each for each in episode["grade"]["causes"] if each["code"] == code), key=itemgetter("lost"))
    region_id = re.search(r"In (\w+),", cause["message"])[1]
    tab.open(f"evaluations/{found['id']}")
    tab.main.locator(".causes summary").first.click()
    tab.main.locator(".causes").get_by_role("link").first.click()

    current = tab.main.locator(".step[aria-current]")
    expect(current.locator("header > strong")).to_have_text("book_orders")
    expect(current.locator(".sought").first).to_contain_text(cause["message"])
    expect(tab.main.get_by_role("button", name=f"{region_id} trucks")).to_have_attribute("aria-pressed", "true")


def test_an_episode_has_one_row_for_each_cause_with_its_total(tab, api):
    episode = opened(tab, api, "dispatch", 0, act("close_shift"))
    causes = api.episode(episode)["grade"]["causes"]
    unbooked = [each for each in causes if each["code"] == "order_left_unbooked"]
    assert len(unbooked) > 1
    tab.open(f"episodes/{episode}")
    rows = tab.main.get_by_role("table", name="Causes of the lost score").first.locator("tbody tr")
    expect(rows.filter(has_text="Order left unbooked")).to_have_count(1)
    expect(rows.first).to_contain_text(f"{len(unbooked)} times")
    expect(rows.first.locator("td").last).to_have_text(f"{sum(each['lost'] for each in unbooked):.2f}")
    tab.main.get_by_text(f"Each of the {len(causes)} losses").click()
    expect(tab.main.get_by_role("table", name="Each loss").locator("tbody tr")).to_have_count(len(causes))
