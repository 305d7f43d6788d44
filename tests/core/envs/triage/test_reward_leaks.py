import pytest

from opsgym.envs.tickets.replies import right_fields
from opsgym.envs.tickets.support_policy import URGENCIES, label
from opsgym.envs.triage import Triage
from opsgym.envs.triage.models import REPLY_FIELDS
from opsgym.episode import Episode


@pytest.mark.parametrize("seed", range(12))
def test_a_wrong_urgencys_reward_cannot_be_used_to_perfect_the_reply(seed):
    start, _ = Episode.start(Triage("full_triage"), "test", seed).step({"action_type": "request_info"})
    case = start.state.queue[0]
    labels = label(case.facts)

    draft = {"action_type": "draft_response"} | right_fields(case.facts).model_dump(include={*REPLY_FIELDS})

    def reply_credit(first, second):
        return start.step(first)[0].step(second)[0].state.marks["reply"].credit

    for urgency in URGENCIES:
        classify = {"action_type": "classify", "urgency": urgency}
        assert reply_credit(classify, draft) == pytest.approx(1 if urgency == labels.urgency else 2 / 3)
        assert reply_credit(draft, classify) == 1
