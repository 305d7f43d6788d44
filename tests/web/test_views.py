"""An environment's package brings its own view, and the generated form stands in for one that is absent or broken."""

import pytest
from playwright.sync_api import expect

from tests.support.api import ok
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


def test_a_datasets_row_is_shown_as_text_and_classified(tab, api):
    rows = "text,topic\n" + "".join(f"<b>ticket</b> {number},<i>topic {number % 2}</i>\n" for number in range(20))
    ok(
        api.post(
            "/v1/datasets", data={"name": "by-hand", "text": "text", "label": "topic"}, files={"file": rows.encode()}
        )
    )
    episode = api.start(None, env="triage", dataset="by-hand")
    tab.open(f"play/{episode}")
    tab.shows("<b>ticket</b>")
    tab.field("topic").select_option("<i>topic 1</i>")
    tab.press("Classify")
    tab.steps(1)
    assert api.episode(episode)["steps"][0]["action"] == {"labels": {"topic": "<i>topic 1</i>"}}
    assert "[object" not in tab.main.text_content()
