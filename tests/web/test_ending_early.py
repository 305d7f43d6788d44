from playwright.sync_api import expect

from tests.web.test_play import begin


def test_the_return_shown_after_an_early_end_includes_the_settlement(tab, api):
    episode = begin(tab, "supply", "v2_train_easy")
    expect(tab.main).to_contain_text("after 0 of 12 steps")
    tab.press("End and grade")
    expect(tab.main.get_by_role("link", name="Play another")).to_be_visible()
    lost = -api.episode(episode)["total_reward"]
    assert lost > 0
    expect(tab.main.get_by_role("heading", name="after 0 of 12 steps")).to_contain_text(f"{int(lost):,}")
