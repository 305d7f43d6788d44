import pytest

from opsgym.envs.tickets.models import Facts
from opsgym.envs.tickets.support_policy import label, written_policy


@pytest.mark.parametrize(
    ("problem", "facts", "expected"),
    [
        ("double_charge", {"figure": 49.99}, "low billing refund"),
        ("double_charge", {"figure": 50}, "medium billing refund"),
        ("double_charge", {"figure": 500}, "high billing refund"),
        ("double_charge", {"figure": 500.01}, "high billing review amount"),
        ("damaged_goods", {"figure": 1000}, "critical returns review amount"),
        ("damaged_goods", {"figure": 2500}, "critical manager review amount"),
        ("mail_down", {"figure": 4}, "medium technical engineer"),
        ("mail_down", {"figure": 5}, "high technical engineer"),
        ("mail_down", {"figure": 20, "tier": "enterprise"}, "critical technical engineer"),
        ("quote_overdue", {"figure": 4, "tier": "premium"}, "low general chase"),
        ("quote_overdue", {"figure": 15, "tier": "enterprise"}, "critical general chase"),
        ("quote_overdue", {"figure": 5, "tier": "enterprise", "stance": "legal"}, "high manager chase legal"),
        ("quote_overdue", {"figure": 29}, "high general chase"),
        ("quote_overdue", {"figure": 30}, "high manager chase"),
        ("overheating", {}, "critical technical unplug safety"),
        ("data_exposed", {}, "critical general security security"),
        ("rude_agent", {}, "low manager review"),
        ("dark_mode", {"stance": "manager"}, "low manager engineer"),
        ("dark_mode", {"stance": "leaving", "account_age_days": 729}, "low technical engineer"),
        ("dark_mode", {"stance": "leaving", "account_age_days": 730}, "low technical engineer leaving"),
        ("training", {"unresolved": 1}, "low general details"),
        ("training", {"unresolved": 2}, "low general details repeat"),
    ],
)
def test_the_labels_follow_the_written_policy(problem, facts, expected):
    labels = label(Facts(problem_id=problem, **facts))
    assert [labels.urgency, labels.department, labels.remedy, *labels.grounds] == expected.split()


def test_a_caller_can_take_the_policy_in_sections():
    assert "$2,500" in written_policy("routing") and "$2,500" not in written_policy("urgency", "escalation")
    assert written_policy("routing") in written_policy() and "{" not in written_policy()
