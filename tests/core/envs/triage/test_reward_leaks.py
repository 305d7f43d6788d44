import pytest

from opsgym.envs.tickets import URGENCIES, example_reply, label
from opsgym.envs.triage import Triage
from opsgym.envs.triage.grading import reply_points
from opsgym.episode import Episode


@pytest.mark.parametrize("seed", range(12))
def test_a_wrong_answers_reward_cannot_be_used_to_perfect_the_reply(seed):
    start, _ = Episode.start(Triage("full_triage"), "test", seed).step({"action_type": "request_info"})
    case = start.state.queue[0]
    labels = label(case.facts)

    def reply_after(action):
        draft = {"action_type": "draft_response", "response_draft": example_reply(reply_points(case))}
        return start.step(action)[0].step(draft)[0].state.marks["reply"]

    for urgency in URGENCIES:
        assert (reply_after({"action_type": "classify", "urgency": urgency}) == 1) == (urgency == labels.urgency)
    assert (reply_after({"action_type": "escalate", "escalate_reason": "To be safe."}) == 1) == labels.escalate
