from statistics import stdev

import pytest

from opsgym.envs.office import Office
from opsgym.episode import Episode
from tests.core.envs.playing import mean_score, played, scores


@pytest.mark.parametrize("task", Office.tasks)
def test_the_policies_rank_as_their_names_say(task):
    means = {name: mean_score(Office(task), name, 30) for name in Office.policies}
    assert (means["reference"], means["noop"]) == (1, 0)
    error = stdev(scores(Office(task), "random", 30)) / 30**0.5  # random play is within 0.02 of chance on tickets
    assert means["random"] - 2 * error <= Office(task).chance().score < means["baseline"] - 0.15 < 0.6


def test_chance_follows_from_the_label_balance():
    mail, tickets = Office("email_triage").chance(), Office("support_escalation").chance()
    assert mail.score == pytest.approx(0.6 / 4 + 0.4 * (1 / 4 + 3 / 44))
    assert mail.success_rate == pytest.approx(0.25**8 + 8 * 0.25**7 * 3 / 44)
    assert tickets.score == pytest.approx(0.5 / 3 + 0.5 / 9)
    assert tickets.success_rate == pytest.approx((1 + 5 * 2) / 9**5)


@pytest.mark.parametrize("task", Office.tasks)
def test_the_tools_express_the_reference_and_the_examples_give_nothing_away(task):
    env = Office(task)
    action = played(env, "reference", 0).actions[0]
    name = action.get("intent", action["type"])
    [fields] = [tool["parameters"]["properties"] for tool in env.tools() if tool["name"] == name]
    assert env.action_from_call(name, {field: action[field] for field in fields}) == action
    assert set(env.reply_schema()["required"]) <= action.keys() <= env.reply_schema()["properties"].keys()
    for example in env.reply_schema()["examples"]:
        assert "There is no" in Episode.start(env, "test", 0).step(example)[1]["explanation"]


@pytest.mark.parametrize("task", Office.tasks)
def test_a_model_reads_the_work_once(task):
    run = played(Office(task), "reference", 0)
    first, opening = run.view(0)["observation"], run.view(0)["describe"]
    texts = [each["body"] for each in first.get("emails", first.get("tickets", []))]
    assert all(each in opening for each in texts or [cell for row in first["dataset"] for cell in row.values()])
    assert len(run.view(1)["describe"]) < 200
