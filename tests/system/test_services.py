import pytest

from tests.support.api import ok, problem
from tests.support.solo import Solo

OWNERS = {
    "ticketing": [("triage", "full_triage"), ("office", "email_triage"), ("office", "support_escalation")],
    "crm": [("office", "data_cleaning")],
    "inventory": [("spatial", "movement_prediction"), ("supply", "v2_train_easy")],
}


@pytest.mark.parametrize("service", OWNERS)
def test_a_step_needs_the_service_that_owns_its_tool_and_then_matches_play_in_process(stack, api, service):
    games = [(api.start(task, env=env), Solo(env, task)) for env, task in OWNERS[service]]
    stack[service].stop()
    for episode, solo in games:
        assert service in problem(api.step(episode, solo.actions[0], 1), 503, "service_unavailable")["detail"]

    stack[service].ensure_running()
    for episode, solo in games:
        replies = [ok(api.step(episode, action, number)) for number, action in enumerate(solo.actions, 1)]
        assert [(each["observation"], each["reward"]) for each in replies] == list(
            zip(solo.observations, solo.rewards, strict=True)
        )
        assert replies[-1]["grade"] == solo.grade
