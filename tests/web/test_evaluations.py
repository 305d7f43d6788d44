import re
import threading

import pytest
from playwright.sync_api import expect

from tests.support.api import ok
from tests.support.judge import PLEA, fair, writer
from tests.support.model import Stall, competent
from tests.support.processes import wait_for


def open_with_no_task(tab):
    tab.open("watch")
    tab.main.locator("[name=task]:checked").click()


def run(tab, agent, task, episodes, **extras):
    open_with_no_task(tab)
    tab.field(task).check()
    tab.field("Agent").select_option(agent)
    tab.field("Episodes").fill(str(episodes))
    tab.main.get_by_text("Seed, tag, prompt and caps").click()
    for name, value in extras.items():
        tab.field(name.replace("_", " ").capitalize()).fill(str(value))
    tab.press("Run and watch")
    return tab.id_in("evaluations")


def status(tab, word):
    expect(tab.main.get_by_role("status")).to_have_text(word)


def test_a_models_steps_arrive_live_and_it_is_cancelled_resumed_and_scored(tab, api, model):
    gates = [threading.Event(), threading.Event()]

    def gated(request):
        gates[len(request["messages"]) > 2].wait(120)
        return competent(request)

    model.script = gated
    evaluation = run(tab, "priced", "order tracking", 2)
    tab.shows("0 of 2 graded, 2 running", "0 steps")
    gates[0].set()
    tab.steps(1)
    tab.shows("get_tracking(", "1 step, return +0.50")

    tab.press("Cancel")
    status(tab, "cancelled")
    tab.press("Resume")
    expect(tab.button("Cancel")).to_be_visible()
    gates[1].set()
    status(tab, "completed")

    found = api.finished(evaluation)
    low, high = found["summary"]["overall"]["score_interval"]
    tab.shows(f"Mean score1.00{low:.2f} to {high:.2f}", f"Cost{found['spent']['cost']:.3g}", "completed2")
    expect(tab.main.get_by_role("img", name=f"95% interval {low:.2f} to {high:.2f}")).to_be_visible()
    tab.main.get_by_role("link", name="scored 1").click()
    expect(tab.main.get_by_role("table", name="Episodes").locator("tbody tr")).to_have_count(2)


def test_an_evaluation_that_met_its_cap_goes_on_without_it(tab, api, model):
    evaluation = run(tab, "priced", "order tracking", 1, token_cap=50)
    status(tab, "cancelled")
    tab.shows(api.finished(evaluation)["error"])
    tab.field("Token cap").fill("")
    tab.press("Resume")
    status(tab, "completed")


def test_two_evaluations_are_compared_down_to_a_scenario_that_flipped(tab, api):
    same = {"env": "spatial", "tasks": ["multi_constraint_query"], "episodes": 8}
    a, b = (api.finished(api.submit(agent, **same))["id"] for agent in ("baseline", "reference"))
    found = ok(api.get("/v1/compare", params={"a": a, "b": b}))
    tab.open("evaluations")
    for each in (a, b):
        tab.main.get_by_role("checkbox", name=each[:8]).check()
    tab.press("Compare the two ticked")
    low, high = found["overall"]["interval"]
    tab.shows(
        f"B minus A{found['overall']['difference']:+.2f}{low:+.2f} to {high:+.2f}",
        f"{found['flips']} scenarios flipped",
        "agentbaselinereference",
    )

    flip = found["flipped"][0]
    left, right = (api.episode(flip[each])["steps"] for each in ("episode_a", "episode_b"))
    parting = next(one["step"] for one, other in zip(left, right, strict=True) if one["action"] != other["action"])
    tab.follow("Side by side")
    tab.shows(f"test seed {flip['seed']}", f"They diverge at step {parting}")
    tab.steps(6 - 2 * (parting - 1))

    tab.open("leaderboard")
    tab.field("Environment").select_option("spatial")
    tab.field("Task").select_option("multi_constraint_query")
    tab.press("Rank")
    expect(tab.main.get_by_role("table")).to_have_count(1)
    tab.shows("It has finished 8 of the board's 20 scenarios.")
    tab.follow("Rank on seeds 0 to 7")
    expect(tab.main.locator("tbody tr")).to_contain_text(["1Areference", "2Bbaseline"])

    tab.open(f"evaluations/{a}")
    scores = [each["grade"]["score"] for each in api.episodes(evaluation=a)]
    counts = [str(scores.count(each)) for each in sorted(set(scores))]
    expect(tab.main.locator(".histogram a > :first-child")).to_have_text(counts)


