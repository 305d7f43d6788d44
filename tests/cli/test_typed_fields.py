from types import SimpleNamespace

import pytest

from opsgym.envs.spatial import Spatial
from opsgym.errors import InvalidInput
from opsgym_cli import play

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
    with pytest.raises(InvalidInput, match="needs ticket and step and figure and hours"):
        play.parse_action(DESK, line)


def test_the_usage_marks_the_note_as_optional():
    assert "reply TICKET STEP FIGURE HOURS [NOTE]" in play.tool_usage(DESK)


@pytest.mark.parametrize("task", Spatial.tasks)
def test_a_tool_that_opens_with_optional_text_takes_the_whole_line_as_that(task):
    assert play.parse_action(Spatial(task), "answer the oil drum") == {"answer": "the oil drum"}
