import json

import pytest

from opsgym.envs.supply import Supply
from opsgym.errors import InvalidInput
from opsgym_cli import play
from tests.support.model import completion

SMALL = ("supply", "--task", "v2_train_easy", "--episodes", "1")


def test_eval_scores_one_role(cli):
    report = json.loads(cli("eval", *SMALL, "--role", "center", "--agent", "reference", "--json").stdout)
    overall = report["summary"]["overall"]
    assert overall["mean_score"] == overall["breakdown"]["center_score"] == 0.95 > overall["breakdown"]["global_score"]


def test_eval_gives_a_role_to_a_model_and_show_prints_each_conversation(cli, model):
    model.script = lambda request: completion("Nothing from me.")
    team = ("--agent", "center=baseline", "--agent", "warehouse=tiny", "--model", "tiny", "--base-url", model.url)
    report = " ".join(cli("eval", *SMALL, *team).stdout.split())
    assert "center=baseline,warehouse=tiny on supply" in report and "unparsed_turns 36.000" in report
    assert all(
        term in report for term in ("global_score", "center_score", "warehouse_score", "welfare", "invalid_entries")
    )
    shown = cli("episodes", "show").stdout
    counts = [
        shown.count(each) for each in ("The view of east, played by tiny", "[system]", "Nothing from me.", "Depot:")
    ]
    assert counts == [12, 3, 36, 0]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--agent", "noop", "--agent", "center=noop"), "once for each role"),
        (("--agent", "center=noop", "--agent", "center=naive"), "once for each role"),
        (("--agent", "center=noop", "--model", "tiny"), "No role is given to the model"),
    ],
)
def test_eval_refuses_agents_that_make_no_team(cli, flags, cause):
    assert cause in cli("eval", *SMALL, *flags, status=1).stderr


def test_play_asks_for_each_view_in_turn(cli):
    lines = ["inventory_requests fresh_milk 2; local_priority fresh_milk 1", "central_procurements x 1", "pass", "{}"]
    played = cli("play", "supply", "--role", "warehouse", input="\n".join(lines)).stdout
    assert "inventory_offers SKU UNITS [ASK_PRICE]" in played and "That cost no step" in played
    assert "north:request:fresh_milk 2 at 6" in played and "Depot" not in played
    [step] = json.loads(cli("episodes", "show", "--json").stdout)["steps"]
    north = {
        "inventory_requests": [{"sku": "fresh_milk", "units": 2}],
        "local_priority": [{"sku": "fresh_milk", "priority": 1}],
    }
    assert step["action"] == {"warehouse_actions": {"north": north, "east": {}, "south": {}}}


@pytest.mark.parametrize(
    "line",
    [
        "buy",
        "central_liquidations fresh_milk",
        "central_liquidations a 1 2",
        "central_procurements a 1 NaN",
        "{",
        '{"a": 1}',
    ],
)
def test_a_line_that_is_no_action_of_the_seat_is_refused(line):
    with pytest.raises(InvalidInput):
        play.parse_seat_action(Supply().seats()["center"], line)
