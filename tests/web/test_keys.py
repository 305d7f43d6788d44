import json

from playwright.sync_api import expect

from tests.support.api import Api, ok, problem


def enter(tab, key):
    tab.field("Key").fill(key)
    tab.press("Use this key")


def test_a_server_with_keys_asks_for_one_and_respects_its_permissions(tab, serve, cli):
    full, limited = (
        json.loads(cli("keys", "create", "k", "--json", *flags).stdout)["key"] for flags in ([], ["--play-only"])
    )
    tab.url = serve().url
    tab.will_be_refused(401, 403)
    tab.open("history")
    tab.shows("This server needs one")
    enter(tab, "opsgym_wrong")
    tab.shows("unknown or revoked")
    enter(tab, f" {full} ")
    tab.shows("No episode has ended yet", "Play one")
    for address, text in (("evaluations", "no evaluations yet"), ("leaderboard", "No agent has been evaluated")):
        tab.open(address)
        tab.shows(text)
    assert full not in tab.page.url + tab.page.evaluate("JSON.stringify(localStorage) + document.cookie")

    tab.open("key")
    enter(tab, limited)
    tab.field("Logistics").check()
    tab.field("Order tracking").check()
    tab.press("Start the episode")
    tab.press("Get tracking")
    tab.steps(1)
    tab.page.reload()
    tab.steps(1)
    expect(tab.button("Play the baseline's move")).to_have_count(0)
    episode, api = tab.id_in("play"), Api(tab.url)
    for path in ("server", f"episodes/{episode}/baseline", "evaluations/abc/running"):
        problem(api.get(f"/v1/{path}", auth=("", limited)), 403, "play_only")
    ok(api.get(f"/v1/episodes/{episode}/baseline", auth=("", full)))
    tab.press("End and grade")
    tab.shows("Ending: ended by caller")
    tab.open("history")
    tab.shows("enter a full key")

    tab.open("key")
    with tab.page.expect_navigation():
        tab.press("Forget the current key")
    tab.open("play")
    tab.shows("This server needs one")
