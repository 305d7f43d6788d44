"""With no stated limit, the worker finds what an endpoint can take. Time is simulated, so every run is the same."""

import asyncio

import pytest

from tests.worker.simulation import Endpoint, now, simulate


def evaluate(endpoint, trials, **settings):
    """The share of the endpoint's capacity that was used, and the final limit."""

    async def steps(worker):
        return await worker.evaluate(trials), worker.limiter.limit

    return simulate(steps, endpoint, **settings)


@pytest.mark.parametrize("retry_after", [None, 1, 5], ids=["it queues", "429 for 1 s", "429 for 5 s"])
def test_an_endpoint_that_allows_200_is_used_nearly_to_the_full(retry_after):
    endpoint = Endpoint(200, 2, retry_after=retry_after)
    used, limit = evaluate(endpoint, 2000)
    assert used > 0.85 and 200 <= limit <= 512
    assert endpoint.outcomes["refused"] < 0.05 * endpoint.outcomes["answered"]


@pytest.mark.parametrize("seed", range(3))
def test_latencies_that_vary_do_not_keep_the_limit_low(seed):
    assert evaluate(Endpoint(30, 2, spread=0.7, seed=seed), 300)[0] > 0.85


def test_the_limit_settles_at_what_an_endpoint_accepts_and_is_seldom_tested():
    endpoint = Endpoint(4, 2, retry_after=1)
    used, limit = evaluate(endpoint, 100)
    assert used > 0.9 and limit in (4, 5) and endpoint.outcomes["refused"] < 20


@pytest.mark.parametrize("seconds", [0.5, 10, 25, 50])
def test_an_endpoint_that_serves_one_request_at_a_time_has_no_timeout(seconds):
    endpoint = Endpoint(1, seconds)
    assert evaluate(endpoint, 30, timeout=120)[0] > 0.95
    assert endpoint.outcomes == {"answered": 120} and endpoint.most_open <= 4


@pytest.mark.parametrize("seed", range(5))
def test_a_one_at_a_time_endpoint_whose_latencies_vary_has_no_timeout(seed):
    endpoint = Endpoint(1, 8, spread=0.5, seed=seed)
    evaluate(endpoint, 30, timeout=120)
    assert endpoint.outcomes == {"answered": 120}


@pytest.mark.parametrize(("seconds", "spread"), [(90, 0), (60, 0.2)])
def test_a_model_that_takes_much_of_its_timeout_is_still_asked_in_parallel(seconds, spread):
    assert evaluate(Endpoint(100, seconds, spread=spread), 60, timeout=120)[1] > 8


def test_a_stated_limit_is_used_from_the_start_and_never_exceeded():
    endpoint = Endpoint(500, 2, spread=0.5)

    async def steps(worker):
        evaluation = asyncio.create_task(worker.evaluate(200))
        await asyncio.sleep(0.1)
        assert endpoint.open == 50
        await evaluation

    simulate(steps, endpoint, stated=50)
    assert endpoint.most_open == 50


def test_a_stated_limit_falls_for_429s_and_is_won_back():
    endpoint = Endpoint(50, 2, retry_after=1)

    async def steps(worker):
        endpoint.capacity = 10
        await worker.evaluate(50)
        lowered, endpoint.capacity = worker.limiter.limit, 50
        await worker.evaluate(400)
        return lowered, worker.limiter.limit

    lowered, regained = simulate(steps, endpoint, stated=40)
    assert lowered in (10, 11) and regained == 40


def test_the_limit_falls_when_the_endpoint_loses_capacity():
    endpoint = Endpoint(100, 2)

    async def steps(worker):
        evaluation = asyncio.create_task(worker.evaluate(700))
        await asyncio.sleep(30)
        before = worker.limiter.limit
        del endpoint.free_at[10:]
        await evaluation
        return before, worker.limiter.limit

    before, after = simulate(steps, endpoint)
    assert before >= 100 and after <= 50 and not endpoint.outcomes["timed out"]


def test_no_request_goes_before_the_time_that_a_429_asked_for():
    endpoint = Endpoint(4, 2, retry_after=40, flaky=1)

    async def steps(worker):
        evaluation = asyncio.create_task(worker.evaluate(8, turns=1))
        await asyncio.sleep(1)
        endpoint.flaky = 0
        await asyncio.sleep(38.9)
        assert endpoint.outcomes == {"refused": 1} and not endpoint.open
        await evaluation

    simulate(steps, endpoint)


@pytest.mark.parametrize("project", ["p", "other"])
def test_hung_requests_hold_up_no_other_evaluation(project):
    async def steps(worker):
        await worker.evaluate(2)
        hung = [asyncio.create_task(worker.trial(1, ask=asyncio.sleep)) for _ in range(100)]
        began = now()
        await asyncio.sleep(1)
        await worker.evaluate(4, project=project, evaluation="other")
        assert now() - began < 30 and not any(each.done() for each in hung)

    simulate(steps, Endpoint(1000, 1), timeout=3600)


def test_a_project_with_many_evaluations_gets_no_more_of_an_endpoint_than_one_with_few():
    async def steps(worker):
        hogs = [asyncio.create_task(worker.trial(1000, "hog", f"e{number}")) for number in range(40)]
        await asyncio.gather(*(worker.trial(10, "other", "other") for _ in range(8)))
        assert not any(each.done() for each in hogs)
        return now()

    assert simulate(steps, Endpoint(8, 1), stated=8) < 23  # 80 requests on half of the slots take 20 s
