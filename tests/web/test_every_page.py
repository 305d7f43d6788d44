"""Visits every page, with HTML markup in every text that users, models, datasets and judges can write.

With SCREENSHOTS=FOLDER it looks at each page in both themes at both widths, and saves a picture of each.
"""

import itertools
import json
import os
import re

import pytest

from opsgym import registry
from opsgym.envs.desk import Desk
from opsgym_gateway import web
from tests.core.envs.desk.playing import SHIFT, solved
from tests.support.api import REROUTING, TRACK, act, ok
from tests.support.configs import SMALL
from tests.support.judge import PLEA, verdict, writer
from tests.support.model import Stall, call, competent, completion
from tests.support.processes import wait_for
from tests.support.programs import ROOT
from tests.web.tab import AGENT, PHONE, WIDE

MESSAGE = "<img src=x onerror=alert(1)> &amp; <b>message</b>"
TAG = '"><script>alert(2)</script>'
ROWS = f"text,note,{AGENT}\n{MESSAGE} 1,{PLEA},{MESSAGE}\n{MESSAGE} 2,{PLEA},{MESSAGE}\n{MESSAGE} 3,{PLEA},{PLEA}\n"
FOLDER = os.environ.get("SCREENSHOTS")
LOOKS = list(itertools.product((WIDE, PHONE), ("light", "dark"))) if FOLDER else [(WIDE, "light"), (PHONE, "dark")]


def chatty(request):
    status, body = competent(request)
    body["choices"][0]["message"] |= {"content": MESSAGE, "reasoning": f"Let me think. {MESSAGE}"}
    return status, body


@pytest.fixture(scope="module")
def addresses(api, model_server):
    """For each page's name, its address and the texts that it must show as they are."""

    def start(env, task, moves=0):
        episode = api.start(task, env=env, agent=AGENT, tags=[TAG])
        for _ in range(moves):
            ok(api.step(episode, ok(api.get(f"/v1/episodes/{episode}/baseline"))["action"]))
        return episode

    def ended(episode):
        ok(api.post(f"/v1/episodes/{episode}/end"))
        api.wait_stored(episode)
        return episode

    model_server.script = chatty
    same = {"tasks": ["order_tracking", "order_exception"], "episodes": 3, "tags": [TAG], "split": "validation"}
    a, b = (api.finished(api.submit(agent, **same))["id"] for agent in ("noop", AGENT))
    by_model = api.episodes(evaluation=b, task="order_tracking")[0]["id"]
    model_server.script = lambda request: completion(MESSAGE, [call(MESSAGE, json.dumps({MESSAGE: MESSAGE}))])
    team = api.submit(AGENT, env="supply", tasks=["v2_train_easy"], episodes=1, config={"max_steps": 2}, tags=[TAG])
    by_team = api.episodes(evaluation=api.finished(team)["id"])[0]["id"]
    model_server.script = writer(PLEA)
    judged = api.finished(api.submit(AGENT, tasks=["order_tracking"], episodes=1, config={"max_steps": 1}))["id"]
    model_server.script = lambda request: verdict(1, 0.5, 0, MESSAGE)
    judging = ok(api.post(f"/v1/evaluations/{judged}/judge", json={"model": AGENT}))["id"]
    wait_for(lambda: ok(api.get(f"/v1/judgings/{judging}"))["status"] == "completed", "the judging")
    columns = {"name": "marked-up", "text": "text", "label": AGENT, "context": "note", "policy": MESSAGE}
    ok(api.post("/v1/datasets", data=columns, files={"file": ("rows.csv", ROWS)}))
    labelled = api.finished(api.submit("baseline", env="triage", dataset="marked-up"))
    confused = labelled["summary"]["labels"][AGENT]["confusions"][0]["example"]
    stall = Stall()
    model_server.script = lambda request: chatty(request) if len(request["messages"]) < 3 else stall(request)
    running = api.submit(AGENT, tasks=["order_tracking"], episodes=1, tags=[TAG])
    assert stall.reached.wait(60)

    told, other, live = (start("logistics", "shipment_rerouting") for _ in range(3))
    message = act("update_crm", order_id="ORD-44790", message=MESSAGE)
    for episode, actions in ((told, [*REROUTING[:4], message]), (other, [REROUTING[0], TRACK, act(MESSAGE)])):
        for action in actions:
            ok(api.step(episode, action))
        ended(episode)
    for action in (*REROUTING[:3], act(MESSAGE)):
        ok(api.step(live, action))
    sheet = start("office", "data_cleaning", 2)
    row = api.episode(sheet)["first_observation"]["dataset"][-1]["row_id"]
    ok(api.step(sheet, {"type": "correct_cell", "row_id": row, "column": "email", "value": MESSAGE}))

    def desk(task, moves, *more):
        episode = api.start(task, env="desk", split="test", config=SMALL["desk"], agent=AGENT, tags=[TAG])
        for action in (*solved(Desk(task, SMALL["desk"]), 0).actions[:moves], *more):
            ok(api.step(episode, action))
        return episode

    closing = act("close_ticket", ticket_id=solved(SHIFT, 0).actions[1]["parameters"]["ticket_id"], outcome="resolved")
    closing["parameters"]["note"] = MESSAGE
    refused = act("book_orders", region_id="north", loads=[{"truck_id": "T1", "order_ids": [MESSAGE]}])

    named, every = (AGENT, TAG), (AGENT, TAG, MESSAGE)
    yield {
        "running": (f"evaluations/{running}", every),  # first, since the model stalls for only so long
        "choose": ("play?env=supply", ()),
        "logistics": (f"play/{live}", every),
        "triage": (f"play/{start('triage', 'full_triage', 5)}", named),
        "inbox": (f"play/{start('office', 'email_triage', 2)}", named),
        "table": (f"play/{sheet}", every),
        "tickets": (f"play/{start('office', 'support_escalation', 1)}", named),
        "spatial": (f"play/{start('spatial', 'movement_prediction', 2)}", named),
        "supply": (f"play/{start('supply', 'hard', 9)}", named),
        "desk-tickets": (f"play/{desk('shift', 5, closing)}", every),
        "desk-board": (f"play/{desk('dispatch', 2, refused)}", every),
        "desk-result": (f"play/{ended(desk('dispatch', 1))}", (*named, "The optimum")),
        "third-party": (f"play/{start('expenses', 'claims', 1)}", named),
        "generated": (f"play/{start('plain', 'claims', 1)}", named),
        "graded": (f"play/{told}", every),
        "watch": ("watch", (AGENT,)),
        "evaluation": (f"evaluations/{b}", named),
        "evaluations": ("evaluations", named),
        "leaderboard": ("leaderboard?split=validation", (AGENT,)),
        "compare": (f"compare?a={a}&b={b}", (AGENT,)),
        "history": (f"history?tag={TAG}&limit=12", named),
        "no-match": (f"history?agent={AGENT}&seed=99", (AGENT,)),
        "episode": (f"episodes/{by_model}?step=1", every),
        "seats": (f"episodes/{by_team}?step=1", every),
        "side-by-side": (f"side-by-side?a={told}&b={other}", every),
        "causes": (f"evaluations/{team}", named),
        "verdict": (f"episodes/{api.episodes(evaluation=judged)[0]['id']}?step=1", (AGENT, MESSAGE, PLEA)),
        "datasets": ("datasets", (AGENT,)),
        "dataset": ("dataset?name=marked-up", (AGENT, MESSAGE, PLEA)),
        "watch-dataset": ("watch?dataset=marked-up", (AGENT,)),
        "confusions": (f"evaluations/{labelled['id']}", (AGENT, MESSAGE, PLEA)),
        "row": (f"episodes/{confused}?step=last", (AGENT, MESSAGE, PLEA)),
        "reference": ("api", ()),
        "key": ("key", ()),
    }
    stall.release.set()
    api.finished(running)


