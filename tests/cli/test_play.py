import json
from functools import partial
from types import SimpleNamespace

import pytest

from opsgym.envs.spatial import Spatial
from opsgym.envs.supply import Supply
from opsgym.errors import InvalidInput
from opsgym_cli import play
from tests.core.envs.desk.playing import CONVERSATION, solved

FIELDS = {
    "ticket": {"type": "string"},
    "step": {"type": "string", "enum": ["refund", "chase"]},
    "figure": {"type": "number"},
    "hours": {"type": "integer", "enum": [4, 48]},
    "note": {"type": "string"},
}


DESK = SimpleNamespace(
    tools=lambda: [{"name": "reply", "parameters": {"properties": FIELDS, "required": list(FIELDS)[:-1]}}],
    action_from_call=lambda name, arguments: arguments,
)


@pytest.fixture
def cli(cli, local):
    return partial(cli, OPSGYM_URL=local.url)


def stored(cli, printed):
    return json.loads(cli("episodes", "show", printed.split("episodes show ")[1].split()[0], "--json").stdout)


def test_a_person_plays_the_worked_example(cli):
    lines = [
        "track it",
        "update_crm ORD-88421",
        '{"tool": ',
        "get_tracking ORD-88421",
        "update_crm ORD-88421 Your order's currently in transit, [bold]thanks[/]!",
    ]
    said = cli("play", "logistics", input="\n".join(lines)).stdout
    assert said.count("That cost no step") == 3
    assert "Reward +1.85" in said and "Score 0.950, success" in said
    assert "[bold]thanks[/]" in cli("episodes", "show", stored(cli, said)["id"]).stdout


def test_leaving_an_episode_ends_and_stores_it(cli):
    episode = stored(cli, cli("play", "logistics", input='get_tracking(order_id="ORD-88421")\n').stdout)
    assert (episode["ending"], episode["total_reward"]) == ("ended_by_caller", 0.5)


def test_play_asks_for_each_view_in_turn(cli):
    lines = ["inventory_requests fresh_milk 2; local_priority fresh_milk 1", "central_procurements x 1", "pass", "{}"]
    played = cli("play", "supply", "--role", "warehouse", input="\n".join(lines)).stdout
    assert "inventory_offers SKU UNITS [ASK_PRICE]" in played and "That cost no step" in played
    assert "north:request:fresh_milk 2 at 6" in played and "Depot" not in played
    [step] = stored(cli, played)["steps"]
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


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("reply T1 refund 19.50 48", ["T1", "refund", "19.50", "48"]),
        ("reply(T1, Refund, $1,250, 4, Sorry, Ann)", ["T1", "Refund", "$1,250", "4", "Sorry, Ann"]),
        ("reply T1 refnud 1,250.50 48", ["T1", "refnud", "1,250.50", "48"]),
    ],
)
def test_typed_fields_come_in_order_and_the_note_may_be_left_out(line, values):
    assert play.parse_action(DESK, line) == dict(zip(FIELDS, values, strict=False))


@pytest.mark.parametrize("note", ["Sorry about that, Ann.", "Refund is on its way", "On it"])
def test_a_line_that_goes_straight_to_the_note_has_no_typed_fields(note):
    assert play.parse_action(DESK, f"reply T1 {note}") == {"ticket": "T1", "note": note}


@pytest.mark.parametrize("line", ["reply T1", "reply T1 refnud", "reply T1 refund 19.50"])
def test_a_line_that_stops_short_is_not_played(line):
    with pytest.raises(InvalidInput) as error:
        play.parse_action(DESK, line)
    assert error.value.code == "missing_value"


def test_the_usage_marks_the_note_as_optional():
    assert "reply TICKET STEP FIGURE HOURS [NOTE]" in play.tool_usage(DESK)


@pytest.mark.parametrize("task", Spatial.tasks)
def test_a_tool_that_opens_with_optional_text_takes_the_whole_line_as_that(task):
    assert play.parse_action(Spatial(task), "answer the oil drum") == {"answer": "the oil drum"}


def test_a_person_plays_a_desk_conversation_without_json(cli):
    run = solved(CONVERSATION, 1)
    lines = (" ".join(map(str, (each["tool"], *each["parameters"].values()))) for each in run.actions)
    flags = ("--task", "conversation", "--split", "test", "--seed", "1")
    said = cli("play", "desk", *flags, input="\n".join(lines)).stdout
    assert "Score 1.000, success" in said and "That cost no step" not in said
