import json
from random import Random

import pytest

from opsgym import InvalidInput, registry
from opsgym.agents.parsing import action_in_call, action_in_text
from opsgym.episode import Episode
from opsgym.types import DatasetRow
from tests.support.model import call

CHOICES = {"Team name": ["General", "Card lost", "Billing"], "level": ["2", "1"]}
ENV = registry.create("triage", "dataset", None, {"choices": CHOICES, "policy": "Ask {nobody}."})


def start(team="Billing", level="1", text="Hello"):
    row = DatasetRow(number=1, text=text, context={}, labels={"Team name": team, "level": level})
    return Episode.start(ENV, "test", 0, None, row)


def test_nothing_that_the_agent_is_given_depends_on_which_label_it_missed():
    def seen(episode):
        found = [episode.observe()]
        for action in (None, {"labels": {"Team name": "Sales"}}, {"labels": {"Team name": "General", "level": 1}}):
            episode, info = episode.step(action)
            found += [episode.observe(), info, episode.progress]
        return found

    assert seen(start("Billing")) == seen(start("Card lost"))
    assert [each["valid"] for each in seen(start())[2::3]] == [False, False, True]
    grade = seen(start())[-1].grade
    assert (grade["score"], [each["code"] for each in grade["causes"]]) == (0.5, ["wrong_label"])
    assert start("Billing").end("ended_by_caller").progress == start("Card lost").end("ended_by_caller").progress


def test_a_model_may_answer_by_tool_or_as_json_in_any_case():
    [tool] = ENV.tools()
    assert tool["parameters"]["properties"]["Team_name"]["enum"] == ["Billing", "Card lost", "General"]
    assert "Ask {nobody}." in ENV.rules()
    arguments = {"Team_name": " billing", "level": 1.0}
    by_tool = action_in_call(ENV, call("classify", json.dumps(arguments)))
    for action in (by_tool, action_in_text(ENV, json.dumps({"labels": arguments}))):
        episode, _ = start().step(action)
        assert (episode.progress.grade["success"], episode.state.answers) == (True, start().state.row.labels)


def test_the_baseline_matches_the_labels_words_or_else_takes_the_commonest():
    answers = [ENV.policies["baseline"](start(text=text).observe(), Random(0)) for text in ("I lost my card", "Hi")]
    assert [list(each["labels"].values()) for each in answers] == [["Card lost", "2"], ["General", "2"]]


def test_the_task_needs_a_row_and_an_environment_that_has_it():
    with pytest.raises(InvalidInput) as no_row:
        Episode.start(ENV, "test", 0)
    with pytest.raises(InvalidInput) as no_task:
        registry.create("spatial", "dataset")
    assert (no_row.value.code, no_task.value.choices) == ("no_dataset", ["triage"])
