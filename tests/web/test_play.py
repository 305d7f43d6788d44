"""Each environment is played by clicking, and must end as the same moves do through the API."""

import pytest
from playwright.sync_api import expect

from opsgym import registry
from opsgym.agents.policy import PolicyAgent
from opsgym.api.episodes import Step
from opsgym.episode import Episode
from opsgym.types import Scenario
from opsgym_services.inventory.floor import AISLES
from tests.support.api import TRACK, ok


def label(name):
    return name.replace("_", " ").capitalize()


def solution(env, task, policy="reference", **options):
    """The policy's actions on seed 0, and the episode after each number of them."""
    rules = registry.find(env)(task, options=options)
    agent = PolicyAgent(rules, rules.policies[policy], Scenario(env, task, "train", 0))
    episodes, steps = [Episode.start(rules, "train", 0)], []
    while not episodes[-1].progress.done:
        action = agent.move(episodes[0].observe(), steps).action
        after, info = episodes[-1].step(action)
        steps.append(Step(step=0, action=action, observation=after.observe(), reward=0, done=False, info=info))
        episodes.append(after)
    return steps, episodes


def begin(tab, env, task):
    tab.open("play")
    tab.field(label(env)).check()
    tab.field(label(task)).check()
    tab.press("Start the episode")
    return tab.id_in("play")


def put(control, value):
    if control.evaluate("(each) => each.tagName") == "SELECT":
        control.select_option(str(value).replace("_", " "))
    else:
        control.fill(str(value))


def logistics(tab, action):
    button = tab.button(label(action["tool"]).replace("crm", "CRM"))
    for name, value in action["parameters"].items():
        put(button.locator("..").locator(f"[name={name}]"), value)
    button.click()


def answer_ticket(button, names, action):
    for name in names:
        put(button.locator("..").locator(f"[name={name}]"), action[name])
    button.click()


def triage(tab, action):
    if choice := action.get("urgency") or action.get("department"):
        return tab.press(label(choice))
    return answer_ticket(tab.button(label(action["action_type"])), action.keys() - {"action_type"}, action)


def office(tab, action):
    item = tab.main.locator(".items > details[open]")
    if action["type"] == "triage_email":
        for name in ("category", "priority"):
            put(tab.field(label(name), item), action[name])
        tab.press("File")
    elif action["type"] == "correct_cell":
        cell = f"{action['column']} of {action['row_id']}"
        tab.main.get_by_label(cell, exact=True).fill(action["value"])
        tab.press(f"Save {cell}")
    else:
        button = item.get_by_role("button", name=label(action["intent"]))
        answer_ticket(button, action.keys() - {"type", "ticket_id", "intent"}, action)


def spatial(tab, action):
    if "zone" in action:
        tab.field("Zone").select_option(action["zone"])
        tab.field("Nearest item").select_option(action["nearest"])
        tab.press("Answer")
    else:
        choice = action["choice"].replace("_", " ")
        tab.main.get_by_role("group", name="Answers").get_by_role("button", name=choice).click()


def test_every_built_in_environment_is_played_here():
    assert {env for env, _ in BY_HAND} | {"supply", "desk"} == set(registry.names())


BY_HAND = {
    ("logistics", "shipment_rerouting"): logistics,
    ("triage", "full_triage"): triage,
    ("office", "email_triage"): office,
    ("office", "data_cleaning"): office,
    ("office", "support_escalation"): office,
    ("spatial", "object_location"): spatial,
    ("spatial", "multi_constraint_query"): spatial,
    ("spatial", "movement_prediction"): spatial,
}


@pytest.mark.parametrize(("env", "task"), BY_HAND)
def test_an_episode_is_solved_by_clicking(tab, api, env, task):
    episode, (steps, episodes) = begin(tab, env, task), solution(env, task)
    for number, step in enumerate(steps, 1):
        BY_HAND[env, task](tab, step.action)
        tab.steps(number)
    newest, last = tab.main.locator(".step").first, episodes[-1].progress
    for text in (steps[-1].info["explanation"], f"{last.last_reward:+.2f}"):
        expect(newest).to_contain_text(text)
    for name, value in steps[-1].info["reward_breakdown"].items():
        expect(newest).to_contain_text(f"{name.replace('_', ' ')} {value:+.2f}")
    expect(tab.main.locator(".grade")).to_contain_text("1.00success")
    record = api.episode(episode)
    assert (record["agent"], record["grade"], record["total_reward"]) == ("human", last.grade, last.total_reward)


