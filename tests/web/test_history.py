import csv
import json
import re
from operator import itemgetter

import pytest
from playwright.sync_api import expect

from tests.support.api import REROUTING, act, ok
from tests.web.tab import PHONE, WIDE


@pytest.fixture(scope="module")
def stored(api):
    episode = api.start("shipment_rerouting", agent="someone")
    for action in (*REROUTING[:2], act("dance"), *REROUTING[2:]):
        ok(api.step(episode, action))
    api.wait_stored(episode)
    return episode


def listed(tab, count):
    links = tab.main.locator("tbody a")
    expect(links).to_have_count(count)
    return [
        re.search(r"episodes/(\w+)", href)[1] for href in links.evaluate_all("(all) => all.map((each) => each.href)")
    ]


def test_filters_live_in_the_address_and_hold_for_pages_and_exports(tab, api):
    tags = ["a&b=c #d", "second"]
    api.finished(api.submit("random", env="spatial", tasks=["object_location"], episodes=7, tags=tags))
    expected = [each["id"] for each in api.episodes(tag=tags, sort="oldest")]
    tab.open("history?limit=4&tag=&tag=second")
    tab.field("Environment").select_option("spatial")
    tab.field("Tag").fill(tags[0])
    tab.field("Order").select_option("oldest")
    tab.press("Filter")
    tab.shows("sort: oldest", "tag: second")
    tab.page.reload()
    expect(tab.field("Tag")).to_have_value(tags[0])
    first = listed(tab, 4)
    tab.follow("Next page")
    assert first + listed(tab, 3) == expected

    for name, read in (("JSONL", lambda lines: map(json.loads, lines)), ("CSV", csv.DictReader)):
        with tab.page.expect_download() as download:
            tab.press(f"Export {name}")
        assert [row["id"] for row in read(download.value.path().read_text("utf-8-sig").splitlines())] == expected
    tab.follow("Previous page")
    assert listed(tab, 4) == first
    for each in first[:2]:
        tab.main.get_by_role("checkbox", name=each[:8]).check()
    tab.press("Show the two ticked")
    tab.shows("different scenarios")


def test_a_cause_leads_from_a_report_or_a_comparison_to_its_episodes(tab, api):
    a, b = (api.submit(each, env="supply", tasks=["v2_train_easy"], episodes=2) for each in ("noop", "naive"))
    cause = api.finished(a)["summary"]["overall"]["causes"][0]
    api.finished(b)
    tab.open(f"compare?a={a}&b={b}")
    expect(tab.main.get_by_role("table", name="Lost score by cause")).to_contain_text(cause["message"])
    tab.open(f"evaluations/{a}")
    tab.main.locator(".causes summary").first.click()
    tab.main.get_by_role("link", name="in History").click()
    tab.shows(f"cause: {cause['code']}")
    assert cause["example"] in listed(tab, cause["episodes"])
    tab.open(f"episodes/{cause['example']}")
    expect(tab.main.get_by_role("table", name="Causes of the lost score").first).to_contain_text(cause["message"])

    ok(api.post(f"/v1/episodes/{(quitter := api.start('v2_train_easy', env='supply'))}/end"))
    tab.open(f"episodes/{quitter}")
    tab.shows("Settlement")


def test_a_stored_episode_is_stepped_through_forked_and_taken_over(tab, api, stored):
    tab.open("history?agent=someone")
    tab.follow("shipment rerouting")
    tab.shows("The start", "Not looked up yet.")
    slider = tab.main.get_by_role("slider")
    slider.press("End")
    expect(tab.button("Fork from here and take over")).to_be_disabled()
    slider.fill("1")
    tab.page.keyboard.press("j")
    tab.page.reload()
    tab.shows("Step 2 of 6")
    expect(tab.main.get_by_role("table", name="Stock")).to_contain_text("WH-WEST-08")
    tab.press("Fork from here and take over")

    fork = tab.id_in("play")
    tab.press("Find warehouse")
    tab.steps(3)
    tab.press("End and grade")
    tab.shows("Ending: ended by caller")
    api.wait_stored(fork)
    record = api.episode(fork)
    assert (record["parent"], record["parent_step"], record["agent"]) == (stored, 2, "human")
    assert api.episode(stored)["step_count"] == 6
    tab.follow("Review this episode")
    tab.main.get_by_role("row", name="someone").get_by_role("link", name="Side by side").click()
    tab.shows("They diverge at step 3")


def test_the_steps_are_searched_and_their_tool_results_opened(tab, stored):
    tab.open(f"episodes/{stored}")
    tab.field("Only losses").check()
    tab.steps(1)
    tab.field("Only losses").uncheck()
    tab.main.get_by_role("searchbox").press_sequentially("NEAREST")
    tab.steps(1)
    tab.shows("1 of 6 steps")
    tab.press("Open all")
    expect(tab.main.locator(".step:visible")).to_contain_text("distance km574")