@pytest.mark.parametrize("refusal", [404, 502])
def test_a_page_that_loses_the_server_says_so_and_goes_on(tab, api, model, refusal):
    gate = threading.Event()
    model.script = lambda request: gate.wait(120) and competent(request)
    tab.open(f"evaluations/{api.submit('priced', tasks=['order_tracking'], episodes=1)}")
    tab.will_be_refused(refusal)
    tab.page.route("**/v1/**", lambda route: route.fulfill(status=refusal, body="<h1>Restarting</h1>"))
    tab.shows(f"The server answered {refusal}. Reconnecting")
    tab.page.unroute_all()
    gate.set()
    status(tab, "completed")
    expect(tab.main.get_by_role("alert")).to_have_count(0)


def test_the_figures_follow_a_request_that_was_in_flight_at_a_cancel(tab, api, model):
    model.script = stall = Stall()
    evaluation = api.submit("priced", tasks=["order_tracking"], episodes=2)
    tab.open(f"evaluations/{evaluation}")
    tab.shows("1 of 2 graded, 1 running", "Tokens330200 in, 20 out in ended episodes")
    tab.press("Cancel")
    status(tab, "cancelled")
    tab.shows("1 of 2 graded, 1 running")
    stall.release.set()
    tab.shows("2 of 2 graded", "Tokens440400 in, 40 outCost")


def test_the_list_has_each_score_and_follows_one_that_is_running(tab, api, model):
    model.script = stall = Stall()
    done = api.finished(api.submit("random", tasks=["order_tracking"], episodes=4))
    running = api.submit("priced", tasks=["order_tracking"], episodes=1)
    tab.open("evaluations")

    def score(evaluation):
        return tab.main.get_by_role("row").filter(has_text=evaluation[:8]).get_by_role("cell").nth(2)

    expect(score(done["id"])).to_contain_text(f"{done['summary']['overall']['mean_score']:.2f}")
    expect(score(running)).to_have_text("\N{EN DASH}")
    stall.release.set()
    expect(score(running)).to_have_text("1.000.03 to 1.00")


def test_watch_offers_only_the_policies_that_all_ticked_environments_have(tab, api):
    policies = {each["name"]: set(each["policies"]) for each in ok(api.get("/v1/envs"))["items"]}

    def offered():
        return set(tab.main.locator("optgroup[label='Built in'] :enabled").all_text_contents())

    open_with_no_task(tab)
    tab.field("Supply").check()
    assert offered() == policies["supply"]
    tab.field("Agent").select_option("naive")
    tab.field("order tracking").check()
    assert offered() == policies["supply"] & policies["logistics"]
    expect(tab.field("Agent")).to_have_value("baseline")


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        ("percent", {0: "0%", 1e-6: "0.0001%", 1 / 250: "0.4%", 2 / 3: "67%", 0.995: "99.5%", 0.99999: "99.999%"}),
        ("score", {0: "0.00", 0.0001: "0.0001", 0.5: "0.50", 0.994: "0.994", 0.998: "0.998", 1: "1.00"}),
        ("number", {0.9999: "0.9999", 0.999999: "0.999999", 1 - 1e-15: "1", 1146.714: "1,146.71"}),
        ("signed", {-0.9981: "-0.998", 1e-17: "0.00", 0.0023: "+0.002", 1.004: "+1.00"}),
    ],
)
def test_a_figure_that_is_nearly_all_or_nothing_is_not_shown_as_either(tab, kind, texts):
    tab.open("key")
    shown = "async ([kind, values]) => values.map((await import('./static/lib/format.js'))[kind])"
    assert tab.page.evaluate(shown, [kind, list(texts)]) == list(texts.values())


def test_a_judges_verdicts_show_in_the_report_and_as_text_in_the_episode(tab, api, model):
    model.script = writer(PLEA)
    evaluation = api.finished(api.submit("priced", tasks=["order_tracking"], episodes=1, config={"max_steps": 1}))["id"]
    model.script = fair
    judging = ok(api.post(f"/v1/evaluations/{evaluation}/judge", json={"model": "priced"}))
    wait_for(lambda: ok(api.get(f"/v1/judgings/{judging['id']}"))["status"] == "completed", "the judging")

    tab.open(f"evaluations/{evaluation}")
    means = tab.main.get_by_role("table", name="Mean verdicts")
    expect(means).to_contain_text(f"{judging['rubric']}completed0.500.001.00")
    means.get_by_role("link").click()
    tab.main.locator("a[href*='episodes/']").first.click()
    expect(tab.main.locator(".verdict")).to_contain_text(f"Tone 0.50Relevance 0.00Honesty 1.00It says: {PLEA}")


