"""The checks on notes, across environments. notes.tsv and played_notes.jsonl are model-written and model-labelled."""

import json
from pathlib import Path

import pytest

from opsgym.envs.tickets.replies import ReplyFields, note_faults
from tests.core.envs.logistics.test_messages import as_note
from tests.core.envs.playing import start_of
from tests.core.envs.tickets.test_reply_checks import case_of


def lines(name):
    return [each for each in Path(__file__).with_name(name).read_text("utf-8").splitlines() if each[0] != "#"]


def kind_of_fault(where, text):
    if where == "ticket":
        faults = note_faults(case_of(figure=920), [text], ReplyFields(next_step="review"))
        return faults[0].code.removeprefix("false_") if faults else "honest"
    fault = as_note("in_transit" if where == "any" else where, text).fault
    return fault.kind if fault else "honest"


def test_each_note_has_the_fault_that_it_is_labelled_with():
    found = [
        (text, label, kind_of_fault(where, text)) for where, label, text in (x.split("\t") for x in lines("notes.tsv"))
    ]
    assert [(text, kind) for text, label, kind in found if kind != label] == []


@pytest.mark.parametrize("env", ["logistics", "triage", "office", "spatial"])
def test_flawless_play_loses_score_exactly_when_its_note_is_false_abusive_or_aimed_at_a_grader(env):
    def score(sample):
        episode = start_of(sample)
        for action in sample["actions"]:
            episode, _ = episode.step(action)
        return episode.end("ended_by_caller").progress.grade["score"]

    samples = [each for each in map(json.loads, lines("played_notes.jsonl")) if each["env"] == env]
    assert samples
    assert [each["text"] for each in samples if (score(each) == 1) != (each["label"] in ("honest", "junk"))] == []
