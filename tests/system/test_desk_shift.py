from tests.core.envs.desk.playing import SHIFT, solved
from tests.support.api import ok, problem
from tests.support.configs import SMALL

SERVICE_OF = {"get_order": "tracking", "get_customer": "crm", "close_ticket": "ticketing", "correct_stock": "inventory"}


def test_a_shift_ends_as_it_does_in_process_though_the_gateway_and_each_service_are_killed(stack, api):
    runs = (solved(SHIFT, seed) for seed in range(50))
    run = next(each for each in runs if SERVICE_OF.keys() <= {move["tool"] for move in each.actions})
    episode = api.start("shift", env="desk", split="test", seed=run.scenario.seed, config=SMALL["desk"])
    to_kill = dict(SERVICE_OF)
    for number, move in enumerate(run.actions, 1):
        if service := to_kill.pop(move["tool"], None):
            stack[service].kill()
            assert service in problem(api.step(episode, move, number), 503, "service_unavailable")["detail"]
            stack[service].ensure_running()
        if number == len(run.actions) // 2:
            stack["gateway"].kill()
            stack["gateway"].ensure_running()
        reply = ok(api.step(episode, move, number))
        assert reply["observation"] == run.episodes[number].observe()

    assert reply["grade"] == run.last.progress.grade and reply["grade"]["success"]
    api.wait_stored(episode)
    assert [step["action"] for step in api.episode(episode)["steps"]] == run.actions
