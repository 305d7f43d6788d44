"""What is spliced together as bytes must read back as the documents that it stands for."""

import json

from hypothesis import example, given
from hypothesis import strategies as st
from pydantic_core import to_json

from opsgym.api.episodes import NewStep, Step, StepReply
from opsgym_gateway.episodes.encoding import EncodedStep
from opsgym_gateway.openenv import schemas
from opsgym_storage.redis.records import StepSummary, summary_of

texts = st.text() | st.sampled_from(["metadata", "observation", '"metadata":', "%b", "}"])
values = st.recursive(st.none() | st.integers() | texts, lambda inner: st.dictionaries(texts, inner), max_leaves=5)
documents = st.dictionaries(texts, values, max_size=3)


@given(documents, documents, texts)
@example({}, {}, "")
@example({}, {"a": 1, "observation": 2}, "")
@example({"metadata": 1}, {}, "")
@example({"inner": {"metadata": 1}}, {}, "")
def test_each_form_of_a_step_has_its_observation_and_facts(observation, action, text):
    info = {"explanation": text, "reward_breakdown": {}, "tool_result": action, "valid": True}
    facts = {"step": 2, "reward": 0.5, "done": False, "info": info}
    played = EncodedStep("e", 2, to_json(observation), 0.5, False, to_json(info), None, None)

    stored = Step(**facts, observation=observation, action=action, turn={"content": text})
    assert Step.model_validate_json(played.stored(NewStep(action=action, turn=text), None)) == stored
    for form in (played.stored(NewStep(action=action, turn=text), None), to_json(stored)):  # the second is a fork's
        assert summary_of(form) == StepSummary.model_validate_json(form)
    reply = StepReply(**facts, observation=observation, id="e", grade=None, ending=None)
    assert StepReply.model_validate_json(played.sent()) == played.reply() == reply
    metadata = {"id": "e", "step": 2, **info, "grade": None, "ending": None}
    assert json.loads(schemas.encoded_result(played)) == schemas.result(observation, 0.5, False, metadata)
