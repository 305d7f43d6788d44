import asyncio

import httpx
import pytest
from pydantic_core import to_json

from opsgym import Record, ToolError, registry, tool
from opsgym.envs.office import Office
from opsgym.episode import Episode
from opsgym_services.app import create_app


class Share(Record):
    each: float


def split(*, total: int, people: int = 2) -> Share:
    if people < 0:
        raise ToolError("No such\ngroup.")
    return Share(each=total / people)


def line(name, arguments):
    return b"%b request-1 %b" % (name.encode(), to_json(arguments))


def post(tools, lines, token="secret"):
    client = httpx.AsyncClient(
        transport=httpx.ASGITransport(create_app("any", tools, "secret")), base_url="http://test"
    )
    return asyncio.run(client.post("/calls", content=b"\n".join(lines), headers={"Authorization": f"Bearer {token}"}))


@pytest.mark.parametrize("quick", [True, False])
def test_each_call_of_a_batch_gets_its_own_answer_and_defaults_apply(quick):
    inputs = [{"total": 6, "people": -1}, {"total": 6, "people": 0}, {}, {"total": 6, "tip": 1}, {"total": 6}]
    batch = [b"7", line("join", {}), *(line("split", each) for each in inputs)]
    answers = post({"split": tool("any", quick=quick)(split)}, batch).text.split("\n")
    assert [each.split()[0] for each in answers] == ["error", "error", "refusal", "error", "error", "error", "output"]
    assert (answers[2], answers[-1]) == ('refusal "No such\\ngroup."', 'output {"each":3.0}')


def test_a_service_needs_its_token():
    assert [each.status_code for each in (post({}, [], "guess"), post({}, []))] == [401, 200]


@pytest.mark.parametrize(
    ("task", "service"), [("email_triage", "ticketing"), ("data_cleaning", "crm"), ("support_escalation", "ticketing")]
)
def test_the_owning_service_answers_over_http_as_it_does_in_process(task, service):
    episode = Episode.start(Office(task), "train", 0)
    _, call = episode.prepare(Office.policies["reference"].act(episode.state, None))
    answer = post(registry.service_tools(service), [line(call.tool.name, call.input)]).text
    assert call.tool.output.validate_json(answer.removeprefix("output ")) == call.run()
