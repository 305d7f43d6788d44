import json

from playwright.sync_api import expect

from tests.support.api import Api, ok, problem
from tests.support.processes import wait_for


def enter(tab, key):
    tab.field("Key").fill(key)
    tab.press("Use this key")


def test_a_server_with_keys_asks_for_one_and_respects_its_permissions(tab, serve, cli):
    kinds = [], ["--play-only"], ["--project", "other", "--rate-limit", "1"]
    full, limited, slow = (json.loads(cli("keys", "create", "k", "--json", *flags).stdout)["key"] for flags in kinds)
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

    check_another_projects_slow_key(tab, full, slow)


def check_another_projects_slow_key(tab, first, slow):
    """It sees nothing of the last project, and its rate limit is waited out. A server of its own would take long."""
    tab.will_be_refused(401, 404, 429)
    tab.open("play?env=logistics&task=order_tracking")
    enter(tab, first)
    tab.press("Start the episode")
    episode = tab.id_in("play")
    tab.press("Get tracking")
    tab.steps(1)
    tab.open("key")
    enter(tab, slow)
    tab.shows("Take the agent's place")
    expect(tab.main.get_by_role("link", name="Back to")).to_have_count(0)
    tab.open(f"play/{episode}")
    tab.shows("There is no episode")

    def submit():
        request = {"env": "logistics", "agent": "mine", "external": {}, "episodes": 1}
        return Api(tab.url).post("/v1/evaluations", json=request, auth=("", slow)).json().get("id")

    # This page needs two requests to open and more for each poll, which is over the key's limit.
    tab.open(f"evaluations/{wait_for(submit, 'the rate limit', pause=1)}")
    tab.shows("Waiting for an episode.")
    expect(tab.main.get_by_role("alert")).to_have_count(0)
