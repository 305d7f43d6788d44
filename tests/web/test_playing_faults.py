"""What a player types is kept, each press makes one move, and the page agrees with the episode."""

import pytest
from playwright.sync_api import expect

from tests.support.api import ok
from tests.web.tab import PHONE, WIDE
from tests.web.test_play import begin


def opened(tab, api, env, task, *actions, **fields):
    episode = api.start(task, env=env, **fields)
    for action in actions:
        ok(api.step(episode, action))
    tab.open(f"play/{episode}")
    return episode


def test_an_edited_cell_shows_as_unsaved_until_it_is_saved_or_undone(tab, api):
    episode = opened(tab, api, "office", "data_cleaning")
    cells, marks = tab.main.locator(".sheet textarea"), tab.main.get_by_text("not saved").filter(visible=True)
    original = cells.first.input_value()
    cells.first.fill("edited")
    cells.last.click()
    expect(marks).to_have_count(1)
    cells.last.fill("2020-01-01")
    cells.last.press("Enter")
    tab.steps(1)
    tab.page.reload()
    expect(cells.first).to_have_value("edited")
    expect(marks).to_have_count(1)
    tab.main.get_by_role("button", name="Undo").click()
    expect(cells.first).to_have_value(original)
    expect(marks).to_have_count(0)
    assert api.episode(episode)["step_count"] == 1


def test_a_second_enter_spends_no_step_on_the_next_cell(tab, api):
    episode = opened(tab, api, "office", "data_cleaning")
    cells, keys = tab.main.locator(".sheet textarea"), tab.page.keyboard
    following = tab.main.get_by_label(cells.nth(11).get_attribute("aria-label"), exact=True)
    following.fill("half typed")
    cells.nth(10).fill("edited")
    keys.press("Enter")
    expect(following).to_be_focused()
    keys.press("Enter")
    cells.first.click()
    keys.press("Enter")  # a cell that was not edited has nothing to save
    expect(tab.page.locator("body.busy")).to_have_count(0)
    assert api.episode(episode)["step_count"] == 1
    following.click()
    keys.press("Enter")
    tab.steps(2)


@pytest.mark.parametrize("size", [WIDE, PHONE])
def test_no_cell_is_cut(tab, api, size):
    tab.page.set_viewport_size(size)
    opened(tab, api, "office", "data_cleaning", seed=23)
    tab.main.locator(".sheet textarea").first.fill("x" * 120)
    overflows = (
        "(all) => all.map((each) => each.scrollWidth > each.clientWidth || each.scrollHeight > each.clientHeight)"
    )
    assert tab.main.locator(".sheet :is(textarea, .scroller)").evaluate_all(overflows) == [False] * 25


@pytest.mark.parametrize(
    ("path", "button", "text"), [("end", "End and grade", "Ending: ended"), ("steps", "Get tracking", "in transit")]
)
def test_the_page_finds_what_became_of_a_move_whose_reply_is_lost(tab, api, path, button, text):
    episode = opened(tab, api, "logistics", "order_tracking")
    tab.will_be_refused("ERR_FAILED")
    tab.loses_replies(f"**/{path}", 1)
    tab.press(button)
    tab.shows(text)
    assert api.episode(episode)["step_count"] == (path == "steps")


def test_the_stock_total_is_that_of_the_rows_and_says_what_cannot_ship(tab, api):
    episode = api.start("shipment_rerouting", seed=4)
    for _ in range(2):
        reply = ok(api.step(episode, ok(api.get(f"/v1/episodes/{episode}/baseline"))["action"]))
    stock = reply["observation"]["inventory_state"]
    [closed] = (each["available_stock"] for each in stock["warehouses"] if not each["working"])
    tab.open(f"play/{episode}")
    tab.shows(f"{stock['quantity']} units in all, of which {closed} cannot ship")
    rows = tab.main.get_by_role("table", name="Stock").locator(".badge").all_text_contents()
    assert sum(map(int, rows)) == stock["quantity"]


def test_the_players_name_is_kept(tab, api):
    tab.open("play?env=logistics")
    tab.field("Your name").fill("Sam")
    tab.press("Start the episode")
    tab.press("End and grade")
    tab.follow("Play another")
    tab.press("Start the episode")
    assert api.episode(tab.id_in("play"))["agent"] == "Sam"


def test_a_draft_outlasts_a_reload_and_other_moves_but_not_its_own(tab, api):
    opened(tab, api, "logistics", "order_tracking", config={"max_steps": 9})
    tab.field("Message").fill("Half a thought")
    tab.page.reload()
    tab.press("Get tracking")
    tab.steps(1)
    expect(tab.field("Message")).to_have_value("Half a thought")

    begin(tab, "plain", "claims")
    tab.field("Decision").fill("refer")
    tab.page.reload()
    tab.press("Play")
    tab.steps(1)
    tab.page.reload()
    expect(tab.field("Decision")).to_have_value("")


def test_a_draft_of_a_generated_list_outlasts_a_reload(tab, api):
    episode = opened(tab, api, "supply", "v2_train_easy", options={"role": "center"})
    entries = tab.main.locator(".entry")
    for number, units in enumerate("123"):
        tab.press("Add central procurements")
        tab.field("Sku", entries.nth(number)).select_option(label="fresh milk")
        tab.field("Units", entries.nth(number)).fill(units)
    tab.button("Remove from central procurements").nth(1).click()
    tab.page.reload()
    tab.press("Play the round")
    tab.steps(1)
    expect(entries).to_have_count(0)
    bought = [{"sku": "fresh_milk", "units": units} for units in (1, 3)]
    assert api.episode(episode)["steps"][0]["action"] == {"central_action": {"central_procurements": bought}}


def test_a_forecast_of_tight_deadlines_gives_the_deadline(tab, api):
    opened(tab, api, "supply", "v2_train_easy", seed=3)
    tab.shows("in rounds 4 to 7, new orders are due within 2 rounds")


def test_a_supply_round_shows_what_moved_and_what_each_party_netted(tab, api):
    shipments = [
        {"to_warehouse": "north", "sku": "fresh_milk", "units": 2},
        {"to_warehouse": "east", "sku": "usb_c_charger", "units": 1},  # the depot has none
    ]
    action = {
        "central_action": {"central_replenishments": shipments},
        "warehouse_actions": {"east": {"order_decisions": [{"order_id": "e1", "decision": "accept"}]}},
    }
    seen = api.episode(opened(tab, api, "supply", "v2_train_easy", action, seed=3))["steps"][0]["observation"]
    expect(tab.main.locator(".flow")).to_have_text(["↓ 2 shipped to north"])
    for view in (seen["center"], *seen["warehouses"].values()):
        net = f"{sum(view['last_reward'].values()):+.2f}"
        expect(tab.main.locator(".site", has_text=view["name"])).to_contain_text(f"net {net}")
        expect(tab.main.get_by_role("group", name=view["name"], exact=True)).to_contain_text(f"{net} last round")
    expect(tab.main.get_by_role("group", name="center", exact=True)).to_contain_text(seen["center"]["skipped"][0])

    opened(tab, api, "supply", "v2_train_easy", seed=3, options={"role": "warehouse"})
    tab.shows("Usual demand: 0.66 fresh milk")
