from concurrent.futures import ThreadPoolExecutor

import pytest

from opsgym.providers.errors import ContextOverflow
from opsgym.providers.local import LocalModel

REQUEST = {"messages": [{"role": "user", "content": "Which aisle?"}], "max_tokens": 30}


@pytest.fixture(scope="module")
def local_model(tiny):
    return LocalModel(tiny)


def test_a_reply_is_greedy_unless_a_temperature_is_given(local_model):
    greedy = local_model.complete(REQUEST)
    assert local_model.complete(REQUEST) == greedy != local_model.complete(REQUEST | {"temperature": 2.0})


def test_concurrent_requests_get_the_replies_that_they_would_get_alone(local_model):
    requests = [
        {"messages": [{"role": "user", "content": f"Which aisle holds {number}?"}], "max_tokens": 5 + number % 2}
        for number in range(6)
    ]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(local_model.complete, requests)) == list(map(local_model.complete, requests))


def test_a_reply_stops_at_max_tokens(local_model):
    reply = local_model.complete(REQUEST | {"max_tokens": 3})
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == (3, "length")


def test_a_prompt_past_the_context_length_is_refused(local_model):
    with pytest.raises(ContextOverflow):
        local_model.complete({"messages": [{"role": "user", "content": "a b " * 3000}]})