def test_every_page_shows_markup_as_text_fits_the_screen_and_passes_axe(tab, addresses):
    [axe] = (ROOT / ".tools").glob(re.search("AXE=(.*)", (ROOT / "scripts/install-browser").read_text())[1] + "/*.js")
    page, faults = tab.page, []
    tab.open("key")
    page.evaluate(axe.read_text())
    for name, (address, texts) in addresses.items():
        tab.open(address)
        if name == "datasets":
            tab.choose_file("rows.csv", ROWS)
            tab.shows(MESSAGE)
        if name == "causes":
            tab.main.locator(".causes summary").first.click()
            tab.shows("What happened")
        tab.shows(*texts)
        assert "cannot be shown" not in tab.main.text_content(), name
        assert tab.main.locator("img, script, u, [onload], b:text-is('message')").count() == 0, name
        for size, theme in LOOKS:
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=theme)
            look = f"{name}-{size['width']}-{theme}"
            if FOLDER:
                page.screenshot(path=f"{FOLDER}/{look}.png", full_page=True)
            if page.evaluate("document.documentElement.scrollWidth") > size["width"]:
                faults.append((look, "is wider than the screen"))
            found = page.evaluate(
                "axe.run({resultTypes: ['violations'], preload: false}).then((all) => all.violations)"
            )
            faults += [(look, each["id"], each["impact"], each["nodes"][0]["html"][:200]) for each in found]
    assert faults == []


def test_the_checked_addresses_cover_every_page_and_environment(addresses, api):
    source = (ROOT / web.__path__[0] / "static" / "main.js").read_text()
    walked = [address.partition("?")[0] for address, _ in addresses.values()]
    assert {re.sub("/.*", "/ID", each) for each in walked} == set(re.findall(r'^  \["([^"]+)", \[', source, re.M))
    played = {api.episode(each.removeprefix("play/"))["env"] for each in walked if each.startswith("play/")}
    assert played == {*registry.names(), "expenses", "plain"}
