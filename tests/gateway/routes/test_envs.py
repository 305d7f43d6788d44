import re

from tests.gateway.marks import local_only
from tests.support.api import Api, ok, problem


@local_only
def test_an_environment_describes_itself(api):
    listed = {each["name"]: each for each in ok(api.get("/v1/envs"))["items"]}
    detail = ok(api.get("/v1/envs/logistics"))

    assert listed["logistics"].items() < detail.items()
    assert {name: task["max_steps"] for name, task in detail["tasks"].items()} == {
        "order_tracking": 8,
        "shipment_rerouting": 15,
        "stockout_crisis": 20,
        "order_exception": 20,
    }
    assert all(tool["name"] in detail["rules"] for tool in detail["tools"])
    observation = ok(api.post("/v1/episodes", json={"env": "logistics"}))["observation"]
    assert observation.keys() == detail["schemas"]["observation"]["properties"].keys()
    assert problem(api.get("/v1/envs/nope"), 404, "unknown_environment")["choices"] == list(listed)


def test_an_openapi_document_has_exactly_the_schemas_it_uses_and_unique_operation_ids(local, serve):
    for url in (local.url, f"{local.url}/envs/supply", serve("--env", "triage").url):
        response = Api(url).get("/openapi.json")
        document = ok(response)
        referred = set(re.findall(r'"\$ref":"#/components/schemas/([^"]+)"', response.text))
        assert referred == document["components"]["schemas"].keys() and "#/$defs" not in response.text
        names = [each["operationId"] for methods in document["paths"].values() for each in methods.values()]
        assert "get_health" in names and len(set(names)) == len(names)


def test_a_running_server_is_healthy_and_ready(api):
    assert ok(api.get("/health")) == {"status": "healthy"}
    assert ok(api.get("/ready")) == {"status": "ready"}