def test_a_search_opens_the_sections_that_have_a_hit_such_as_a_service_call(tab, api, stored):
    [made] = api.episode(stored)["steps"][0]["service_calls"]
    tab.open(f"episodes/{stored}")
    shown = tab.main.locator(".step").first.get_by_text(f"{made['service']}.{made['tool']}")
    expect(shown).to_be_hidden()
    tab.main.get_by_role("searchbox").fill(made["result"]["carrier"].upper())
    expect(shown).to_be_visible()
    tab.main.get_by_role("searchbox").fill("")
    expect(shown).to_be_hidden()


@pytest.mark.parametrize("size", [WIDE, PHONE], ids=["wide", "phone"])
def test_two_clicks_lead_from_an_evaluation_to_the_step_of_its_costliest_cause(tab, api, size):
    found = api.finished(api.submit("random", env="office", tasks=["email_triage"], episodes=2))
    causes = found["summary"]["overall"]["causes"]
    worst = api.episodes(evaluation=found["id"], cause=causes[0]["code"], sort="worst")[0]
    own = max((each for each in worst["grade"]["causes"] if each["code"] == causes[0]["code"]), key=itemgetter("lost"))
    tab.page.set_viewport_size(size)
    tab.open(f"evaluations/{found['id']}")
    names = [each["code"].replace("_", " ").capitalize() for each in causes[:6]]
    expect(tab.main.locator(".causes .what > strong")).to_have_text(names)

    tab.main.locator(".causes summary").first.click()
    tab.main.locator(".causes").get_by_role("link").first.click()
    assert tab.id_in("episodes") == worst["id"]
    current = tab.main.locator(".step[aria-current]")
    expect(current.locator(".number")).to_have_text(str(own["step"] or worst["step_count"]))
    expect(current.locator(".sought").first).to_contain_text(own["message"])
    expect(current.locator(".sought").first).to_be_in_viewport()


def test_the_history_is_searched_by_a_short_id_or_part_of_a_name(tab, api, stored):
    evaluation = api.finished(api.submit("noop", tasks=["order_tracking"], episodes=1))["id"]
    [trial] = api.episodes(evaluation=evaluation)
    for text, expected in ((stored[:8], stored), (evaluation[:8], trial["id"]), ("OMEON", stored)):
        tab.open("history")
        tab.field("Agent or id").fill(text)
        tab.press("Filter")
        tab.shows(f"search: {text}")
        assert listed(tab, 1) == [expected]


def test_a_scenarios_other_episodes_are_counted_and_all_can_be_listed(tab, api):
    evaluation = api.finished(api.submit("noop", tasks=["order_tracking"], episodes=1, trials=13, seed=900))["id"]
    tab.open(f"episodes/{api.episodes(evaluation=evaluation)[-1]['id']}")
    tab.shows("the newest 10 of 12 others")
    tab.follow("List all in History")
    tab.shows("seed: 900")
    listed(tab, 13)


def test_a_live_episodes_page_follows_it_to_its_grade(tab, api):
    episode = api.start("shipment_rerouting")
    tab.open(f"episodes/{episode}")
    ok(api.step(episode, REROUTING[0]))
    tab.shows("Step 1 of 1", "Not graded yet")
    ok(api.post(f"/v1/episodes/{episode}/end"))
    tab.shows("Ending: ended by caller")


def test_any_json_that_a_caller_stored_as_a_turn_can_be_read(tab, api):
    odd = [{}, {"role": {"onclick": "x"}, "content": [{"type": "text"}]}, {"function": "f"}, {"function": {"name": 1}}]
    episode = api.start()
    ok(api.step(episode, None, turn={"prompt": odd, "tool_calls": odd}, usage={}))
    ok(api.step(episode, None, turn={"views": {"seat": {"views": {"inner": {}}}}}))
    tab.open(f"episodes/{episode}")
    tab.press("Open all")
    tab.shows("no action", '[{"type":"text"}]', "inner")


def test_a_wrong_address_or_filter_says_what_to_do(tab):
    tab.will_be_refused(404, 422)
    for address, texts in {
        "no/such": ["No such page", "Go to the start"],
        "episodes/abc": ["There is no episode 'abc'", "Look for it under History"],
        "evaluations/abc": ["There is no evaluation 'abc'", "Look for it under Evaluations"],
        "history?task=nope": ["'nope'", "Change or remove that filter", "task: nope"],
        "history?after=soon": ["give a time such as"],
        "compare?a=x&b=y": ["Choose another pair"],
        "dataset?name=nope": ["Look for it under Datasets"],
        "side-by-side": ["Tick two episodes first"],
    }.items():
        tab.open(address)
        tab.shows(*texts)
    tab.open("history?after=soon")
    expect(tab.field("After")).to_be_visible()
