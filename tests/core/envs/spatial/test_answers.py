"""How an action with only text is read. The table of replies is model-written and model-labelled."""

from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opsgym.envs.shared.prose_checks import Prose, first_fault
from opsgym.envs.spatial import answers, prompts
from opsgym.envs.spatial.models import Kind, Question
from opsgym_services.inventory.floor import Item

FLOOR = tuple(
    Item(item_id=f"ITM-{number}", name=name, cell=(1, row))
    for row, (number, name) in enumerate(
        {117: "forklift", 482: "oil drum", 730: "sweeper", 905: "workbench"}.items(), 1
    )
)
LINES = Path(__file__).with_name("phrasings.tsv").read_text(encoding="utf-8").splitlines()
TABLE = [line.replace("\\n", "\n").split("\t") for line in LINES if line and not line.startswith("#")]
WORDS = sorted({word for _, _, reply in TABLE for word in reply.split()})


def question(kind):
    return Question(kind=kind, about=("ITM-117", "ITM-482")[: 1 if kind in ("zone", "nearest", "move") else 2], east=1)


def read(kind, reply):
    return answers.from_text(
        question(kind), FLOOR, Prose(reply), shown=(prompts.question_text(question(kind)), prompts.FORMATS[kind])
    )


@pytest.mark.parametrize(("kind", "expected", "reply"), TABLE)
def test_a_reply_is_read_as_its_answer(kind, expected, reply):
    assert " ".join(each or "-" for each in read(kind, reply)) == expected
    assert first_fault(reply) is None


@pytest.mark.parametrize("name", prompts.NAMES)
def test_an_item_can_be_given_by_any_name(name):
    floor = (FLOOR[0].replace(name="thing"), FLOOR[1].replace(name=name))
    assert answers.from_text(question("move"), floor, Prose(f"The {name.title()} is there."), ()) == ("ITM-482",)
    assert [read(kind, name) for kind in ("zone", "west_of")] == [(None,), (None,)]


def test_long_reasoning_may_come_before_the_answer():
    assert read("west_of", "Let me look at the aisles again. " * 600 + "No.") == ("no",)


@given(st.sampled_from(get_args(Kind)), st.text() | st.lists(st.sampled_from(WORDS)).map(" ".join))
def test_any_text_is_read_as_one_answer_or_none_for_each_part(kind, reply):
    assert len(read(kind, reply)) == (2 if kind == "zone_and_nearest" else 1)
