"""An environment's package brings its own view, and the generated form stands in for one that is absent or broken."""

import pytest
from playwright.sync_api import expect

from tests.web.test_play import begin


def test_a_third_party_view_plays_and_summarises(tab, api):
    episode = begin(tab, "expenses", "claims")
    claim = api.episode(episode)["first_observation"]["claim"]
    tab.shows(f"A {claim['category']} for ${claim['dollars']}")
    tab.press("Refer")
    tab.steps(1)
    expect(tab.main.locator(".step strong")).to_have_text("refer")
    assert api.episode(episode)["steps"][0]["action"] == {"decision": "refer"}


@pytest.mark.parametrize(
    ("env", "cause"), [("unloadable", "SyntaxError"), ("throwing", "<b>no drawing</b>"), ("missing", "has no view.js")]
)
def test_a_broken_view_gives_way_to_the_generated_form(tab, api, env, cause):
    tab.will_be_refused(cause, 500)
    episode = begin(tab, env, "claims")
    expect(tab.main.get_by_role("alert")).to_contain_text(cause)
    tab.field("Decision").fill("refer")
    tab.press("Play")
    tab.steps(1)
    tab.open(f"episodes/{episode}")
    tab.shows(cause, "decision: refer", "claims left")


def test_a_third_party_environment_is_played_from_the_keyboard_by_its_schema(tab, api):
    keys = tab.page.keyboard
    tab.open("play?env=plain")
    tab.tab_to(tab.button("Start the episode"))
    keys.press("Enter")
    tab.tab_to(tab.field("Decision"))
    for number in range(1, 6):  # the focus must stay in the field from step to step
        keys.type("refer\n")
        tab.steps(number)
    expect(tab.main.get_by_role("link", name="Play another")).to_be_focused()
    assert [step["action"] for step in api.episode(tab.id_in("play"))["steps"]] == [{"decision": "refer"}] * 5