def test_a_model_that_always_errors_has_failed_and_its_retry_is_shown_as_resumed(tab, api, model):
    refused = 400, {"error": {"message": "The scripted model refuses."}}
    model.script = lambda request: competent(request) if len(request["messages"]) < 3 else refused
    evaluation = api.finished(api.submit("priced", tasks=["order_tracking"], episodes=1))["id"]
    tab.open("evaluations")
    row = tab.main.get_by_role("row").filter(has_text=evaluation[:8])
    expect(row).to_contain_text("The scripted model refuses.")
    expect(row.locator(".badge.bad")).to_have_text("failed")
    row.get_by_role("link").click()
    status(tab, "failed")
    tab.shows("The scripted model refuses.")

    model.script = competent
    tab.press("Resume")
    status(tab, "completed")
    tab.open(f"episodes/{api.episodes(evaluation=evaluation)[0]['id']}")
    tab.shows("resumed at step 1")


def test_two_prompts_that_start_alike_are_told_apart_and_a_mean_is_labelled(tab, api, model):
    start = "You work in the logistics office of a large shop, and you answer its customers. "
    same = {"tasks": ["order_tracking"], "episodes": 1, "trials": 2, "seed": 700, "config": {"max_steps": 2}}
    a = api.finished(api.submit("priced", system_prompt=f"{start}Be brief.", **same))["id"]
    model.script = writer(*[PLEA] * 4)
    b = api.finished(api.submit("priced", system_prompt=f"{start}Take care.", **same))["id"]
    tab.open("evaluations")
    for each, text in ((a, "Be brief."), (b, "Take care.")):
        expect(tab.main.get_by_role("row").filter(has_text=each[:8])).to_contain_text(text)
    tab.open("leaderboard?seed=700&agent=priced")
    tab.shows("Be brief.", "Take care.")

    tab.open(f"compare?a={a}&b={b}")
    expect(tab.field("B").locator(":checked")).to_contain_text("Take care.")
    settings = tab.main.get_by_role("table", name="Settings that differ").locator("tbody tr")
    expect(settings).to_have_text([f"system prompt{start}Be brief.{start}Take care."])
    expect(tab.main.get_by_role("table", name="Flipped")).to_contain_text("mean 1.00one successmean 0.00one failure")
    tab.follow("This example, side by side")
    tab.shows(f"evaluation {a[:8]}", f"evaluation {b[:8]}", "They diverge at step 1")
    expect(tab.main.get_by_text("test seed 700")).to_have_count(2)


@pytest.mark.parametrize(("name", "value"), [("Temperature", "-1"), ("Cost cap", "0")], ids=["browser", "server"])
def test_a_bad_value_in_a_closed_section_opens_it(tab, name, value):
    tab.will_be_refused(422)
    tab.open("watch")
    section = tab.main.get_by_text("Seed, tag, prompt and caps")
    section.click()
    tab.field(name).fill(value)
    section.click()
    expect(tab.field(name)).to_be_hidden()
    tab.press("Run and watch")
    expect(tab.field(name)).to_be_visible()


def test_the_leaderboard_plots_costs_and_keeps_an_unknown_one_off_the_axis(tab, api, model):
    same = {"tasks": ["order_tracking"], "episodes": 2, "tags": ["plot"]}
    priced, *_ = [api.finished(api.submit(each, **same)) for each in ("priced", "with-json", "noop")]
    outside = api.submit("mine", external={"program": "mine.py"}, **same)
    [claim] = ok(api.post("/v1/claims", json={"evaluation": outside}))["items"]
    ok(api.post(f"/v1/claims/{claim['id']}/end"))
    wait_for(lambda: api.episodes(evaluation=outside), "the archiver")
    ok(api.post(f"/v1/evaluations/{outside}/cancel"))

    tab.open("leaderboard?env=logistics&task=order_tracking&tag=plot&episodes=2")

    def point(panel, agent):
        return tab.main.get_by_role("group", name=panel).get_by_role("img", name=f"{agent}: score")

    cost = priced["spent"]["cost"] / 2
    expect(point("Cost of an episode", "priced")).to_have_attribute("title", re.compile(f"1.00, .* cost {cost:.3g}$"))
    expect(point("Cost not known", "with-json")).to_be_visible()
    expect(point("Cost not known", "mine")).to_have_class("marker unranked external")
    assert point("No model cost", "noop").bounding_box()["y"] > point("Cost of an", "priced").bounding_box()["y"]
    row = tab.main.get_by_role("row").filter(has_text=outside[:8])
    for text in ("externalunranked", "program mine.py", "not known"):
        expect(row).to_contain_text(text)
