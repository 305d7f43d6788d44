import asyncio
import json
from contextlib import suppress
from itertools import cycle

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from opsgym import registry
from opsgym.agents.messages import calls_of, history
from opsgym.api.episodes import NewStep
from opsgym.providers.endpoint import Endpoint, read_reply
from opsgym.providers.errors import ProviderUnavailable, RequestRejected
from opsgym.settings import ModelEndpoint
from tests.fuzz.inputs import DEPTH, corrupted, examples, mutated, solo
from tests.support.model import call, completion
from tests.support.model_apis import APIS

pytestmark = pytest.mark.slow


def read_completion(text):
    return read_reply(ModelEndpoint(base_url="http://127.0.0.1", model="m", input_price=1, output_price=1), text, 0)


def replies(env):
    """Completions with a mistake in the action, in its JSON text, or in the fields around it."""
    played = solo(env)
    seats = played.rules.seats().values()
    parts = [seat.part(action) or {} for action in played.actions for seat in seats] or played.actions
    calls = [(seat.tool_names[0], part) for seat in seats for part in parts[:9]] or played.calls()

    def text(value):
        return corrupted(value).map(json.dumps).flatmap(lambda text: st.just(text) | st.just(text) | mutated(text))

    one_call = st.sampled_from(calls).flatmap(lambda each: st.builds(call, st.just(each[0]), text(each[1])))
    whole = st.sampled_from(parts).flatmap(text).map(completion) | st.builds(
        completion, calls=st.lists(one_call, min_size=1, max_size=3)
    )
    return whole.flatmap(lambda reply: st.just(reply[1]) | mutated(reply[1]))


@examples(150)
@example(completion("Hm.", finish_reason="\ud800")[1])
@given(corrupted(completion("Hm.", [call("act", "{}")], reasoning="So.")[1]))
def test_any_body_is_no_completion_or_one_that_can_be_sent_on(body):
    if answer := read_completion(json.dumps(body)):
        assert NewStep(action=None, turn=answer[0], usage=answer[1]).model_dump_json()


@pytest.mark.parametrize("route", APIS)
def test_any_stream_gives_a_turn_that_can_be_sent_back_or_a_known_error(model, route):
    api, request = APIS[route], {"input": [], "stream_options": {"include_usage": True}}
    events = list(
        api.events(api.reply(completion("Hm.", [call("act", "{}")], reasoning_content="So.")[1], request), request)
    )
    config = ModelEndpoint(base_url=model.url, model="gpt-4o", api=route.replace("completions", "chat"), stream=True)
    endpoint, first = Endpoint(config), [{"role": "user", "content": "Hello"}]

    @examples(60)
    @given(st.integers(0, len(events) - 1).flatmap(lambda at: st.tuples(st.just(at), corrupted(events[at]))))
    def check(change):
        model.script = lambda _: (200, iter([*events[: change[0]], change[1], *events[change[0] + 1 :]]))
        with suppress(ProviderUnavailable):
            turn, usage = runner.run(endpoint.ask({"messages": first}))
            step = NewStep.model_validate_json(NewStep(action=None, turn=turn, usage=usage).model_dump_json())
            answers = [{"role": "tool", "tool_call_id": each["id"], "content": "No."} for each in calls_of(turn)]
            with suppress(RequestRejected):
                runner.run(endpoint.ask({"messages": first + history([step]) + (answers or first)}))

    with asyncio.Runner() as runner:
        try:
            check()
        finally:
            runner.run(endpoint.close())


@pytest.mark.parametrize("env", registry.names())
def test_whatever_a_model_says_its_episodes_are_graded(target, model, env):
    drawn = []

    @examples(20)
    @given(replies(env))
    def draw(body):
        if read_completion(json.dumps(body)):  # the worker would only retry any other body
            drawn.append((200, body))

    draw()
    script = cycle(drawn)
    model.script = lambda request: next(script)
    with target.checked_afterwards():
        fields = {"env": env, "tasks": [solo(env).rules.task], "config": {"max_steps": 5}, "split": "train"}
        evaluation = target.api.finished(target.api.submit("with-tools", episodes=3 * DEPTH, **fields))
        episodes = target.api.episodes(evaluation=evaluation["id"])
        assert (evaluation["error"], {each["error"] for each in episodes}) == (None, {None})
        target.started |= {each["id"] for each in episodes}
        query = {"format": "sft", "evaluation": evaluation["id"], "min_score": 0}
        target.api.get("/v1/export", params=query).raise_for_status()