def test_a_supply_episode_is_played_by_its_forms_and_then_by_the_baselines_button(tab, api):
    episode, (steps, episodes) = begin(tab, "supply", "v2_train_easy"), solution("supply", "v2_train_easy", "baseline")
    by_hand = steps[:2]
    for number, (step, before) in enumerate(zip(by_hand, episodes, strict=False), 1):
        for name, lists in {
            "center": step.action.get("central_action", {}),
            **step.action["warehouse_actions"],
        }.items():
            party = tab.main.get_by_role("group", name=name, exact=True)
            for each in lists.get("order_decisions", ()):
                waiting = [o["order_id"] for o in before.observe()["warehouses"][name]["orders"] if not o["accepted"]]
                party.locator(".decision select").nth(waiting.index(each["order_id"])).select_option(each["decision"])
            for kind in lists.keys() - {"order_decisions"}:
                entries = party.get_by_role("group", name=kind.replace("_", " "))
                for entry in lists[kind]:
                    entries.get_by_role("button", name="Add").click()
                    for field, value in entry.items():
                        put(tab.field(label(field), entries.locator(".entry").last), value)
        tab.press("Play the round")
        tab.steps(number)
    assert all(kind in str(by_hand) for kind in ("order_decisions", "central_replenishments", "inventory_requests"))

    shipments = by_hand[-1].action["central_action"]["central_replenishments"]
    tab.shows(f"↓ {sum(each['units'] for each in shipments)} shipped to {shipments[0]['to_warehouse']}")
    stock = episodes[2].observe()["warehouses"]["north"]["stock"]
    expect(tab.main.locator(".sites .shelves").first.locator("> *")).to_have_text(list(map(str, stock.values())))

    for number in range(3, len(steps) + 1):
        tab.press("Play the baseline's move")
        tab.steps(number)
    tab.shows("Network at the end", f"welfare over time: {round(episodes[-1].progress.total_reward, 2):g}")
    record = api.episode(episode)
    assert record["grade"] == episodes[-1].progress.grade
    assert [step["by"] for step in record["steps"]] == [None] * 2 + ["baseline"] * (len(steps) - 2)
    assert record["agent"] == "human+baseline"


@pytest.mark.parametrize(("role", "parties"), [("center", 1), ("warehouse", 3)])
def test_an_environments_demo_leads_to_its_role(tab, api, role, parties):
    tab.page.goto(f"{tab.url}/envs/supply/v2/{role}/demo")
    tab.press("Start the episode")
    expect(tab.main.locator(".party")).to_have_count(parties)
    tab.press("Play the round")
    tab.steps(1)
    record = api.episode(tab.id_in("play"))
    assert (record["env"], record["options"], record["invalid_steps"]) == ("supply", {"role": role}, 0)


def test_the_floor_is_read_from_the_prose_as_the_environment_has_it(tab):
    scenes, floors = [], []
    for task in registry.find("spatial").tasks:
        for seed in range(40):
            episode = Episode.start(registry.find("spatial")(task), "train", seed)
            while not episode.progress.done:
                episode, _ = episode.step({"answer": "none"})
                scenes.append(episode.observe()["scene_description"])
                floor = episode.state.moved or episode.state.plan.floor
                floors.append(
                    sorted([each.item_id, each.name, AISLES[each.cell[0] - 1], each.cell[1]] for each in floor)
                )
    tab.open("key")
    read = """async (scenes) => {
        const { itemsOf, AISLES } = await import("./views/spatial/floor.js");
        return scenes.map((scene) => itemsOf(scene).map((each) => [each.id, each.name, AISLES[each.aisle], each.row]));
    }"""
    assert list(map(sorted, tab.page.evaluate(read, scenes))) == floors


def test_a_move_whose_reply_is_lost_twice_is_played_once_and_keeps_what_was_typed(tab, api):
    episode = begin(tab, "logistics", "order_tracking")
    tab.will_be_refused("ERR_FAILED")
    tab.loses_replies("**/steps", 2)
    tab.field("Message").fill("Half a thought")
    tab.press("Get tracking")
    tab.shows("The server did not answer", "try again")
    tab.press("Get tracking")
    tab.steps(1)
    expect(tab.field("Message")).to_have_value("Half a thought")
    assert api.episode(episode)["step_count"] == 1


def test_the_page_catches_up_with_an_episode_that_was_ended_elsewhere(tab, api):
    episode = begin(tab, "logistics", "order_tracking")
    ok(api.step(episode, TRACK))
    ok(api.post(f"/v1/episodes/{episode}/end"))
    tab.will_be_refused(409)
    tab.press("Issue refund")
    tab.shows("Ending: ended by caller", "is in transit")


def test_a_double_click_or_a_held_enter_answers_only_the_ticket_that_was_read(tab, api):
    episode = begin(tab, "triage", "urgency_classification")
    mouse, keys = tab.page.mouse, tab.page.keyboard

    def second_click(name):
        tab.button(name).hover()
        mouse.down(click_count=2)
        mouse.up(click_count=2)
        expect(tab.page.locator("body.busy")).to_have_count(0)

    tab.press("Low")
    tab.steps(1)
    second_click("Low")
    assert api.episode(episode)["step_count"] == 1

    tab.button("High").focus()
    keys.down("Enter")
    tab.steps(2)
    keys.down("Enter")
    keys.up("Enter")
    expect(tab.page.locator("body.busy")).to_have_count(0)
    assert api.episode(episode)["step_count"] == 2

    second_click("Play the baseline's move")
    tab.steps(3)


def test_a_left_episode_is_found_again(tab):
    episode = begin(tab, "office", "data_cleaning")
    tab.shows("Customer table")
    tab.open("play")
    tab.follow("Back to Office: data cleaning")
    assert tab.id_in("play") == episode
    tab.press("End and grade")
    tab.follow("Play another")
    expect(tab.button("Start the episode")).to_be_visible()
    expect(tab.main.get_by_role("link", name="Back to")).to_have_count(0)
